//! The options of `file(path;name=value,…)`.

use cursorx::expr::{ExprKind, nearest};
use cursorx::{DataFile, Destination, Expr, Format, Value};

use crate::Session;
use crate::error::{Fault, Result};

/// One option, by what it does to a file that is read and to one that is written.
pub(crate) struct FileOption {
    name: &'static str,
    format: Option<Format>,
    read: Option<Box<dyn Fn(DataFile) -> DataFile>>,
    write: Option<Box<dyn Fn(Destination) -> Destination>>,
}

const NAMES: [&str; 21] = [
    "format",
    "header",
    "separator",
    "all_text",
    "skip",
    "footer",
    "comment",
    "quote",
    "escape",
    "decimal",
    "nulls",
    "encoding",
    "rejects",
    "sheet",
    "source",
    "union",
    "bom",
    "crlf",
    "compression",
    "append",
    "sync",
];

impl FileOption {
    /// The option that `assignment` gives.
    pub fn parse(assignment: &Expr, session: &mut Session) -> Result<Self> {
        let ExprKind::Assign(name, value) = &assignment.kind else {
            return Err(Fault::usage("an option of a file is written name=value, as in skip=1").at(assignment));
        };
        let Some(&name) = NAMES.iter().find(|known| *known == name) else {
            let advice = match nearest(name, NAMES) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("the options are {}", NAMES.join(", ")),
            };
            return Err(Fault::usage(format!("a file has no option `{name}`; {advice}")).at(assignment));
        };
        let wrong = |expected: &str| Fault::usage(format!("{name} takes {expected}")).at(value);
        let option = Self::named(name);
        Ok(match name {
            "skip" => option.reads(DataFile::skip_lines, session.count(value)?),
            "footer" => option.reads(DataFile::footer, session.count(value)?),
            "comment" => option.reads(DataFile::comment, session.text(value)?),
            "rejects" => option.reads(DataFile::rejects, session.text(value)?),
            "source" => option.reads(DataFile::source, session.text(value)?),
            "encoding" => Self::encoding(session.text(value)?),
            "format" => {
                let format = session.text(value)?.parse().map_err(|error| Fault::from(error).at(value))?;
                Self { format: Some(format), ..option.both(DataFile::format, Destination::format, format) }
            }
            "separator" => option.both(DataFile::separator, Destination::separator, session.text(value)?),
            "sheet" => option.both(DataFile::sheet, Destination::sheet, session.text(value)?),
            "compression" => {
                let compression = session.text(value)?.parse().map_err(|error| Fault::from(error).at(value))?;
                option.writes(Destination::compression, compression)
            }
            "quote" => match &session.text(value)?[..] {
                "" => option.reads(DataFile::quote, None),
                quote => option
                    .reads(DataFile::quote, Some(quote.parse().map_err(|_| wrong("one character, or \"\" for none"))?)),
            },
            "escape" => {
                option.reads(DataFile::escape, session.text(value)?.parse().map_err(|_| wrong("one character"))?)
            }
            "decimal" => match &session.text(value)?[..] {
                mark @ ("." | ",") => option.both(DataFile::decimal_comma, Destination::decimal_comma, mark == ","),
                _ => return Err(wrong(r#""." or ",""#)),
            },
            "nulls" => {
                let words = session.evaluate(value)?.to_values().map_err(|_| wrong(r#"a list, such as ["-","?"]"#))?;
                option.reads(DataFile::null_words, words.iter().map(Value::to_string).collect::<Vec<_>>())
            }
            _ => {
                let Value::Bool(is_on) = session.value(value)? else { return Err(wrong("true or false")) };
                match name {
                    "header" => option.both(DataFile::header, Destination::header, is_on),
                    "all_text" => option.reads(|file, is_on| if is_on { file.all_text() } else { file }, is_on),
                    "append" => option.writes(|to, is_on| if is_on { to.append() } else { to }, is_on),
                    "union" => option.reads(DataFile::union, is_on),
                    "bom" => option.writes(Destination::bom, is_on),
                    "crlf" => option.writes(Destination::crlf, is_on),
                    _ => option.writes(Destination::sync, is_on),
                }
            }
        })
    }

    pub fn encoding(label: String) -> Self {
        Self::named("encoding").both(DataFile::encoding, Destination::encoding, label)
    }

    fn named(name: &'static str) -> Self {
        Self { name, format: None, read: None, write: None }
    }

    /// The format that it states.
    pub fn format(&self) -> Option<Format> {
        self.format
    }

    pub fn is_for_reading(&self) -> bool {
        self.read.is_some()
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    fn both<T: Clone + 'static>(
        self,
        read: fn(DataFile, T) -> DataFile,
        write: fn(Destination, T) -> Destination,
        value: T,
    ) -> Self {
        self.reads(read, value.clone()).writes(write, value)
    }

    fn reads<T: Clone + 'static>(self, set: fn(DataFile, T) -> DataFile, value: T) -> Self {
        Self { read: Some(Box::new(move |file| set(file, value.clone()))), ..self }
    }

    fn writes<T: Clone + 'static>(self, set: fn(Destination, T) -> Destination, value: T) -> Self {
        Self { write: Some(Box::new(move |to| set(to, value.clone()))), ..self }
    }

    /// `file` under this option. One for writing changes nothing, since what it sets is told by the file's bytes.
    pub fn for_reading(&self, file: DataFile) -> DataFile {
        self.read.iter().fold(file, |file, set| set(file))
    }

    /// `to` under this option. One for reading is an error, since the file would not be what that describes.
    pub fn for_writing(&self, to: Destination) -> Result<Destination> {
        let unfit =
            || Fault::usage(format!("the option {} is for reading a file: leave it out of an export", self.name));
        Ok(self.write.as_ref().ok_or_else(unfit)?(to))
    }
}
