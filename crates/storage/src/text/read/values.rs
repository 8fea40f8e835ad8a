//! Reading a list of values that stand in no file, by the rules for a column of text.

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::FieldRef;
use cursorx_core::{Error, Result};
use cursorx_expr::infer::NullWords;

use super::columns::{Cells, Parser};
use super::fields::{TextField, choose, observe};
use super::scan::{Index, PADDING};
use crate::FieldSpec;
use crate::options::TextOptions;

/// The field `name` that holds all the `values`, as `spec` declares it or else as they show, and those values.
pub(crate) fn read_values(
    name: &str,
    spec: Option<&FieldSpec>,
    all_text: bool,
    values: &StringArray,
) -> Result<(FieldRef, ArrayRef)> {
    let mut text = Vec::new();
    let mut index = Index {
        bounds: vec![0],
        width: 1,
        rows: values.iter().len(),
        has_quotes: true,
        has_escapes: true,
        ..Index::default()
    };
    for value in values {
        text.extend(value.map(|value| format!("\"{}\"", value.replace('"', "\"\""))).unwrap_or_default().bytes());
        text.push(b'\n');
        index.bounds.push(text.len() as u32);
    }
    text.extend([0; PADDING]);
    let cells = Cells { text: &text, index: &index };

    let options = TextOptions { all_text, decimal_comma: Some(false), ..TextOptions::default() };
    let null_words = NullWords { stated: None };
    let mut field = TextField::new(name, spec, false, &options)?;
    field.evidence.iter_mut().for_each(|evidence| observe(evidence, cells, 0, &null_words));
    choose(std::slice::from_mut(&mut field), b',', all_text);
    field.is_guess = false;

    let reading = &field.choice.reading;
    let mut bad_rows = Vec::new();
    let array = Parser { cells, column: 0, null_words: &null_words, bad_rows: &mut bad_rows }.parse(reading)?;
    match bad_rows.first() {
        Some(&row) => {
            Err(Error::usage(format!("{:?} in field {name} is not {}", values.value(row), reading.describe())))
        }
        None => Ok((field.to_arrow(), array)),
    }
}
