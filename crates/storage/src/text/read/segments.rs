//! Finding where a row starts in the middle of a file.

use std::ops::Range;

use cursorx_core::Result;
use cursorx_core::internal::InputFile;

use super::input::max_row_bytes;
use super::layout::Layout;
use super::splitter::Splitter;

/// How much text is looked at to tell whether a line starts inside quotes.
const WINDOW: usize = 32 << 10;

/// The start of the first row that starts at `offset` or later, among the `rows` of the file.
///
/// The next line starts either a row or the rest of a quoted field. Where only one of the two reads
/// well, that is taken; where both or neither do, the file is scanned from its first row. Text with no
/// quote at all counts as rows. That can be wrong inside a huge field, but then the rows before this
/// point end inside quotes, which is an error for whoever reads them.
pub(super) fn row_start(file: &InputFile, rows: &Range<u64>, layout: &Layout, offset: u64) -> Result<u64> {
    if offset <= rows.start || offset >= rows.end {
        return Ok(offset.clamp(rows.start, rows.end));
    }
    let text = read_lines(file, offset - 1..rows.end, WINDOW)?;
    let first = memchr::memchr(b'\n', &text).map_or(text.len(), |newline| newline + 1);
    let (lines, line_start) = (&text[first..], (offset - 1 + first as u64).min(rows.end));
    let syntax = &layout.syntax;
    if syntax.quote.is_none() && syntax.escape.is_none() && first > 0 {
        return Ok(line_start);
    } else if !syntax.has_standard_quotes() {
        return scan_to(file, rows, layout, offset, 8 * WINDOW);
    } else if line_start == rows.end
        || !lines.is_empty()
            && !lines.contains(&b'"')
            && rows.end - rows.start > 1 << 20
            && reads_well(lines, layout, 0, false).is_some()
    {
        return Ok(line_start);
    }
    let reaches_end = offset - 1 + text.len() as u64 >= rows.end;
    match (reads_well(lines, layout, 0, reaches_end), reads_well(&[b"\"", lines].concat(), layout, 1, reaches_end)) {
        (Some(_), None) if lines.contains(&b'"') => Ok(line_start),
        (None, Some(after_first)) => Ok((line_start + after_first as u64 - 1).min(rows.end)),
        _ => scan_to(file, rows, layout, offset, 8 * WINDOW),
    }
}

/// Where the first `partial` rows of `text` end, if it has rows and none is malformed.
fn reads_well(text: &[u8], layout: &Layout, partial: usize, reaches_end: bool) -> Option<usize> {
    let mut splitter = Splitter::new(text, &layout.syntax);
    let mut fields = Vec::new();
    let mut ends = vec![0];
    while let Some(row) = splitter.next_row(&mut fields) {
        // Short rows and quotes inside fields are legal, but are also how text looks from the wrong side of its quotes.
        let has_stray_quote =
            fields.iter().any(|field| text[field.start] != b'"' && text[field.clone()].contains(&b'"'));
        let is_long = fields.iter().skip(layout.names.len()).any(|field| !field.is_empty());
        let is_short = fields.len() < layout.names.len() && ends.len() > partial && !row.text.is_empty();
        if row.has_text_after_quote || is_long || has_stray_quote || is_short {
            return None;
        }
        ends.push(splitter.at);
    }
    ends.get(partial).copied().filter(|_| ends.len() > 1 && (!reaches_end || splitter.at == text.len()))
}

/// Where the row that begins at `start` ends.
pub(super) fn row_end(file: &InputFile, rows: &Range<u64>, layout: &Layout, start: u64) -> Result<u64> {
    scan_to(file, &(start..rows.end), layout, start + 1, 1024)
}

fn scan_to(file: &InputFile, rows: &Range<u64>, layout: &Layout, offset: u64, mut window: usize) -> Result<u64> {
    let mut start = rows.start;
    let mut fields = Vec::new();
    while start < offset {
        file.context().check_cancelled()?;
        let text = read_lines(file, start..rows.end, window)?;
        let mut splitter = Splitter::new(&text, &layout.syntax);
        while start + (splitter.at as u64) < offset && splitter.next_row(&mut fields).is_some() {}
        match splitter.at {
            // The row never ends, which its own reader will report.
            0 if window > max_row_bytes(file.context()) || start + window as u64 >= rows.end => return Ok(rows.end),
            0 => window *= 2,
            len => start += len as u64,
        }
    }
    Ok(start.min(rows.end))
}

/// The whole lines in the first `most` bytes of `range`.
fn read_lines(file: &InputFile, range: Range<u64>, most: usize) -> Result<Vec<u8>> {
    let mut text = vec![0; (range.end - range.start).min(most as u64) as usize];
    file.read_at(&mut text, range.start)?;
    if range.start + text.len() as u64 == range.end && text.last() != Some(&b'\n') {
        text.push(b'\n');
    }
    text.truncate(memchr::memrchr(b'\n', &text).map_or(0, |newline| newline + 1));
    Ok(text)
}
