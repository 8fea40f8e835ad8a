//! `cursorx info`: what a file holds.

use console::style;
use cursorx::arrow::datatypes::Schema;
use cursorx::expr::types;
use cursorx::internal::show_keys;
use cursorx::{Context, DataFile, Database, Error, Result, Table, Verbs};
use cursorx_script::Answer;
use indicatif::HumanBytes;

use crate::options::OutputFormat;
use crate::print::Printer;
use crate::table::{printable, render};

const FIRST_ROWS: u64 = 5;

pub(crate) fn show(
    job: &Context,
    file: &DataFile,
    format: Option<OutputFormat>,
    mut printer: Printer<'_>,
) -> Result<()> {
    let path = file.path();
    let location = path.to_string_lossy();
    let is_server = ["postgres://", "postgresql://"].iter().any(|scheme| location.starts_with(scheme));
    if !path.exists() && (is_server || Database::redact(&location) != location) {
        return Err(Error::usage("info describes a file; to query a database, give it to eval with --db name=URL"));
    }
    let cursor = file.cursor()?;
    if format.is_some_and(|format| format != OutputFormat::Table) {
        // A program will count on the types, so they must hold beyond the first rows.
        printer.print(Answer::Table(fields(job, cursor.settled()?.schema())?))?;
        return printer.flush();
    }
    let order = cursor.properties().order.clone();
    let first = cursor.limit(FIRST_ROWS)?.collect()?;
    let fields = fields(job, first.schema())?;

    let mut facts = Vec::new();
    facts.extend(path.metadata().ok().filter(|file| file.is_file()).map(|file| HumanBytes(file.len()).to_string()));
    facts.push(format!("{} fields", fields.len()));
    facts.push(if order.is_empty() { "no recorded order".into() } else { format!("ordered by {}", show_keys(&order)) });

    let name = style(printable(&location)).bold();
    let (fields, _) = render(&fields, fields.len(), printer.width())?;
    let (rows, _) = render(&first, first.len(), printer.width())?;
    printer.write(format!("{name}: {}\n\n{fields}\n{rows}", printable(&facts.join(", "))).as_bytes())?;
    printer.flush()
}

fn fields(job: &Context, schema: &Schema) -> Result<Table> {
    let fields = schema.fields().iter().map(|field| [field.name().clone(), types::name(field.data_type())]);
    Table::from_rows(job, ["field", "type"], fields)
}
