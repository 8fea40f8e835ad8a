//! Keeping a last row of nulls. Readers skip the lines of bare separators that spreadsheets leave at the end of a file.

use arrow::datatypes::DataType;
use cursorx_expr::types;

use super::print::write_quoted;

/// Finds the lines that would be skipped at the end, and respells one.
pub(super) struct LastRow {
    separator: Vec<u8>,
    /// The column in which `""` changes least.
    quoted: usize,
}

impl LastRow {
    /// `None` for a single column, whose blank lines are rows.
    pub fn new(separator: &[u8], columns: &[&DataType]) -> Option<Self> {
        let reads_as_null = columns.iter().position(|column| column.is_numeric() || column.is_temporal());
        let quoted = reads_as_null.or_else(|| columns.iter().position(|column| !types::is_text(column))).unwrap_or(0);
        (columns.len() > 1).then(|| Self { separator: separator.into(), quoted })
    }

    /// Where the last of these `lines` starts, if it is blank.
    pub fn blank_line(&self, lines: &[u8]) -> Option<usize> {
        let (_newline, text) = lines.split_last()?;
        match text.iter().rposition(|byte| !b" \r".contains(byte) && !self.separator.contains(byte)) {
            Some(last) => (text[last] == b'\n').then_some(last + 1),
            None => Some(0),
        }
    }

    /// A blank `line` with quotes around one field: one of spaces if it has any, since that changes nothing.
    pub fn respell(&self, line: &[u8]) -> Vec<u8> {
        let mut fields = Vec::new();
        let mut start = 0;
        for end in memchr::memmem::find_iter(line, &self.separator)
            .chain([line.len() - 1 - usize::from(line.ends_with(b"\r\n"))])
        {
            fields.push(start..end);
            start = end + self.separator.len();
        }
        let field = fields.iter().find(|field| !field.is_empty()).or(fields.get(self.quoted)).unwrap_or(&fields[0]);
        let mut respelled = line[..field.start].to_vec();
        write_quoted(&mut respelled, &line[field.clone()]);
        respelled.extend(&line[field.end..]);
        respelled
    }
}
