//! Exit statuses, closed pipes and Ctrl-C.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use signal_hook::consts::SIGINT;

use crate::{BINARY, Shell, output_of};

#[test]
fn wrong_usage_and_a_failed_script_have_different_statuses() {
    let cases = [
        ("eval", 2),
        ("eval --nonsense", 2),
        ("eval 1 --memory 1MiB", 2),
        ("eval 1 --threads 0", 2),
        ("eval 1 novalue", 2),
        ("eval 1+", 1),
        ("run missing.spl", 1),
        ("info missing.csv", 1),
        ("eval 1 > /dev/full", 1),
    ];
    for (words, status) in cases {
        let ran = Shell::new().run(&format!("cursorx {words}"));
        assert!(ran.status == status && ran.err.starts_with("error: "), "{words}: {ran:?}");
    }
}

#[test]
fn a_wrong_database_is_not_echoed() {
    for database in ["postgres://me:hunter2@localhost/db", "x=postgres://me:hunter2@localhost:port/db"] {
        let ran = Shell::new().run(&format!("cursorx eval 1 --db {database}"));
        assert!(ran.status != 0 && !ran.err.contains("hunter2"), "{ran:?}");
    }
}

#[test]
fn a_closed_pipe_is_a_quiet_success() {
    assert_eq!(output_of(r#"cursorx eval 'file("-").cursor()' < <(yes) | head -2"#), "_1\ny\n");
    assert_eq!(output_of("cursorx eval '100000.(~)' | head -1"), "1\n");
}

#[test]
fn ctrl_c_stops_a_blocked_job_and_leaves_no_file() {
    let shell = Shell::new();
    let mut job = Command::new(BINARY);
    job.args(["eval", r#"file("out.txt").export(file("-").cursor())"#]).current_dir(shell.path());
    let mut job = job.stdin(Stdio::piped()).spawn().unwrap();
    // More than a pipe holds, so the job is under way when this returns.
    let mut input = job.stdin.take().unwrap();
    input.write_all(&b"1234567\n".repeat(500_000)).unwrap();
    assert_eq!(shell.run(&format!("kill -INT {}", job.id())).status, 0);
    assert_eq!(job.wait().unwrap().signal(), Some(SIGINT));
    assert_eq!(shell.path().read_dir().unwrap().count(), 0);
}
