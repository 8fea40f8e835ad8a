//! Writing the sample tables.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::tables::{self, Sizes, Table};
use crate::tools;

pub const SEED: u64 = 2027;

const STORED: [&str; 2] = [
    r#"file("orders.btx").export(file("orders.csv").cursor@tc();OrderID)"#,
    r#"file("orders.ctx").export(file("orders.csv").cursor@tc();OrderID)"#,
];

pub fn generate(folder: &Path, sizes: Sizes, seed: u64) -> Result<()> {
    write_tables(folder, sizes, seed)?;
    let cursorx = tools::cursorx()?;
    STORED.iter().try_for_each(|script| tools::run(Command::new(&cursorx).args(["eval", script]).current_dir(folder)))
}

fn write_tables(folder: &Path, sizes: Sizes, seed: u64) -> Result<()> {
    fs::create_dir_all(folder)?;
    write_text(&folder.join("orders.csv"), tables::orders(sizes, seed))?;
    write_text(&folder.join("personnel.txt"), tables::personnel(sizes, seed))?;
    let small =
        || [("employees", tables::employees(seed)), ("states", tables::states(seed)), ("cities", tables::cities(seed))];
    small().into_iter().try_for_each(|(name, table)| write_text(&folder.join(name).with_extension("txt"), table))?;
    write_database(&folder.join("demo.sqlite"), small())
}

/// Comma-separated if the name says so, and otherwise tab-separated.
pub fn write_text(path: &Path, table: Table) -> Result<()> {
    let separator = if path.extension().is_some_and(|extension| extension == "csv") { "," } else { "\t" };
    let partial = path.with_extension("partial");
    let mut out = BufWriter::new(File::create(&partial)?);
    writeln!(out, "{}", table.fields.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(separator))?;
    for mut row in table.rows {
        for value in row.iter_mut().filter(|value| value.contains([',', '"'])) {
            *value = format!("\"{}\"", value.replace('"', "\"\""));
        }
        writeln!(out, "{}", row.join(separator))?;
    }
    out.flush()?;
    Ok(fs::rename(partial, path)?)
}

fn write_database(path: &Path, tables: impl IntoIterator<Item = (&'static str, Table)>) -> Result<()> {
    if path.exists() {
        fs::remove_file(path)?;
    }
    let mut database = rusqlite::Connection::open(path)?;
    let transaction = database.transaction()?;
    for (name, table) in tables {
        let columns: Vec<_> = table.fields.iter().map(|(name, sql_type)| format!("{name} {sql_type}")).collect();
        transaction.execute(&format!("create table {name} ({})", columns.join(", ")), [])?;
        let mut insert =
            transaction.prepare(&format!("insert into {name} values ({})", vec!["?"; columns.len()].join(", ")))?;
        for row in table.rows {
            insert.execute(rusqlite::params_from_iter(row))?;
        }
    }
    Ok(transaction.commit()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_committed_fixtures_are_what_the_generator_writes() {
        let (fresh, committed) = (tempfile::tempdir().unwrap(), tools::root().join("fixtures"));
        write_tables(fresh.path(), Sizes::SMALL, SEED).unwrap();
        for name in ["orders.csv", "personnel.txt", "employees.txt", "states.txt", "cities.txt"] {
            assert!(
                fs::read(fresh.path().join(name)).unwrap() == fs::read(committed.join(name)).unwrap(),
                "{name} differs"
            );
        }
        // A database file also records the version of SQLite, so its rows are compared instead.
        let rows = |folder: &Path, table: &str| {
            let database = rusqlite::Connection::open(folder.join("demo.sqlite")).unwrap();
            let mut select = database.prepare(&format!("select * from {table}")).unwrap();
            select.query_map([], |row| Ok(format!("{row:?}"))).unwrap().map(Result::unwrap).collect::<Vec<_>>()
        };
        for table in ["employees", "states", "cities"] {
            assert_eq!(rows(fresh.path(), table), rows(&committed, table));
        }
    }
}
