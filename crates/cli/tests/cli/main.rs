//! The binary, as a shell sees it.

mod cookbook;
#[cfg(feature = "postgres")]
mod databases;
mod output;
mod process;
mod queries;
mod tutorial;

use std::fs;
use std::path::{Path, PathBuf};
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

    /// A folder that holds each named script of a page of the manual, and that page.
    fn with_scripts_of(page: &str) -> (Self, String) {
        let (shell, page) = (Self::new(), fs::read_to_string(repository().join("docs").join(page)).unwrap());
        for (name, script) in code_blocks(&page).filter_map(|block| block.strip_prefix("spl ")?.split_once('\n')) {
            fs::write(shell.path().join(name), script).unwrap();
        }
        (shell, page)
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

    /// The output of a command that must succeed in silence.
    #[track_caller]
    fn output_of(&self, command: &str) -> String {
        let ran = self.run(command);
        assert_eq!((ran.status, &*ran.err), (0, ""), "{command}");
        ran.out
    }
}

#[track_caller]
fn output_of(command: &str) -> String {
    Shell::new().output_of(command)
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn code_blocks(page: &str) -> impl Iterator<Item = &str> {
    page.split("```").skip(1).step_by(2)
}
