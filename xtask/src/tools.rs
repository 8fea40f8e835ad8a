//! Running other programs from the workspace's root.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the workspace")
}

fn target_dir() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("cannot start {program}"))?;
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}

/// The binary that `CURSORX_BIN` names, or else the release binary, freshly built.
pub fn cursorx() -> Result<PathBuf> {
    if let Some(binary) = std::env::var_os("CURSORX_BIN") {
        return std::fs::canonicalize(&binary).with_context(|| format!("cannot find {}", binary.display()));
    }
    let cargo = std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into());
    run(Command::new(cargo).args(["build", "--release", "--package", "cursorx-cli"]).current_dir(root()))?;
    Ok(target_dir().join("release/cursorx"))
}

/// Runs `script` of `folder` with the packages of that folder's requirements.txt, and with [`cursorx`] on the path.
pub fn run_python(folder: &str, script: &str, arguments: &[String]) -> Result<()> {
    let (binary, folder) = (cursorx()?, root().join(folder));
    let environment = target_dir().join("python").join(folder.file_name().unwrap_or_default());
    run(Command::new("python3").args(["-m", "venv"]).arg(&environment))?;
    let install = ["install", "--quiet", "--disable-pip-version-check", "--requirement"];
    run(Command::new(environment.join("bin/pip")).args(install).arg(folder.join("requirements.txt")))?;
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path =
        [environment.join("bin"), binary.with_file_name("")].into_iter().chain(std::env::split_paths(&inherited));
    let mut python = Command::new(environment.join("bin/python"));
    python.env("PATH", std::env::join_paths(path)?).env("CURSORX_BIN", &binary);
    run(python.arg(folder.join(script)).args(arguments).current_dir(root()))
}
