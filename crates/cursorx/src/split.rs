//! Writing one file for each value.

use std::fmt::Write;
use std::path::Path;

use cursorx_core::{Cursor, Error, Result, Value, col, lit};
use cursorx_expr::Provenance;
use cursorx_external::ExternalVerbs;
use cursorx_storage::{Destination, Export, create_folders};

/// Writing a cursor to many files.
pub trait Split {
    /// Writes each row to the file that `template` names for it, as in `out/{Region}.csv`, and tells how many files that made.
    ///
    /// Rows keep their order. It is a stable sort and then one file at a time, so any number of files will do,
    /// and each is complete or absent. Folders are made as needed. In a value, `%`, `/`, `\`, control characters
    /// and a leading dot are written as `%2F` and so on; null is `%00` and empty text is `%`. So no value can
    /// leave the folder, and two values of a field never share a file.
    fn split(self, template: &str) -> Result<u64>;
}

impl Split for Cursor {
    fn split(self, template: &str) -> Result<u64> {
        let mut pieces = template.split('{');
        let start = pieces.next().unwrap_or_default();
        let slots: Vec<(&str, &str)> =
            pieces.map(|piece| piece.split_once('}')).collect::<Option<_>>().unwrap_or_default();
        if slots.is_empty() {
            return Err(Error::usage(format!(
                "{template:?} names no field: split takes a name such as \"out/{{Region}}.csv\""
            )));
        }
        // A name that cannot be written is refused before any folder is made.
        Destination::new(template).into_sink()?;
        let (keys, context) = (slots.iter().map(|(field, _)| col(*field)).collect::<Vec<_>>(), self.context().clone());
        let mut written = std::collections::HashSet::new();
        // Any order brings equal keys together, even one that would be refused as meaningless.
        let is_lookalike =
            |field| self.schema().field_with_name(field).is_ok_and(|field| Provenance::of(field).text.is_lookalike());
        let order =
            slots.iter().map(|(field, _)| if is_lookalike(field) { col(*field) + lit("") } else { col(*field) });
        let order: Vec<_> = order.collect();
        self.sortx(order)?.for_each_run(&keys, |key, rows| {
            let name = key
                .iter()
                .zip(&slots)
                .fold(start.to_owned(), |name, (value, (_, after))| name + &escaped(value) + after);
            // With two slots, `a-b`,`c` and `a`,`b-c` could still meet.
            if slots.len() > 1 && !written.insert(name.clone()) {
                return Err(Error::usage(format!(
                    "two different keys would both go to {name}: put a / between the fields"
                )));
            }
            let path = Path::new(".").join(name);
            path.parent().map_or(Ok(()), |folder| create_folders(&context, folder))?;
            rows.export(path)
        })
    }
}

fn escaped(value: &Value) -> String {
    let text = if value.is_null() { "\0".into() } else { value.to_string() };
    let mut name = String::new();
    for (at, letter) in text.char_indices() {
        match letter {
            '\0' if !value.is_null() => name.push_str("%%00"),
            '%' | '/' | '\\' | '\0'..='\x1F' | '\x7F' => drop(write!(name, "%{:02X}", u32::from(letter))),
            '.' if at == 0 => name.push_str("%2E"),
            _ => name.push(letter),
        }
    }
    if name.is_empty() { "%".into() } else { name }
}

#[cfg(test)]
mod tests {
    use crate::prelude::*;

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
