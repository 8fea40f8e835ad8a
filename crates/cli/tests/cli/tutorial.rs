//! Runs the pages of the manual that show commands, and compares each command's output with the one that is shown.

use std::fs;

use crate::{Shell, code_blocks, repository};

/// A page shows what a terminal would; a command's own `--format` comes later and wins.
const AS_ON_A_TERMINAL: &str = r#"exec 2>&1; cursorx() { command cursorx --format table "$@"; }"#;

/// Runs the commands of `page` that are `picked`, each after the `setup`, among the sample tables.
fn check(page: &str, setup: &str, picked: impl Fn(&str) -> bool) {
    let (shell, page) = Shell::with_scripts_of(page);
    for fixture in
        repository().join("fixtures").read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file())
    {
        fs::copy(fixture.path(), shell.path().join(fixture.file_name())).unwrap();
    }
    let examples: Vec<_> = code_blocks(&page).flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert_eq!(examples.len(), page.matches("\n$ ").count());
    assert!(examples.iter().any(|example| picked(example)));
    for example in examples.into_iter().filter(|example| picked(example)) {
        let (command, shown) = example.split_once('\n').unwrap_or((example, ""));
        let ran = shell.run(&format!("{AS_ON_A_TERMINAL}; {setup}\n{command}"));
        assert_eq!(ran.out.trim_end(), shown.trim_end(), "{command}");
    }
}

#[test]
#[cfg(feature = "sqlite")]
fn every_command_prints_what_the_page_shows() {
    check("tutorial.md", "", |_| true);
}

#[test]
fn so_do_those_on_datasets() {
    check("datasets.md", "", |example| !example.contains("://"));
}

#[test]
#[cfg(feature = "object-store")]
#[ignore = "needs an S3 server"]
fn so_do_those_on_stores() {
    let port = std::env::var("CURSORX_TEST_S3_PORT").expect("start the server as .ci/run does");
    let keys = "AWS_ACCESS_KEY_ID=tester AWS_SECRET_ACCESS_KEY=hunter2";
    let setup = format!("export {keys} AWS_ENDPOINT_URL=http://127.0.0.1:{port}");
    check("datasets.md", &setup, |example| example.contains("s3://"));
}
