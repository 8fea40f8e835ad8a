//! Exit statuses, closed pipes and Ctrl-C.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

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

#[test]
fn standard_streams_may_be_in_non_blocking_mode() {
    let text: String = (0..200_000).map(|n| format!("{n}\n")).collect();
    for script in [r#"file("-").cursor().(_1)"#, r#"file("-").import().(_1)"#] {
        let [(mut input, stdin), (mut output, stdout)] = [(); 2].map(|()| UnixStream::pair().unwrap());
        stdin.set_nonblocking(true).and_then(|()| stdout.set_nonblocking(true)).unwrap();
        let [stdin, stdout] = [stdin, stdout].map(OwnedFd::from);
        let mut job = Command::new(BINARY).args(["eval", script]).stdin(stdin).stdout(stdout).spawn().unwrap();
        let mut printed = String::new();
        std::thread::scope(|scope| {
            let text = &text;
            scope.spawn(move || {
                sleep(Duration::from_millis(100));
                input.write_all(text.as_bytes()).unwrap();
            });
            // The job finds its input empty, and then its output full.
            sleep(Duration::from_millis(1000));
            output.read_to_string(&mut printed).unwrap();
        });
        assert!(job.wait().unwrap().success() && printed.ends_with(&text), "{script}");
    }
}

#[test]
fn an_append_that_is_killed_halfway_is_absent() {
    let shell = Shell::new();
    let append = r#"cursorx eval 'file("log.txt").export@a(file("new.txt").cursor())'"#;
    let count = r#"cursorx eval 'file("log.txt").cursor().skip()'"#;
    // The limit lets the new rows be staged, and kills the job when the log reaches it.
    shell.run(&format!("seq 10000 > log.txt; seq 10000 > new.txt; ulimit -c 0 -f 64; {append}; true"));
    assert_eq!(shell.output_of(&format!("wc -c < log.txt; {count}")), "65536\n10000\n");
    shell.output_of(&format!("{append} && cat new.txt new.txt | cmp - log.txt"));
}

#[test]
fn an_append_needs_no_right_to_write_in_the_folder() {
    let shell = Shell::new();
    // Root heeds no mode until it gives up that power.
    let plain_user = "$([ $(id -u) = 0 ] && echo setpriv --bounding-set -dac_override)";
    for name in ["logs/t.txt", "logs/t.btx"] {
        let append = format!(r#"cursorx eval 'file("{name}").export@a(create(n).record([1]))'"#);
        let count = format!(r#"cursorx eval 'file("{name}").cursor().skip()'"#);
        let locked = format!("! {plain_user} touch logs/x 2> /dev/null && {plain_user} {append}");
        let command = format!("mkdir -p logs; {append}; chmod 555 logs; {locked}; chmod 755 logs; {count}");
        assert_eq!(shell.output_of(&command), "2\n");
    }
}

#[test]
fn a_dataset_of_many_files_needs_few_handles() {
    let write = r#"cursorx eval 'file("0.parquet").export(create(v).record([1]))'"#;
    let copy = "for k in $(seq 300); do mkdir -p lake/k=$k; cp 0.parquet lake/k=$k; done";
    let read = "ulimit -n 64; cursorx query lake 'total(sum(k*v))' --memory 16MiB";
    assert_eq!(crate::output_of(&format!("{write}; {copy}; {read}")), "45150\n");
}
