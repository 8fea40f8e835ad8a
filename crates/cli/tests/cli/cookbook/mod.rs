//! Runs the cookbook's scripts on random inputs, against answers that are worked out in plain Rust.

mod everyday;
mod tpch;

use std::fs;

use crate::Shell;

/// A folder with the cookbook's scripts.
struct Kitchen(Shell);

impl Kitchen {
    fn new() -> Self {
        Self(Shell::with_scripts_of("cookbook.md").0)
    }

    fn write(&self, file: &str, header: &str, rows: impl IntoIterator<Item = String>) {
        fs::write(self.0.path().join(file), csv(header, rows)).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap()
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        self.0.output_of(&format!("cursorx run {script} --format csv --memory 16MiB"))
    }
}

/// Refuses to have no rows, since such an answer would prove little.
#[track_caller]
fn csv(header: &str, rows: impl IntoIterator<Item = String>) -> String {
    let rows: String = rows.into_iter().map(|row| row + "\n").collect();
    assert!(!rows.is_empty(), "no rows under {header}");
    format!("{header}\n{rows}")
}

/// Spells a count of units of the last place.
fn decimal(units: i64, places: usize) -> String {
    let (sign, one) = (if units < 0 { "-" } else { "" }, 10_i64.pow(places as u32));
    format!("{sign}{}.{:0places$}", units.abs() / one, units.abs() % one)
}

fn money(cents: i64) -> String {
    decimal(cents, 2)
}
