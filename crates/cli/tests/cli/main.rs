//! The binary, as a shell sees it.

mod output;
mod process;
mod tutorial;

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_cursorx");

/// A fresh folder, in which commands find `cursorx` on their path.
struct Shell(TempDir);

/// What a command did.
#[derive(Debug, PartialEq)]
struct Ran {
    status: i32,
    out: String,
    err: String,
}

impl Shell {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn run(&self, command: &str) -> Ran {
        let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut bash = Command::new("bash");
        let output =
            bash.args(["-o", "pipefail", "-c", command]).env_clear().env("PATH", path).current_dir(self.path());
        let output = output.output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { status: output.status.code().unwrap(), out, err }
    }
}

/// The output of a command that must succeed in silence.
#[track_caller]
fn output_of(command: &str) -> String {
    let ran = Shell::new().run(command);
    assert_eq!((ran.status, &*ran.err), (0, ""), "{command}");
    ran.out
}
