//! Writing one file for each value.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use cursorx_core::{Cursor, Error, Result, Value, Verbs, col, lit};
use cursorx_expr::Provenance;
use cursorx_external::ExternalVerbs;
use cursorx_storage::{Destination, Export, create_folders, partition_value};

/// Writing a cursor to many files.
pub trait Split {
    /// Writes each row to the file that `template` names for it, as in `out/{Region}.csv`, and tells how many files that made.
    ///
    /// Rows keep their order. It is a stable sort and then one file at a time, so any number of files will do,
    /// and each is complete or absent. Folders are made as needed. No value can leave the folder, and two values of a
    /// field never share a file.
    ///
    /// A folder called `Region={Region}` is a partition, as Spark, DuckDB and pyarrow know it: its value is spelled as
    /// they do, and the field is left out of the files. Elsewhere `%`, `/`, `\`, control characters and a leading `.` or `_`
    /// are written as `%2F` and so on; null is `%00` and empty text is `%`.
    ///
    /// ```
    /// use cursorx::prelude::*;
    /// # let folder = tempfile::tempdir()?;
    /// # let (job, lake) = (Context::builder().build()?, folder.path().display().to_string());
    /// let sales = Table::from_rows(&job, ["Year", "Amount"], [[2025, 40], [2026, 250], [2025, 7]])?;
    /// assert_eq!(sales.cursor().split(&format!("{lake}/Year={{Year}}/part.csv"))?, 2);
    /// let early = job.file(lake).cursor()?.select("Year < 2026")?.collect()?;
    /// assert_eq!(early.to_string(), "Amount\tYear\n40\t2025\n7\t2025");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    fn split(self, template: &str) -> Result<u64>;
}

impl Split for Cursor {
    fn split(self, template: &str) -> Result<u64> {
        let (start, slots) = parse(template)?;
        // A name that cannot be written is refused before any folder is made.
        Destination::new(template).into_sink()?;
        let in_path = |name: &str| slots.iter().any(|slot| slot.field == name && slot.partition == Some(name));
        let (left_out, kept): (Vec<_>, Vec<_>) =
            self.schema().fields().iter().map(|field| field.name().clone()).partition(|name| in_path(name));
        if kept.is_empty() && !left_out.is_empty() {
            return Err(Error::usage(format!("{template:?} holds every field, so the files would have none")));
        }
        let keys: Vec<_> = slots.iter().map(|slot| col(slot.field)).collect();
        let context = self.context().clone();
        let mut written = std::collections::HashSet::new();
        // Any order brings equal keys together, even one that would be refused as meaningless.
        let is_lookalike = |field: &str| {
            self.schema().field_with_name(field).is_ok_and(|field| Provenance::of(field).text.is_lookalike())
        };
        let order = |slot: &Slot| if is_lookalike(slot.field) { col(slot.field) + lit("") } else { col(slot.field) };
        let order: Vec<_> = slots.iter().map(order).collect();
        self.sortx(order)?.for_each_run(&keys, |key, rows| {
            let name = key.iter().zip(&slots).fold(start.to_owned(), |name, (value, slot)| {
                name + &if slot.partition.is_some() { partition_value(value) } else { escaped(value) } + slot.after
            });
            // With two slots, `a-b`,`c` and `a`,`b-c` could still meet.
            if slots.len() > 1 && !written.insert(name.clone()) {
                return Err(Error::usage(format!(
                    "two different keys would both go to {name}: put a / between the fields"
                )));
            }
            let path = if start.contains('/') { PathBuf::from(name) } else { Path::new(".").join(name) };
            path.parent().map_or(Ok(()), |folder| create_folders(&context, folder))?;
            if left_out.is_empty() { rows.export(path) } else { rows.without(&left_out)?.export(path) }
        })
    }
}

/// A `{field}` in a template.
struct Slot<'a> {
    field: &'a str,
    /// The text up to the next slot.
    after: &'a str,
    /// The `name`, if it is the value in a folder called `name=value`.
    partition: Option<&'a str>,
}

/// The text before the first slot, and the slots.
fn parse(template: &str) -> Result<(&str, Vec<Slot<'_>>)> {
    let no_field =
        || Error::usage(format!("{template:?} names no field: split takes a name such as \"out/{{Region}}.csv\""));
    let (start, rest) = template.split_once('{').ok_or_else(no_field)?;
    let mut slots = Vec::new();
    let mut before = start;
    for piece in rest.split('{') {
        let (field, after) = piece.split_once('}').ok_or_else(no_field)?;
        let folder = before.rsplit_once('/').map(|(_, folder)| folder).or(slots.is_empty().then_some(before));
        let partition = folder.and_then(|folder| folder.strip_suffix('=')).filter(|_| after.starts_with('/'));
        slots.push(Slot { field, after, partition });
        before = after;
    }
    Ok((start, slots))
}

fn escaped(value: &Value) -> String {
    let text = if value.is_null() { "\0".into() } else { value.to_string() };
    let mut name = String::new();
    for (at, letter) in text.char_indices() {
        match letter {
            '\0' if !value.is_null() => name.push_str("%%00"),
            '%' | '/' | '\\' | '\0'..='\x1F' | '\x7F' => drop(write!(name, "%{:02X}", u32::from(letter))),
            // A folder that is read as a dataset skips such names.
            '.' | '_' if at == 0 => drop(write!(name, "%{:02X}", u32::from(letter))),
            _ => name.push(letter),
        }
    }
    if name.is_empty() { "%".into() } else { name }
}

#[cfg(test)]
mod tests {
    use crate::prelude::*;

    #[test]
    fn partitions_are_spelled_as_other_tools_do_and_read_back() -> crate::Result<()> {
        let (job, folder) = (Context::builder().build()?, tempfile::tempdir().unwrap());
        let spellings = [
            (crate::Value::Null, "__HIVE_DEFAULT_PARTITION__"),
            ("".into(), ""),
            ("../a=b%41".into(), "..%2Fa%3Db%2541"),
            ("NULL".into(), "%4EULL"),
            ("São \"P\"\n".into(), "São %22P%22%0A"),
            ("__HIVE_DEFAULT_PARTITION__".into(), "%5F_HIVE_DEFAULT_PARTITION__"),
        ];
        let rows = spellings.iter().zip(0..).map(|((value, _), n)| [crate::Value::Int(n), value.clone()]);
        let table = Table::from_rows(&job, ["n", "g"], rows)?;
        let template = format!("{}/g={{g}}/part.csv", folder.path().display());
        assert_eq!(table.cursor().split(&template)?, 6);
        for (n, (_, spelled)) in spellings.iter().enumerate() {
            let written = std::fs::read_to_string(folder.path().join(format!("g={spelled}/part.csv")));
            assert_eq!(written.unwrap(), format!("n\n{n}\n"));
        }
        assert_eq!(job.file(folder.path()).cursor()?.sortx(["n"])?.collect()?.to_string(), table.to_string());
        assert!(table.cursor().project(["g"])?.split(&template).unwrap_err().to_string().contains("every field"));
        Ok(())
    }

    #[test]
    fn no_value_names_a_file_that_its_folder_would_skip() -> crate::Result<()> {
        let (job, folder) = (Context::builder().build()?, tempfile::tempdir().unwrap());
        let table = Table::from_rows(&job, ["g"], [[".a"], ["_a"], ["a"]])?;
        table.cursor().split(&format!("{}/{{g}}.csv", folder.path().display()))?;
        assert_eq!(job.file(folder.path()).import()?.to_string(), table.to_string());
        Ok(())
    }

    #[test]
    fn a_late_value_widens_its_field() -> crate::Result<()> {
        let (job, folder) = (Context::builder().build()?, tempfile::tempdir().unwrap());
        let input = folder.path().join("late.csv");
        std::fs::write(&input, format!("k,v\n{}b,2.5\n", "a,1\n".repeat(400_000))).unwrap();
        assert_eq!(job.file(input).cursor()?.split(&format!("{}/{{k}}.csv", folder.path().display()))?, 2);
        assert_eq!(std::fs::read_to_string(folder.path().join("b.csv")).unwrap(), "k,v\nb,2.5\n");
        Ok(())
    }

    #[test]
    fn a_name_that_cannot_be_written_makes_no_folder() -> crate::Result<()> {
        let (job, folder) = (Context::builder().build()?, tempfile::tempdir().unwrap());
        let zip = folder.path().join("out/{g}.zip").display().to_string();
        for (template, problem) in [("ftp://bucket/{g}.csv", "is a URL"), (&zip, "writes no .zip")] {
            let refusal = Table::from_rows(&job, ["g"], [["a"]])?.cursor().split(template).unwrap_err();
            assert!(refusal.to_string().contains(problem), "{refusal}");
        }
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        Ok(())
    }
}
