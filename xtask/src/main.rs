//! Chores of the workspace: `cargo xtask --help`.

mod chart;
mod demo;
mod fixtures;
mod tables;
mod tools;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Makes a file of about 1 GB, then sorts and groups it within 64 MiB.
    Demo,
    /// Writes the sample tables as text, btx, ctx and SQLite. The same seed and size give the same rows.
    GenFixtures {
        /// About how many megabytes of orders to write, into fixtures/large. Without it, the small committed tables.
        #[arg(long, value_name = "MB")]
        size: Option<u64>,
        #[arg(long, default_value_t = fixtures::SEED)]
        seed: u64,
        /// Another folder to write to.
        #[arg(long)]
        out: Option<PathBuf>,
    },
    /// Times cursorx beside DuckDB, Polars, DataFusion and ClickHouse. `cargo xtask race -- --help` lists the options.
    Race {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Draws the README's chart from the table in docs/performance.md.
    Chart,
    /// Tests the Spark data source on two executors. It needs Java; arguments go to pytest.
    Spark {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

/// Without arguments it runs every suite, also those after one that misses its goal.
fn race(arguments: &[String]) -> Result<()> {
    let run = |arguments: &[String]| tools::run_python("benches/peers", "race.py", arguments);
    if !arguments.is_empty() {
        return run(arguments);
    }
    ["tpch", "h2o", "clicks", "jobs"].map(|suite| run(&[format!("--jobs={suite}.toml")])).into_iter().collect()
}

fn main() -> Result<()> {
    match Chore::parse() {
        Chore::Demo => demo::run(),
        Chore::GenFixtures { size, seed, out } => {
            let folder =
                out.unwrap_or_else(|| tools::root().join(if size.is_some() { "fixtures/large" } else { "fixtures" }));
            fixtures::generate(&folder, size.map_or(tables::Sizes::SMALL, tables::Sizes::of_megabytes), seed)
        }
        Chore::Race { arguments } => race(&arguments),
        Chore::Chart => chart::run(),
        Chore::Spark { arguments } => tools::run_python("crates/cli/spark", "test_cursorx_spark.py", &arguments),
    }
}
