//! Scripts against answers that were worked out without them.

mod files;
mod grids;
mod lookups;
mod memory;
mod mistakes;
mod plain;
mod slips;
mod verbs;

use cursorx::{Context, Database};
use cursorx_script::{Answer, Error, Script, Session};

/// Two tables that many scripts start with, in A1 and A2.
const SHOP: &str = r#"=create(Id,Seller,Amount).record([1,"ann",10, 2,"bob",25, 3,"ann",5, 4,"cy",null, 5,"bob",40])
=create(#Name,City,Bonus).record(["ann","Oslo",1, "bob","Rome",2])
"#;

/// Runs `grid`, in which `|` stands for a tab and `DIR` for a fresh folder. The answer has spaces between values and
/// ` / ` between rows.
fn run(grid: &str) -> Result<String, Error> {
    let folder = tempfile::tempdir().unwrap();
    let text = grid.replace("||", "\0").replace('|', "\t").replace('\0', "||");
    let script = Script::parse(&text.replace("DIR", folder.path().to_str().unwrap()))?;
    let job = Context::builder().memory(16 << 20).build().unwrap();
    let (mut session, mut lines) = (Session::new(&job), Vec::new());
    session.set_parameter("least", "20");
    session.add_database("scratch", Database::open(&job, ":memory:").unwrap());
    session.run(&script, |answer| {
        lines.push(match answer {
            Answer::Value(value) => value.to_string(),
            Answer::Table(table) => table.to_string(),
            Answer::Cursor { cursor, .. } => cursor.collect()?.to_string(),
        });
        Ok(())
    })?;
    Ok(lines.join("\n").replace('\t', " ").replace('\n', " / "))
}

#[track_caller]
fn check(grid: &str, expected: &str) {
    assert_eq!(run(grid).unwrap_or_else(|error| panic!("{error} in\n{grid}")), expected, "{grid}");
}

/// The script's own first row is the third.
#[track_caller]
fn check_shop(grid: &str, expected: &str) {
    check(&format!("{SHOP}{grid}"), expected);
}
