//! The options of a file as they are typed on a command line.

use std::path::Path;

use cursorx::expr::ExprKind;
use cursorx::expr::spelling::{parse_bool, parse_int};
use cursorx::{Context, DataFile, Destination, Error, Expr, Files, Format, Result, Value, lit};

use crate::Session;
use crate::calls::FileOption;
use crate::error::Fault;

/// The options of `file(path;name=value,…)`, with values that need no quotes: `skip=2`, `separator=;`, `nulls=-`.
pub struct FileOptions {
    context: Context,
    options: Vec<FileOption>,
}

impl FileOptions {
    /// The options with these names and values. Only `nulls` may be repeated, once for each word.
    pub fn parse(context: &Context, pairs: &[(String, String)]) -> Result<Self> {
        let mut session = Session::new(context);
        let mut options: Vec<FileOption> = Vec::new();
        for (name, text) in pairs {
            let is_repeat = options.iter().any(|earlier| earlier.name() == name);
            let value = match &name[..] {
                "nulls" if is_repeat => continue,
                _ if is_repeat => return Err(Error::usage(format!("the option {name} is given twice"))),
                "nulls" => null_words(pairs),
                "skip" | "footer" => parse_int(text.as_bytes()).map_or_else(|| text.as_str().into(), Value::Int),
                "separator" if text == "\\t" => "\t".into(),
                "sheet" => text.as_str().into(),
                _ => parse_bool(text.as_bytes()).map_or_else(|| text.as_str().into(), Value::Bool),
            };
            let assignment = Expr::from(ExprKind::Assign(name.clone(), lit(value).into()));
            options.push(FileOption::parse(&assignment, &mut session).map_err(Fault::into_cause)?);
        }
        Ok(Self { context: context.clone(), options })
    }

    /// The file at `input`, and the one at `output` if there is any.
    ///
    /// An option goes to the output only if it means nothing to the input: `compression`, say, or `sheet` where only
    /// the output is a workbook.
    pub fn apply(&self, input: &Path, output: Option<&Path>) -> Result<(DataFile, Option<Destination>)> {
        let may_be_workbook =
            input.extension().is_none_or(|name| name.to_string_lossy().to_lowercase().starts_with("xl"));
        let writes_sheet = output.is_some_and(|path| Format::of(path) == Format::Xlsx) && !may_be_workbook;
        let mut file = self.context.file(input);
        let mut destination = output.map(Destination::new);
        for option in &self.options {
            if option.is_for_reading() && !(writes_sheet && option.name() == "sheet") {
                file = option.for_reading(file);
                continue;
            }
            let unused = || Error::usage(format!("the option {} is for an output, and there is none", option.name()));
            destination = Some(option.for_writing(destination.ok_or_else(unused)?).map_err(Fault::into_cause)?);
        }
        Ok((file, destination))
    }
}

/// The words of all `nulls` among the `pairs`. Each has one, or a list as in `[-,?]`.
fn null_words(pairs: &[(String, String)]) -> Value {
    let given = pairs.iter().filter(|(name, _)| name == "nulls").map(|(_, text)| text);
    let words = given.flat_map(|text| match text.strip_prefix('[').and_then(|list| list.strip_suffix(']')) {
        Some("") => Vec::new(),
        Some(list) => list.split(',').map(|word| word.trim().trim_matches('"')).collect(),
        None => vec![&text[..]],
    });
    Value::List(std::sync::Arc::new(cursorx::arrow::array::StringArray::from_iter_values(words.collect::<Vec<_>>())))
}
