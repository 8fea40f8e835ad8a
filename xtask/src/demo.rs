//! The first thing to run.

use std::process::Command;

use anyhow::Result;

use crate::tables::{self, Sizes};
use crate::{fixtures, tools};

const JOBS: [(&str, &str); 2] = [
    (
        "Sorting it by product, largest amounts first",
        r#"file("sorted.csv").export@tc(file("demo.csv").cursor@tc().sortx(Product,-Amount))"#,
    ),
    (
        "Grouping it by client and day, and showing the five largest of those millions of groups",
        r#"file("demo.csv").cursor@tc().groupx(ClientID,Date;sum(Amount):Total,count(1):Orders).sortx(-Total).limit(5)"#,
    ),
];

pub fn run() -> Result<()> {
    let (cursorx, folder) = (tools::cursorx()?, tools::root().join("fixtures/large"));
    let orders = folder.join("demo.csv");
    if !orders.exists() {
        println!("Writing {}", orders.display());
        std::fs::create_dir_all(&folder)?;
        fixtures::write_text(&orders, tables::orders(Sizes::of_megabytes(1000), fixtures::SEED))?;
    }
    println!("{} has {} MB, and the budget is 64 MiB.", orders.display(), orders.metadata()?.len() / 1_000_000);
    let eval = |script: &str| {
        let mut command = Command::new(&cursorx);
        command.args(["eval", script, "--memory", "64MiB", "--temp-dir", "."]).current_dir(&folder);
        command
    };
    for (title, script) in JOBS {
        println!("\n{title}:\n  {script}\n");
        tools::run(eval(script).arg("--stats"))?;
    }
    println!("\nThe sorted file starts:\n");
    tools::run(&mut eval(r#"file("sorted.csv").cursor@tc().limit(5)"#))?;
    Ok(std::fs::remove_file(folder.join("sorted.csv"))?)
}
