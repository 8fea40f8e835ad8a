//! Runs the tutorial, and compares each command's output with the one that it shows.

#![cfg(feature = "sqlite")]

use std::fs;

use crate::{Shell, code_blocks, repository};

/// The page shows what a terminal would; a command's own `--format` comes later and wins.
const AS_ON_A_TERMINAL: &str = r#"exec 2>&1; cursorx() { command cursorx --format table "$@"; }"#;

#[test]
fn every_command_prints_what_the_page_shows() {
    let (shell, page) = Shell::with_scripts_of("tutorial.md");
    for fixture in
        repository().join("fixtures").read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file())
    {
        fs::copy(fixture.path(), shell.path().join(fixture.file_name())).unwrap();
    }
    let mut commands = 0;
    for block in code_blocks(&page) {
        for example in block.split("\n$ ").skip(1) {
            let (command, shown) = example.split_once('\n').unwrap_or((example, ""));
            assert_eq!(
                shell.run(&format!("{AS_ON_A_TERMINAL}; {command}")).out.trim_end(),
                shown.trim_end(),
                "{command}"
            );
            commands += 1;
        }
    }
    assert_eq!(commands, page.matches("\n$ ").count());
}
