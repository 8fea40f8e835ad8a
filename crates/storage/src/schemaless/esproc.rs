//! The btx that esProc writes: a header, the fields' names, and [tagged](super::tagged) values to the end of the file.

use std::ops::Range;
use std::path::Path;

use bytes::Buf;
use cursorx_core::internal::InputFile;
use cursorx_core::{Error, Result};

use super::format::{Chunk, Chunks, FieldCells, Parsed, RowFormat};
use super::tagged::{Fault, Tagged};
use crate::file::Segment;
use crate::text::max_row_bytes;

const MAGIC_LEN: usize = 5;
const PLAIN: u8 = 0x50;
const SEGMENTED: u8 = 0x10;
const GROUPED: u8 = 0x70;

/// Types are guessed from so many bytes, which also hold any usual header.
const SAMPLE_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(crate) struct EsprocFile {
    file: InputFile,
    names: Vec<String>,
    /// Where each block starts, and where the file ends. A plain file is one block.
    bounds: Vec<u64>,
    /// Zero if the writer did not know.
    stated_rows: u64,
}

impl EsprocFile {
    pub fn open(file: InputFile) -> Result<Self> {
        let (names, mut bounds, stated_rows) =
            parse_at(&file, 0..file.size(), SAMPLE_BYTES, |bytes, _| header(bytes))?.1;
        if !bounds.is_sorted() || bounds.last().is_some_and(|&end| end > file.size()) {
            return Err(Error::bad_file(file.path(), "it is cut short, or its table of blocks is damaged"));
        } else if let Some(name) =
            names.iter().enumerate().find_map(|(at, name)| names[..at].contains(name).then_some(name))
        {
            return Err(Error::bad_file(file.path(), format!("it has two fields called {name}")));
        }
        // Rows may follow the recorded end, since esProc writes its header last.
        bounds.truncate((bounds.len() - 1).max(1));
        bounds.push(file.size());
        Ok(Self { file, names, bounds, stated_rows })
    }

    /// The bytes of a segment, as esProc divides the blocks: the last segments take those that are left over.
    fn bytes_of(&self, Segment { index, count }: Segment) -> Range<u64> {
        let blocks = self.bounds.len() as u64 - 1;
        let first_block = |segment: u64| match blocks / count {
            0 => segment.min(blocks),
            each => segment * each + segment.saturating_sub(count - blocks % count),
        };
        self.bounds[first_block(index) as usize]..self.bounds[first_block(index + 1) as usize]
    }

    /// About `step` bytes of whole rows from the start of `bytes`, and how many rows those are.
    fn cut(&self, bytes: Range<u64>, step: usize) -> Result<(Vec<u8>, u64)> {
        let (mut window, (len, rows)) = parse_at(&self.file, bytes, step, |window, is_all| {
            let (mut rest, mut len, mut rows) = (Tagged(window), 0, 0);
            while len < window.len() {
                match self.names.iter().try_for_each(|_| rest.skip()) {
                    Ok(()) => (len, rows) = (window.len() - rest.0.len(), rows + 1),
                    Err(Fault::CutShort) if rows > 0 && !is_all => break,
                    Err(fault) => return Err(fault),
                }
            }
            Ok((len, rows))
        })?;
        window.truncate(len);
        Ok((window, rows))
    }
}

/// The names, the start of the rows and the end of each block, and the stated number of rows.
fn header(bytes: &[u8]) -> Result<(Vec<String>, Vec<u64>, u64), Fault> {
    let mut rest = bytes.get(MAGIC_LEN..).ok_or(Fault::CutShort)?;
    let (kind, version, rows) = (rest.try_get_u8()?, rest.try_get_u32()?, rest.try_get_u64()?);
    let mut ends = Vec::new();
    if ![PLAIN, SEGMENTED, GROUPED].contains(&kind) {
        return Err(Fault::Malformed(format!("its kind of esProc btx, {kind:#04x}, is unknown")));
    } else if kind != PLAIN {
        if kind == SEGMENTED || version > 0 {
            // How many rows or groups a block holds.
            rest.try_get_u128()?;
        }
        let (last, slots) = (rest.try_get_u32()?, rest.try_get_u32()?);
        ends = (0..slots).map(|_| rest.try_get_u64()).collect::<Result<_, _>>()?;
        ends.truncate(last as usize + 1);
    }
    let mut rest = Tagged(rest);
    let names: Vec<_> = rest.names()?.into_iter().map(Into::into).collect();
    if names.is_empty() {
        return Err(Fault::Malformed("it has no fields".into()));
    }
    ends.retain(|&end| end > 0);
    ends.insert(0, (bytes.len() - rest.0.len()) as u64);
    Ok((names, ends, rows))
}

/// Gives `parse` the first `step` of `bytes`, and whether those are all; then more, while it finds them cut short.
fn parse_at<T>(
    file: &InputFile,
    bytes: Range<u64>,
    mut step: usize,
    parse: impl Fn(&[u8], bool) -> Result<T, Fault>,
) -> Result<(Vec<u8>, T)> {
    loop {
        let mut window = vec![0; (bytes.end - bytes.start).min(step as u64) as usize];
        let is_all = window.len() as u64 == bytes.end - bytes.start;
        file.read_at(&mut window, bytes.start)?;
        match parse(&window, is_all) {
            Ok(parsed) => return Ok((window, parsed)),
            Err(Fault::CutShort) if !is_all && step > max_row_bytes(file.context()) => {
                return Err(Error::bad_file(
                    file.path(),
                    "it is damaged, or a row is longer than an eighth of the memory budget",
                ));
            }
            Err(Fault::CutShort) if !is_all => step *= 2,
            Err(fault) => return Err(unreadable(file, fault)),
        }
    }
}

fn unreadable(file: &InputFile, fault: Fault) -> Error {
    match fault {
        Fault::CutShort => Error::bad_file(file.path(), "it is cut short"),
        Fault::Malformed(problem) => Error::bad_file(file.path(), problem),
    }
}

impl RowFormat for EsprocFile {
    fn name(&self) -> &Path {
        self.file.path()
    }

    fn sample(&self) -> Result<(Chunk, bool)> {
        let (bytes, _) = self.cut(self.bounds[0]..self.file.size(), SAMPLE_BYTES)?;
        let is_everything = self.bounds[0] + bytes.len() as u64 == self.file.size();
        Ok((Chunk { bytes, start: 0, before: 0 }, is_everything))
    }

    fn chunks(&self, segment: Option<Segment>, step: usize) -> Result<Chunks> {
        let all = self.bounds[0]..self.file.size();
        let (this, mut left, mut rows) =
            (self.clone(), segment.map_or(all.clone(), |segment| self.bytes_of(segment)), 0);
        let least_rows = if left == all { self.stated_rows } else { 0 };
        self.file.context().count_expected(left.end - left.start);
        let mut next = move || -> Result<Option<Chunk>> {
            if left.is_empty() {
                return if rows < least_rows { Err(unreadable(&this.file, Fault::CutShort)) } else { Ok(None) };
            }
            let (bytes, count) = this.cut(left.clone(), step)?;
            (left.start, rows) = (left.start + bytes.len() as u64, rows + count);
            Ok(Some(Chunk { bytes, start: 0, before: rows - count }))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    fn parse<'a>(&self, chunk: &'a Chunk, wanted: &dyn Fn(&str) -> bool) -> Result<Parsed<'a>> {
        let mut columns: Vec<_> =
            self.names.iter().map(|name| wanted(name).then(|| FieldCells::new(name.clone(), 0))).collect();
        let mut rest = Tagged(&chunk.bytes);
        let mut rows = 0;
        while !rest.0.is_empty() {
            let read = columns.iter_mut().try_for_each(|column| match column {
                Some(cells) => rest.value().map(|cell| _ = cells.push(rows, cell)),
                None => rest.skip(),
            });
            read.map_err(|fault| unreadable(&self.file, fault))?;
            rows += 1;
        }
        Ok(Parsed { rows, fields: columns.into_iter().flatten().collect() })
    }

    fn line_of(&self, chunk: &Chunk, row: usize) -> Result<u64> {
        Ok(chunk.before + row as u64 + 1)
    }
}
