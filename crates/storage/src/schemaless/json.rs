//! JSON Lines: one object on each line.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use cursorx_core::internal::InputFile;
use cursorx_core::{ErrorKind, IoOperation, Result};
use foldhash::HashMap;

use super::format::{Chunk, Chunks, FieldCells, Parsed, RowFormat};
use super::json_template::Template;
use super::json_value::{cell, repeated, respell_not_finite};
use crate::codec::{FromOffset, Reader};
use crate::file::Segment;
use crate::text::{Sample, TextInput, max_row_bytes};

pub(crate) struct JsonLines {
    input: Arc<TextInput>,
    /// The bytes before the first line: a byte order mark.
    offset: u64,
    sample: parking_lot::Mutex<(Vec<u8>, bool)>,
}

impl JsonLines {
    pub fn new((input, sample): (TextInput, Sample)) -> Self {
        Self {
            input: Arc::new(input),
            offset: sample.offset as u64,
            sample: (sample.text, sample.is_everything).into(),
        }
    }

    /// The segment's text, and where it starts.
    fn segment(&self, segment: Segment) -> Result<(Reader, u64)> {
        let file = self.input.seekable("segments")?;
        let even = segment.of(file.size());
        let (start, end) = (line_start(file, even.start)?.max(self.offset), line_start(file, even.end)?);
        Ok((Box::new(FromOffset::new(file.clone(), start).take(end.saturating_sub(start))), start))
    }
}

/// Where the first line that starts at `offset` or later does.
fn line_start(file: &InputFile, offset: u64) -> Result<u64> {
    let Some(before) = offset.checked_sub(1) else { return Ok(0) };
    let mut rest = BufReader::new(FromOffset::new(file.clone(), before));
    Ok(before + file.context().io(IoOperation::Read, file.path(), || rest.skip_until(b'\n'))? as u64)
}

fn newlines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

/// Where the lines of `text` that are neither blank nor a fence of Markdown lie, each with its index.
fn lines(text: &[u8]) -> impl Iterator<Item = (u64, Range<usize>)> {
    let mut start = 0;
    let all = memchr::memchr_iter(b'\n', text)
        .chain([text.len()])
        .map(move |end| std::mem::replace(&mut start, end + 1)..end);
    (0..)
        .zip(all)
        .filter(|(_, line)| !matches!(text[line.clone()].trim_ascii_start(), [] | [0x1A] | [b'`', b'`', b'`', ..]))
}

impl RowFormat for JsonLines {
    fn name(&self) -> &Path {
        &self.input.name
    }

    fn sample(&self) -> Result<(Chunk, bool)> {
        let (bytes, is_everything) = std::mem::take(&mut *self.sample.lock());
        Ok((Chunk { bytes, start: 0, before: 0 }, is_everything))
    }

    fn chunks(&self, segment: Option<Segment>, step: usize) -> Result<Chunks> {
        let ((mut reader, start), mut skip) = match segment {
            Some(segment) => (self.segment(segment)?, 0),
            None => ((self.input.reader()?, 0), self.offset),
        };
        let input = self.input.clone();
        let mut rest = Vec::new();
        let mut before = 0;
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
                    let line = input.lines_before(start)? + before + 1;
                    return Err(ErrorKind::BadLine { path: input.name.clone(), line, problem }.into());
                }
            }
            let after = before + newlines(&bytes);
            Ok(Some(Chunk { bytes, start, before: std::mem::replace(&mut before, after) })
                .filter(|chunk| !chunk.bytes.is_empty()))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    fn prepare(&self, chunk: &mut Chunk) {
        respell_not_finite(&mut chunk.bytes);
    }

    fn parse<'a>(&self, chunk: &'a Chunk, wanted: &dyn Fn(&str) -> bool) -> Result<Parsed<'a>> {
        let bad_line = |index: u64, problem: &str| {
            let line = self.input.lines_before(chunk.start).map(|before| before + chunk.before + index + 1);
            line.map_or_else(
                |error| error,
                |line| ErrorKind::BadLine { path: self.name().into(), line, problem: problem.into() }.into(),
            )
        };
        let text = simdutf8::compat::from_utf8(&chunk.bytes).map_err(|error| {
            bad_line(newlines(&chunk.bytes[..error.valid_up_to()]), "it is not UTF-8; name the file's encoding")
        })?;
        let mut parsed = Parsed::default();
        let mut template = Template::default();
        // The place among the parsed fields of each name so far, and of each of the template's values, if it is wanted.
        let mut by_name = HashMap::default();
        let mut places = Vec::new();
        let most_rows = newlines(&chunk.bytes) as usize + 1;
        for (index, line) in lines(&chunk.bytes) {
            let mut add_row = || {
                if template.fit(&text[line.clone()]).is_none() {
                    places.clear();
                    for name in template.learn(&text[line.clone()])? {
                        places.push(*by_name.entry(name).or_insert_with_key(|name| {
                            // The first row's fields are likely in every row, unless it has more than the others can.
                            let expected =
                                if index == 0 && 2 * line.len() * most_rows <= 3 * text.len() { most_rows } else { 0 };
                            parsed.fields.extend(wanted(name).then(|| FieldCells::new(name.to_string(), expected)));
                            wanted(name).then(|| parsed.fields.len() - 1)
                        }));
                    }
                }
                for (value, at) in template.values.iter().zip(&places).filter_map(|(value, at)| Some((value, (*at)?))) {
                    if !parsed.fields[at].push(parsed.rows, cell(value, 0)?) {
                        return Err(repeated(&parsed.fields[at].name));
                    }
                }
                Ok(())
            };
            // The parser counts from the start of what it was given, which is not the file.
            add_row()
                .map_err(|error| bad_line(index, error.to_string().split(" at line ").next().unwrap_or_default()))?;
            parsed.rows += 1;
        }
        Ok(parsed)
    }

    fn line_of(&self, chunk: &Chunk, row: usize) -> Result<u64> {
        let index = lines(&chunk.bytes).nth(row).map_or(0, |(index, _)| index);
        Ok(self.input.lines_before(chunk.start)? + chunk.before + index + 1)
    }

    fn is_restartable(&self) -> bool {
        !self.input.is_pipe()
    }
}
