//! Lays rows out in aligned columns, cut to the width of a screen.

use console::{Alignment, measure_text_width, pad_str, style};
use cursorx::arrow::datatypes::DataType;
use cursorx::expr::types;
use cursorx::{Result, Table, Value};
use indicatif::HumanCount;

const GAP: &str = "  ";

/// Text is cut down to this width before any field is left out.
const NARROWEST_TEXT: usize = 20;

struct Column {
    name: String,
    /// `None` is null.
    cells: Vec<Option<String>>,
    is_number: bool,
    width: usize,
}

/// `text` with the characters that a terminal would act on spelled out.
pub(crate) fn printable(text: &str) -> String {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .flat_map(|c| c.escape_default().filter(move |_| is_unsafe(c)).chain((!is_unsafe(c)).then_some(c)))
        .collect()
}

/// The first `rows` rows under a header. If columns were left out to fit `width`, also how many of how many are shown.
pub(crate) fn render(table: &Table, rows: usize, width: Option<usize>) -> Result<(String, Option<(usize, usize)>)> {
    let mut columns = Vec::new();
    for field in table.schema().fields() {
        let values = (0..rows).map(|row| table.value(row, field.name())).collect::<Result<_>>()?;
        add_columns(field.name().clone(), field.data_type(), values, &mut columns);
    }
    let all = columns.len();
    if let Some(width) = width {
        fit(&mut columns, width);
    }
    let line = |cell: &dyn Fn(&Column) -> String| {
        let cells: Vec<_> = columns.iter().map(cell).collect();
        format!("{}\n", cells.join(GAP).trim_end())
    };
    let mut text = line(&|column| column.pad(&style(&column.name).bold().to_string()));
    text += &line(&|column| style("─".repeat(column.width)).dim().to_string());
    for row in 0..rows {
        text +=
            &line(&|column| column.pad(&column.cells[row].clone().unwrap_or_else(|| style("null").dim().to_string())));
    }
    Ok((text, (columns.len() < all).then_some((columns.len(), all))))
}

/// Says how many rows there are, if that is known, and what was left out.
pub(crate) fn footer(shown: usize, total: Option<usize>, fields: Option<(usize, usize)>) -> String {
    let mut text = match total {
        Some(1) => "1 row".into(),
        Some(total) if total == shown => format!("{total} rows"),
        Some(total) => format!("the first {shown} of {} rows", HumanCount(total as u64)),
        None => format!("the first {shown} rows"),
    };
    if let Some((shown, all)) = fields {
        text += &format!(", {shown} of {all} fields");
    }
    if fields.is_some() || total != Some(shown) {
        text += "; --format tsv prints all";
    }
    format!("{}\n", style(text).dim())
}

/// A record's members become the columns `F.G`, as in a text file.
fn add_columns(name: String, data_type: &DataType, values: Vec<Value>, columns: &mut Vec<Column>) {
    if let DataType::Struct(members) = data_type {
        for member in members {
            let values = values.iter().map(|record| record.member(member.name()).into()).collect();
            add_columns(format!("{name}.{}", member.name()), member.data_type(), values, columns);
        }
        return;
    }
    let name = printable(&name);
    let mut cells: Vec<_> =
        values.iter().map(|value| (!value.is_null()).then(|| printable(&value.to_string()))).collect();
    if *data_type == DataType::Float64 {
        align_points(&mut cells);
    }
    let widths = cells.iter().map(|cell| measure_text_width(cell.as_deref().unwrap_or("null")));
    let width = widths.fold(measure_text_width(&name), usize::max).max(1);
    columns.push(Column { name, cells, is_number: types::is_number(data_type), width });
}

fn align_points(numbers: &mut [Option<String>]) {
    let places = |number: &str| number.find('.').map_or(0, |point| number.len() - point);
    let most = numbers.iter().flatten().map(|number| places(number)).max().unwrap_or(0);
    numbers.iter_mut().flatten().for_each(|number| *number += &" ".repeat(most - places(number)));
}

/// Leaves out the last columns and narrows the widest text. A number is never cut, lest it be misread.
fn fit(columns: &mut Vec<Column>, screen: usize) {
    let width_under =
        |column: &Column, most: usize| if column.is_number { column.width } else { column.width.min(most) };
    let fits = |columns: &[Column], most: usize| {
        columns.iter().map(|column| width_under(column, most) + GAP.len()).sum::<usize>() <= screen + GAP.len()
    };
    let count = (1..=columns.len()).take_while(|count| fits(&columns[..*count], NARROWEST_TEXT)).count();
    columns.truncate(count.max(1));
    let most = (NARROWEST_TEXT..=screen).rev().find(|most| fits(columns, *most)).unwrap_or(NARROWEST_TEXT);
    columns.iter_mut().for_each(|column| column.width = width_under(column, most));
}

impl Column {
    fn pad(&self, text: &str) -> String {
        let alignment = if self.is_number { Alignment::Right } else { Alignment::Left };
        let text = console::truncate_str(text, self.width, "…");
        pad_str(&text, self.width, alignment, None).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_narrowed_before_fields_are_left_out() -> Result<()> {
        console::set_colors_enabled(false);
        let job = cursorx::Context::builder().build()?;
        let row = [Value::Int(1234567), "abcdefghijklmnopqrstuvwxyz".into(), "北京".into()];
        let table = Table::from_rows(&job, ["n", "text", "city"], [row])?;
        let last_line =
            |width| render(&table, 1, Some(width)).map(|(text, cut)| (text.lines().last().map(String::from), cut));
        assert_eq!(last_line(41)?, (Some("1234567  abcdefghijklmnopqrstuvwxyz  北京".into()), None));
        assert_eq!(last_line(36)?, (Some("1234567  abcdefghijklmnopqrst…  北京".into()), None));
        assert_eq!(last_line(30)?, (Some("1234567  abcdefghijklmnopqrst…".into()), Some((2, 3))));
        assert_eq!(last_line(3)?, (Some("1234567".into()), Some((1, 3))));
        Ok(())
    }
}
