//! Thrift's compact protocol, as far as it takes to read page headers and to cut a footer into its parts.

use cursorx_core::internal::{InputFile, Purpose, Reservation};

use super::bits::{put_varint, take_varint};
use super::fault::{Decoded, Fault};

/// The types of fields and of list members.
pub(super) mod kind {
    pub const TRUE: u8 = 1;
    pub const FALSE: u8 = 2;
    pub const BYTE: u8 = 3;
    pub const I16: u8 = 4;
    pub const I32: u8 = 5;
    pub const I64: u8 = 6;
    pub const DOUBLE: u8 = 7;
    pub const BINARY: u8 = 8;
    pub const LIST: u8 = 9;
    pub const SET: u8 = 10;
    pub const MAP: u8 = 11;
    pub const STRUCT: u8 = 12;
    pub const UUID: u8 = 13;
}

/// The byte that ends a struct.
pub(super) const STOP: u8 = 0;

/// Parquet's own structs nest five deep.
const MAX_DEPTH: usize = 32;

const MALFORMED: Fault = Fault::Damaged("its metadata is malformed");

/// The head of a struct's field. The default stands before the first.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Field {
    pub id: i16,
    pub kind: u8,
}

/// The bytes that are left to parse.
pub(super) struct Thrift<'a>(pub &'a [u8]);

impl<'a> Thrift<'a> {
    /// The field after `previous`, or `None` at the end of the struct.
    #[inline]
    pub fn field(&mut self, previous: Field) -> Decoded<Option<Field>> {
        let head = self.take(1)?[0];
        let id = match head >> 4 {
            _ if head == STOP => return Ok(None),
            0 => self.integer()? as i16,
            step => previous.id.wrapping_add(step.into()),
        };
        Ok(Some(Field { id, kind: head & 15 }))
    }

    /// Visits each field of a struct. `visit` must read or [skip](Self::skip) its value.
    pub fn fields(&mut self, mut visit: impl FnMut(&mut Self, Field) -> Decoded<()>) -> Decoded<()> {
        let mut previous = Field::default();
        while let Some(field) = self.field(previous)? {
            visit(self, field)?;
            previous = field;
        }
        Ok(())
    }

    pub fn integer(&mut self) -> Decoded<i64> {
        let zigzag = self.varint()?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// An integer that must fit a `T`, such as a size that may not be negative.
    pub fn size<T: TryFrom<i64>>(&mut self) -> Decoded<T> {
        self.integer()?.try_into().map_err(|_| MALFORMED)
    }

    /// The head of a list: how many members it has, and of what kind.
    pub fn list(&mut self) -> Decoded<(u64, u8)> {
        let head = self.take(1)?[0];
        Ok((if head >> 4 == 15 { self.varint()? } else { u64::from(head >> 4) }, head & 15))
    }

    /// Passes over a field's value, and gives its bytes.
    pub fn skip(&mut self, kind: u8) -> Decoded<&'a [u8]> {
        let start = self.0;
        self.pass(kind, 0)?;
        Ok(&start[..start.len() - self.0.len()])
    }

    #[inline(always)]
    fn pass(&mut self, kind: u8, depth: usize) -> Decoded<()> {
        let len = match kind {
            kind::TRUE | kind::FALSE => 0,
            kind::I16 | kind::I32 | kind::I64 => self.varint().map(|_| 0)?,
            kind::BYTE => 1,
            kind::DOUBLE => 8,
            kind::UUID => 16,
            kind::BINARY => self.varint()? as usize,
            _ => return self.pass_container(kind, depth + 1),
        };
        self.take(len).map(drop)
    }

    fn pass_container(&mut self, kind: u8, depth: usize) -> Decoded<()> {
        // A field's head holds its boolean, but a member takes a byte.
        let member = |kind| if matches!(kind, kind::TRUE | kind::FALSE) { kind::BYTE } else { kind };
        match kind {
            _ if depth > MAX_DEPTH => Err(MALFORMED),
            kind::STRUCT => self.fields(|thrift, field| thrift.pass(field.kind, depth)),
            kind::LIST | kind::SET => {
                let (len, kind) = self.list()?;
                (0..len).try_for_each(|_| self.pass(member(kind), depth))
            }
            kind::MAP => {
                let len = self.varint()?;
                let kinds = if len > 0 { self.take(1)?[0] } else { 0 };
                let entry = [member(kinds >> 4), member(kinds & 15)];
                (0..len).flat_map(|_| entry).try_for_each(|kind| self.pass(kind, depth))
            }
            _ => Err(MALFORMED),
        }
    }

    #[inline(always)]
    fn varint(&mut self) -> Decoded<u64> {
        take_varint(&mut self.0).ok_or_else(|| if self.0.is_empty() { Fault::CutShort } else { MALFORMED })
    }

    #[inline(always)]
    fn take(&mut self, len: usize) -> Decoded<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(|| Fault::CutShort)
    }
}

/// Writes the head of a field in its long form, which does not depend on the field before.
pub(super) fn put_field(out: &mut Vec<u8>, Field { id, kind }: Field) {
    out.push(kind);
    put_varint(out, usize::from((id << 1 ^ id >> 15) as u16));
}

/// Writes the head of a list of structs.
pub(super) fn put_list(out: &mut Vec<u8>, len: usize) {
    out.push(0xf0 | kind::STRUCT);
    put_varint(out, len);
}

/// A part of a file that is parsed a value at a time, through a window that grows to hold the longest.
pub(super) struct Parser {
    file: InputFile,
    /// Where in the file the next value starts.
    position: u64,
    end: u64,
    window: Vec<u8>,
    window_start: u64,
    least_read: usize,
    reservation: Reservation,
}

impl Parser {
    pub fn new(file: &InputFile, bytes: std::ops::Range<u64>, least_read: usize) -> Self {
        Self {
            file: file.clone(),
            position: bytes.start,
            end: bytes.end,
            window: Vec::new(),
            window_start: bytes.start,
            least_read,
            reservation: file.context().reservation(),
        }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Passes over `len` bytes without reading them.
    pub fn skip(&mut self, len: usize) -> Decoded<()> {
        self.position += len as u64;
        if self.position > self.end { Err(Fault::CutShort) } else { Ok(()) }
    }

    /// Parses the next value. `parse` starts over whenever the window proves too short.
    pub fn next<T>(&mut self, mut parse: impl FnMut(&mut Thrift<'_>) -> Decoded<T>) -> Decoded<T> {
        loop {
            let held = self.window.get((self.position - self.window_start) as usize..).unwrap_or_default();
            let left = self.end.saturating_sub(self.position);
            let mut thrift = Thrift(held);
            match parse(&mut thrift) {
                Err(Fault::CutShort) if (held.len() as u64) < left => {}
                parsed => {
                    self.position += (held.len() - thrift.0.len()) as u64;
                    return parsed;
                }
            }
            let len = left.min((2 * held.len()).max(self.least_read) as u64) as usize;
            if len > self.window.capacity() {
                self.reservation.resize(len, Purpose::needed("the metadata of a Parquet file"))?;
                self.window = vec![0; len];
            }
            self.window.resize(len, 0);
            self.window_start = self.position;
            self.file.read_at(&mut self.window, self.position)?;
        }
    }
}
