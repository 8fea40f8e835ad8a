//! The fields of a table of text, and the evidence that their types rest on. The files of a glob share them.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use cursorx_core::{Error, Result};
use cursorx_expr::Provenance;
use cursorx_expr::infer::{Choice, NullWords, Numbers, Patterns, Reading, Surroundings, TextEvidence};
use cursorx_expr::spelling::Pattern;
use cursorx_expr::types::TimeForm;

use super::columns::Cells;
use super::scan::unquote;
use super::text_file::TextFile;
use crate::fields::pick;
use crate::options::TextOptions;
use crate::{DataFile, FieldSpec, FieldType};

#[derive(Clone)]
pub(super) struct TextField {
    pub name: String,
    pub choice: Choice,
    pub is_declared: bool,
    /// Whether unseen rows could change the choice.
    pub is_guess: bool,
    /// Whether it is one of the last columns, which the header leaves without names.
    pub is_unnamed: bool,
    scale: Option<i8>,
    /// `None` if the declaration leaves nothing to find out.
    pub evidence: Option<TextEvidence>,
}

impl TextField {
    /// The fields that `request` picks of `file`, before any value is seen.
    pub fn all_of(file: &TextFile, request: &DataFile) -> Result<Vec<Self>> {
        let names = &file.layout.names;
        let all = Schema::new(names.iter().map(|name| Field::new(name, DataType::Null, true)).collect::<Vec<_>>());
        let field = |(column, spec): (usize, _)| Self::new(&names[column], spec, column >= file.named, &request.text);
        pick(&request.fields, &all)?.into_iter().map(field).collect()
    }

    pub fn new(name: &str, spec: Option<&FieldSpec>, is_unnamed: bool, options: &TextOptions) -> Result<Self> {
        let declared = spec.and_then(|spec| spec.declared);
        let is_unnamed = is_unnamed && spec.is_none();
        let fixed = spec.map_or(Ok(None), declared_reading)?;
        let fixed = fixed.or((options.all_text && declared.is_none() && !is_unnamed).then_some(Reading::Text));
        let data_type = declared.map(|declared| declared.data_type(0));
        let evidence = fixed.is_none().then(|| TextEvidence::new(data_type.as_ref(), options.decimal_mark()));
        Ok(Self {
            name: name.into(),
            choice: fixed.unwrap_or(Reading::Null).into(),
            is_declared: declared.is_some(),
            is_guess: evidence.is_some(),
            is_unnamed,
            scale: spec.and_then(FieldSpec::scale),
            evidence,
        })
    }

    /// Whether it is no field of the table, since it has neither a name nor, so far, a value.
    pub fn is_blank(&self) -> bool {
        self.is_unnamed && matches!(self.choice.reading, Reading::Null)
    }

    pub fn is_text(&self) -> bool {
        matches!(self.choice.reading, Reading::Text)
    }

    /// Whether its values are spelled as we would write them.
    pub fn is_tidy(&self) -> bool {
        let is_seen_tidy = self.evidence.as_ref().is_some_and(|evidence| !evidence.is_untidy);
        self.is_text() || !self.is_declared && self.choice.reading.is_standard() && is_seen_tidy
    }

    pub fn to_arrow(&self) -> Arc<Field> {
        let may_be_codes = matches!(self.choice.reading, Reading::Int(_)) && self.is_tidy();
        let provenance = Provenance { is_guess: self.is_guess, may_be_codes, text: self.choice.text.clone() };
        Arc::new(provenance.mark(Field::new(&self.name, self.choice.reading.data_type(), true)))
    }
}

/// Chooses again how to read each of the `fields` that is still a guess.
pub(super) fn choose(fields: &mut [TextField], separator: u8, all_text: bool) {
    let marks: HashSet<_> = fields.iter().filter_map(|field| field.evidence.as_ref()?.sure_mark()).collect();
    let around = Surroundings { separator, has_points: marks.contains(&b'.'), has_commas: marks.contains(&b',') };
    for field in fields.iter_mut().filter(|field| field.is_guess) {
        let Some(evidence) = &field.evidence else { continue };
        field.choice = evidence.choose(&field.name, field.scale, around);
        if all_text && !field.is_declared && !field.is_blank() {
            field.choice = Reading::Text.into();
        }
    }
}

/// Has `evidence` take in a `column` of `cells`.
pub(super) fn observe(evidence: &mut TextEvidence, cells: Cells<'_>, column: usize, null_words: &NullWords) {
    for value in cells.index.column(cells.text, column).filter_map(|cell| unquote(&cells.text[cell])) {
        evidence.observe(&value, null_words);
    }
}

/// The reading that a declaration fixes by itself, without a look at the data.
fn declared_reading(spec: &FieldSpec) -> Result<Option<Reading>> {
    let patterns = |format: &String| Ok::<_, Error>(Some(Patterns::from([Pattern::new(format)?])));
    let form = |format: &String| Pattern::new(format).map(|pattern| pattern.form());
    Ok(Some(match (spec.declared, &spec.format) {
        (Some(FieldType::Text), None) => Reading::Text,
        (Some(FieldType::Int), None) => Reading::Int(Numbers::DECLARED),
        (Some(FieldType::Date), Some(format)) => Reading::Date(patterns(format)?),
        (Some(FieldType::DateTime), Some(format)) => Reading::DateTime(patterns(format)?, form(format)?),
        (Some(FieldType::Instant), Some(format)) => {
            Reading::DateTime(patterns(format)?, form(format)?.union(TimeForm::INSTANT))
        }
        (Some(FieldType::Time), Some(format)) => Reading::Time(patterns(format)?, form(format)?),
        (_, Some(format)) if spec.scale().is_none() => {
            return Err(Error::usage(format!(
                "{format:?} is no format for this type: dates and times take a pattern, and a decimal a scale from 0 to 38"
            )));
        }
        _ => return Ok(None),
    }))
}
