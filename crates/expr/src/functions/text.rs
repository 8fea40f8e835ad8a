//! Functions of text. Positions and lengths count characters, from 1.

use std::ops::Range;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int64Type};

use super::{CallSite, convert, lists, membership};
use crate::eval::{Cost, Node, Operand, Rows, text_column, texts};
use crate::types::Kind;
use crate::{Error, Result, Value};

/// The widest text that `pad` makes; more is a slip, which would fill the memory.
const MAX_PADDED: usize = 1 << 16;

pub(super) fn left(site: &mut CallSite) -> Result<Node> {
    let [text, count] = site.exactly()?;
    let operands = [text.text("left")?, count.integer("left")?];
    Ok(Node::strict(Cost::High, operands, DataType::Utf8, |[text, count], rows| {
        let count = count.ints();
        slices(&text, rows, |text, row| 0..text.cut(count(row).unsigned_abs(), count(row) < 0))
    }))
}

pub(super) fn right(site: &mut CallSite) -> Result<Node> {
    let [text, count] = site.exactly()?;
    let operands = [text.text("right")?, count.integer("right")?];
    Ok(Node::strict(Cost::High, operands, DataType::Utf8, |[text, count], rows| {
        let count = count.ints();
        slices(&text, rows, |text, row| text.cut(count(row).unsigned_abs(), count(row) >= 0)..text.text.len())
    }))
}

pub(super) fn mid(site: &mut CallSite) -> Result<Node> {
    let ([text, start], count) = site.with_optional()?;
    let count = count.unwrap_or_else(|| Node::literal(i64::MAX));
    let operands = [text.text("mid")?, start.integer("mid")?, count.integer("mid")?];
    Ok(Node::strict(Cost::High, operands, DataType::Utf8, |[text, start, count], rows| {
        let start = start.ints();
        let count = count.ints();
        slices(&text, rows, |text, row| {
            let start = text.cut(start(row).max(1).unsigned_abs() - 1, false);
            let rest = Characters { text: &text.text[start..], ..text };
            start..start + rest.cut(count(row).max(0).unsigned_abs(), false)
        })
    }))
}

/// The bytes that `part` picks from the text of each row.
fn slices(text: &Operand, rows: Rows, part: impl Fn(Characters, usize) -> Range<usize>) -> Result<ArrayRef> {
    let column = text.array.as_string::<i32>();
    let is_ascii = texts::is_ascii(column);
    texts::gather(column.value_data(), rows, |row| {
        let index = text.index(row);
        let start = column.value_offsets()[index] as usize;
        let part = part(Characters { text: column.value(index), is_ascii }, row);
        start + part.start..start + part.end
    })
}

/// A text, of which it may be known that each character is one byte.
#[derive(Clone, Copy)]
struct Characters<'a> {
    text: &'a str,
    is_ascii: bool,
}

impl Characters<'_> {
    /// As [`cut`].
    #[inline]
    fn cut(self, count: u64, from_end: bool) -> usize {
        if !self.is_ascii {
            return cut(self.text, count, from_end);
        }
        let count = count.min(self.text.len() as u64) as usize;
        if from_end { self.text.len() - count } else { count }
    }
}

/// The byte that lies `count` characters from the start or from the end, or the other end if there are fewer.
#[inline]
fn cut(text: &str, count: u64, from_end: bool) -> usize {
    let mut boundaries = (0..text.len() + 1).filter(|at| text.is_char_boundary(*at));
    let count = count.try_into().unwrap_or(usize::MAX);
    match from_end {
        true => boundaries.nth_back(count).unwrap_or(0),
        false if count >= text.len() => text.len(),
        false => boundaries.nth(count).unwrap_or(text.len()),
    }
}

/// The text from its character `position` on; a position below 1 counts as 1.
fn from_position(text: &str, position: i64) -> &str {
    &text[cut(text, position.max(1).unsigned_abs() - 1, false)..]
}

pub(super) fn len(site: &mut CallSite) -> Result<Node> {
    let [x] = site.exactly()?;
    if x.kind() == Kind::List {
        return Ok(lists::len(x));
    }
    Ok(Node::strict(Cost::Low, [x.text("len")?], DataType::Int64, |[text], rows| {
        Ok(rows.column::<Int64Type>(&DataType::Int64, texts::char_counts(text.array.as_string())))
    }))
}

pub(super) fn pos(site: &mut CallSite) -> Result<Node> {
    let ([text, part], start) = site.with_optional()?;
    if text.kind() == Kind::List && start.is_none() {
        return membership::position(site.binder, text, part);
    }
    let operands = [text.text("pos")?, part.text("pos")?, start.unwrap_or_else(|| Node::literal(1)).integer("pos")?];
    Ok(Node::strict(Cost::High, operands, DataType::Int64, |[text, part, start], rows| {
        let text = text.texts();
        let part = part.texts();
        let start = start.ints();
        rows.values::<Int64Type>(|row| {
            let text = text(row);
            let rest = from_position(text, start(row));
            let at = text.len() - rest.len() + rest.find(part(row))?;
            Some(text[..at].chars().count() as i64 + 1)
        })
    }))
}

/// `upper` and `lower`. ASCII keeps its length, so it is converted as one buffer.
pub(super) fn recase(site: &mut CallSite, ascii: fn(&mut [u8]), unicode: fn(&str) -> String) -> Result<Node> {
    let [text] = site.exactly()?;
    Ok(Node::strict(Cost::High, [text.text(site.name())?], DataType::Utf8, move |[text], rows| {
        let texts = text.array.as_string::<i32>();
        if !texts::is_ascii(texts) {
            // Looking a character up is slow, and a column uses few, so the last one of each slot is remembered.
            let mut recent: [(char, String); 128] = std::array::from_fn(|_| Default::default());
            return rows.texts(|row, out| {
                let mut rest = texts.value(row);
                let start = out.len();
                while let Some(at) = rest.bytes().position(|byte| !byte.is_ascii()) {
                    out.extend_from_slice(&rest.as_bytes()[..at]);
                    let (letter, after) = rest[at..].split_at(rest.ceil_char_boundary(at + 1) - at);
                    // The one letter whose case depends on its neighbours.
                    if letter == "Σ" {
                        out.truncate(start);
                        return out.extend_from_slice(unicode(texts.value(row)).as_bytes());
                    }
                    let code = letter.chars().next().unwrap_or_default();
                    let known = &mut recent[code as usize % 128];
                    if known.0 != code {
                        *known = (code, unicode(letter));
                    }
                    out.extend_from_slice(known.1.as_bytes());
                    rest = after;
                }
                out.extend_from_slice(rest.as_bytes());
                ascii(&mut out[start..]);
            });
        }
        let offsets = texts.offsets();
        rows.limit.check(text.text_bytes(rows.len))?;
        let mut bytes = texts.value_data()[offsets.first() as usize..offsets.last() as usize].to_vec();
        ascii(&mut bytes);
        text_column(offsets.clone().subtract(offsets.first()), bytes, rows.nulls)
    }))
}

pub(super) fn trim(site: &mut CallSite) -> Result<Node> {
    let [text] = site.exactly()?;
    let trims_start = site.has('l') || !site.has('r');
    let trims_end = site.has('r') || !site.has('l');
    Ok(Node::strict(Cost::High, [text.text("trim")?], DataType::Utf8, move |[text], rows| {
        slices(&text, rows, |Characters { text, .. }, _| {
            let text = if trims_end { text.trim_end() } else { text };
            let rest = if trims_start { text.trim_start() } else { text };
            text.len() - rest.len()..text.len()
        })
    }))
}

pub(super) fn pad(site: &mut CallSite) -> Result<Node> {
    let [text, filler, width] = site.exactly()?;
    let operands = [text.text("pad")?, filler.text("pad")?, width.integer("pad")?];
    let on_right = site.has('r');
    let is_narrow = matches!(operands[2].value(), Some(Value::Int(width)) if width <= MAX_PADDED as i64);
    let cost = if is_narrow { Cost::High } else { Cost::Fallible };
    Ok(Node::strict(cost, operands, DataType::Utf8, move |[text, filler, width], rows| {
        let text_bytes = text.text_bytes(rows.len);
        // A scalar is the same in every row, so one of them is enough.
        let rows_to_see = if width.is_scalar() { 1 } else { rows.len };
        let text = text.texts();
        let filler = filler.texts();
        let width = width.ints();
        let width = |row| usize::try_from(width(row)).unwrap_or(0);
        let widest = rows.valid().take(rows_to_see).map(width).max().unwrap_or(0);
        if widest > MAX_PADDED {
            return Err(Error::arguments("pad", format!("a width of at most {MAX_PADDED}")));
        }
        // How many whole fillers a row lacks, and then what part of one.
        let padding = |row| {
            let missing = width(row).saturating_sub(text(row).chars().count());
            let filler = filler(row);
            if filler.len() == 1 {
                return (missing, "");
            }
            match filler.chars().count() {
                0 => (0, ""),
                len => (missing / len, &filler[..cut(filler, (missing % len) as u64, false)]),
            }
        };
        let size = |row| {
            let (whole, part) = padding(row);
            text(row).len() + whole * filler(row).len() + part.len()
        };
        if !rows.limit.allows(text_bytes.saturating_add(widest * char::MAX.len_utf8() * rows.len)) {
            rows.limit.check_sum(rows.valid().map(size))?;
        }
        rows.texts(|row, out| {
            let (before, after) = if on_right { (text(row), "") } else { ("", text(row)) };
            let (whole, part) = padding(row);
            out.extend_from_slice(before.as_bytes());
            match filler(row).as_bytes() {
                [byte] => out.resize(out.len() + whole, *byte),
                filler => (0..whole).for_each(|_| out.extend_from_slice(filler)),
            }
            out.extend_from_slice(part.as_bytes());
            out.extend_from_slice(after.as_bytes());
        })
    }))
}

pub(super) fn concat(site: &mut CallSite) -> Result<Node> {
    let parts = site.all()?;
    let is_list = |x: &Node| x.kind() == Kind::List || (x.kind() == Kind::Null && site.call.receiver.is_some());
    match &parts[..] {
        [list] if is_list(list) => return lists::join(list, Node::literal(if site.has('c') { "," } else { "" })),
        _ if site.has('c') => return Err(site.usage()),
        [list, separator] if is_list(list) && site.call.receiver.is_some() => {
            return lists::join(list, separator.clone().text("concat")?);
        }
        _ => {}
    }
    let parts: Vec<_> = parts.into_iter().map(convert::spelled).collect();
    Ok(Node::computed(Cost::High, &parts.clone(), DataType::Utf8, move |frame| {
        let parts = parts.iter().map(|part| part.operand(frame)).collect::<Result<Vec<Operand>>>()?;
        let bytes = parts.iter().map(|part| part.text_bytes(frame.len)).fold(0, usize::saturating_add);
        let parts: Vec<_> = parts.iter().map(|part| (part.texts(), part.validity(frame.len))).collect();
        let texts = |row| parts.iter().filter(move |(_, valid)| valid.value(row)).map(move |(text, _)| text(row));
        let rows = Rows::new(frame.len, None).within(frame.limit());
        rows.sized_texts(bytes, |row, out| texts(row).for_each(|text| out.extend_from_slice(text.as_bytes())))
    }))
}
