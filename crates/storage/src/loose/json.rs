//! JSON Lines: one object on each line.

use std::borrow::Cow;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use cursorx_core::engine::InputFile;
use cursorx_core::{Error, ErrorKind, IoOperation, Result};
use cursorx_expr::spelling;
use serde::de::{Deserialize, Deserializer, Error as _, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::cell::{Cell, MAX_DEPTH};
use super::origin::{Chunk, Chunks, Parsed, RowFormat};
use crate::DataFile;
use crate::codec::{FromOffset, Reader};
use crate::file::Segment;
use crate::text::{TextInput, max_row_bytes};

pub(crate) struct JsonLines {
    input: Arc<TextInput>,
    /// The bytes before the first line: a byte order mark.
    offset: u64,
    sample: parking_lot::Mutex<(Vec<u8>, bool)>,
}

impl JsonLines {
    pub fn open(request: &DataFile) -> Result<Self> {
        let (input, sample) = TextInput::open(&request.context, &request.path, request.text.encoding.as_deref())?;
        Ok(Self {
            input: Arc::new(input),
            offset: sample.offset as u64,
            sample: (sample.text, sample.is_everything).into(),
        })
    }

    fn segment(&self, segment: Segment) -> Result<Reader> {
        let unfit = || {
            Error::bad_file(
                self.name(),
                "segments need a plain UTF-8 file, not a pipe or compressed or transcoded text",
            )
        };
        let file = self.input.plain().ok_or_else(unfit)?;
        let even = segment.of(file.size());
        let (start, end) = (line_start(file, even.start)?.max(self.offset), line_start(file, even.end)?);
        Ok(Box::new(FromOffset::new(file.clone(), start).take(end.saturating_sub(start))))
    }
}

/// Where the first line that starts at `offset` or later does.
fn line_start(file: &InputFile, offset: u64) -> Result<u64> {
    let Some(before) = offset.checked_sub(1) else { return Ok(0) };
    let mut rest = BufReader::new(FromOffset::new(file.clone(), before));
    Ok(before + file.context().io(IoOperation::Read, file.path(), || rest.skip_until(b'\n'))? as u64)
}

/// The lines of `text` that are not blank, each with its index.
fn lines(text: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    let mut start = 0;
    let all = memchr::memchr_iter(b'\n', text)
        .chain([text.len()])
        .map(move |end| &text[std::mem::replace(&mut start, end + 1)..end]);
    (0..).zip(all).filter(|(_, line)| !line.trim_ascii_start().is_empty())
}

impl RowFormat for JsonLines {
    fn name(&self) -> &Path {
        &self.input.name
    }

    fn sample(&self) -> Result<(Chunk, bool)> {
        let (bytes, is_everything) = std::mem::take(&mut *self.sample.lock());
        Ok((Chunk { bytes, before: 0 }, is_everything))
    }

    fn chunks(&self, segment: Option<Segment>, step: usize) -> Result<Chunks> {
        let (mut reader, mut skip) = match segment {
            Some(segment) => (self.segment(segment)?, 0),
            None => (self.input.reader()?, self.offset),
        };
        let (input, mut rest, mut before) = (self.input.clone(), Vec::new(), 0);
        input
            .context
            .count_expected(input.plain().map_or(0, |file| file.size() / segment.map_or(1, |segment| segment.count)));
        let mut next = move || -> Result<Option<Chunk>> {
            let mut bytes = std::mem::take(&mut rest);
            loop {
                let searched = bytes.len();
                bytes.reserve(step);
                let read = input.context.io(IoOperation::Read, &input.name, || {
                    std::io::copy(&mut reader.by_ref().take(std::mem::take(&mut skip)), &mut std::io::sink())?;
                    reader.by_ref().take(step as u64).read_to_end(&mut bytes)
                })?;
                if let Some(newline) = memchr::memrchr(b'\n', &bytes[searched..]) {
                    rest = bytes.split_off(searched + newline + 1);
                    break;
                } else if read == 0 {
                    break;
                } else if bytes.len() > max_row_bytes(&input.context) {
                    let problem = "the line is longer than an eighth of the memory budget".into();
                    return Err(ErrorKind::BadLine { path: input.name.clone(), line: before + 1, problem }.into());
                }
            }
            let after = before + memchr::memchr_iter(b'\n', &bytes).count() as u64;
            Ok(Some(Chunk { bytes, before: std::mem::replace(&mut before, after) })
                .filter(|chunk| !chunk.bytes.is_empty()))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    fn parse<'a>(&self, chunk: &'a Chunk, wanted: &dyn Fn(&str) -> bool) -> Result<Parsed<'a>> {
        let (mut parsed, mut unwanted) = (Parsed::default(), Vec::new());
        for (index, line) in lines(&chunk.bytes) {
            let mut add_row = || {
                let mut expected = 0;
                for (name, value) in serde_json::from_slice::<Members<'a>>(line)?.0 {
                    // Most objects name their members in the same order.
                    let in_order = parsed.columns.get(expected).is_some_and(|(known, _)| *known == name);
                    let at = match in_order
                        .then_some(expected)
                        .or_else(|| parsed.columns.iter().position(|(known, _)| *known == name))
                    {
                        Some(at) => at,
                        None if unwanted.contains(&name) => continue,
                        None if !wanted(&name) => {
                            unwanted.push(name);
                            continue;
                        }
                        None => {
                            parsed.columns.push((name.to_string(), Vec::new()));
                            parsed.columns.len() - 1
                        }
                    };
                    let cells = &mut parsed.columns[at].1;
                    if cells.len() > parsed.rows {
                        return Err(repeated(&name));
                    }
                    cells.resize(parsed.rows, Cell::Null);
                    cells.push(cell(value, 0)?);
                    expected = at + 1;
                }
                Ok(())
            };
            add_row().map_err(|error: serde_json::Error| {
                // The parser counts from the start of what it was given, which is not the file.
                let problem = error.to_string().split(" at line ").next().unwrap_or_default().into();
                ErrorKind::BadLine { path: self.name().into(), line: chunk.before + index + 1, problem }
            })?;
            parsed.rows += 1;
        }
        parsed.columns.iter_mut().for_each(|(_, cells)| cells.resize(parsed.rows, Cell::Null));
        Ok(parsed)
    }

    fn line_of(&self, chunk: &Chunk, row: usize) -> u64 {
        chunk.before + lines(&chunk.bytes).nth(row).map_or(0, |(index, _)| index) + 1
    }

    fn is_restartable(&self) -> bool {
        !self.input.is_pipe()
    }
}

fn repeated(name: &str) -> serde_json::Error {
    serde_json::Error::custom(format!("an object has two members called {name}"))
}

fn cell(value: &RawValue, depth: usize) -> serde_json::Result<Cell<'_>> {
    let text = value.get();
    Ok(match text.as_bytes()[0] {
        b'n' => Cell::Null,
        b't' | b'f' => Cell::Bool(text == "true"),
        b'"' => string(unquoted(value)?),
        b'[' | b'{' if depth == MAX_DEPTH => return Err(serde_json::Error::custom("a value is nested too deeply")),
        b'[' => Cell::List(
            serde_json::from_str::<Vec<&RawValue>>(text)?
                .into_iter()
                .map(|member| cell(member, depth + 1))
                .collect::<Result<_, _>>()?,
        ),
        b'{' => {
            let mut members: Vec<(Cow<'_, str>, Cell<'_>)> = Vec::new();
            for (name, member) in serde_json::from_str::<Members<'_>>(text)?.0 {
                if members.iter().any(|(known, _)| *known == name) {
                    return Err(repeated(&name));
                }
                members.push((name, cell(member, depth + 1)?));
            }
            Cell::Record(members)
        }
        _ => number(text),
    })
}

fn unquoted(string: &RawValue) -> serde_json::Result<Cow<'_, str>> {
    let text = string.get();
    if text.contains('\\') { serde_json::from_str(text).map(Cow::Owned) } else { Ok(text[1..text.len() - 1].into()) }
}

/// A date or a time, if we would spell one exactly so.
fn string(text: Cow<'_, str>) -> Cell<'_> {
    let bytes = text.as_bytes();
    let temporal = match bytes {
        [_, _, _, _, b'-', _, _, b'-', _, _] => spelling::parse_date(bytes).map(Cell::Date),
        [_, _, _, _, b'-', _, _, b'-', _, _, b' ', ..] => spelling::parse_datetime(bytes).map(Cell::DateTime),
        [_, _, b':', _, _, b':', ..] => spelling::parse_time(bytes).map(Cell::Time),
        _ => None,
    };
    temporal.filter(|cell| cell.spelled(false) == bytes).unwrap_or(Cell::Text(text))
}

/// The first of integer, float, decimal and text that keeps every digit.
fn number(text: &str) -> Cell<'_> {
    let bytes = text.as_bytes();
    let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
    let is_whole = mantissa.len() == text.len() && !text.contains('.');
    let digits = mantissa.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
    let int = || spelling::parse_int(bytes).map(Cell::Int);
    let keeps_digits = |float: &Cell<'_>| {
        // Up to 15 digits always survive. Beyond what a decimal holds, 17 are as many as any float is spelled with.
        digits <= f64::DIGITS as usize
            || spelling::parse_decimal(bytes)
                .map_or(digits <= 17, |exact| Some(trimmed(exact)) == float.exact().map(trimmed))
    };
    let float = || {
        spelling::parse_float(bytes)
            .filter(|float| digits == 0 || float.is_normal())
            .map(Cell::Float)
            .filter(keeps_digits)
    };
    let decimal = || spelling::parse_decimal(bytes).map(|(digits, scale)| Cell::Decimal(digits, scale));
    if is_whole { int() } else { float() }.or_else(decimal).unwrap_or(Cell::Text(text.into()))
}

/// A decimal without the zeros at the end of its fraction.
fn trimmed((mut digits, mut scale): (i128, i8)) -> (i128, i8) {
    while scale > 0 && digits % 10 == 0 {
        (digits, scale) = (digits / 10, scale - 1);
    }
    (digits, scale)
}

/// An object, with its values left unparsed.
struct Members<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::with_capacity(16)))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            self.0.push((unquoted(name).map_err(M::Error::custom)?, value));
        }
        Ok(self)
    }
}
