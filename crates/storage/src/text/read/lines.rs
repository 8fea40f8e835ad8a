//! Readers that put one row on each line: for text whose lines end in a carriage return, and for JSON documents.

use std::io::{self, Read};

use crate::codec::Reader;

/// What stands between a text and lines that end in a newline.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LineBreaks {
    Newlines,
    Returns,
    /// Objects in an array, or spread over several lines each.
    JsonDocument,
}

impl LineBreaks {
    /// Those of a text that has this `start`.
    pub fn of(start: &[u8], is_json: bool) -> Self {
        let mut is_quoted = false;
        let first_break = start.iter().position(|&byte| {
            is_quoted ^= byte == b'"' && !is_json;
            !is_quoted && matches!(byte, b'\r' | b'\n')
        });
        let first_line =
            start.trim_ascii_start().split(|byte| matches!(byte, b'\r' | b'\n')).next().unwrap_or_default();
        match (first_line.trim_ascii(), first_break.map(|at| &start[at..])) {
            ([b'[', ..] | [b'{'] | [b'{', .., b','], _) if is_json => Self::JsonDocument,
            // A last return may be half of a pair, and so may one that a program has doubled.
            (_, Some([b'\r', next, ..])) if *next != b'\n' => Self::Returns,
            _ => Self::Newlines,
        }
    }

    pub fn mend(self, text: Reader) -> Reader {
        match self {
            Self::Newlines => text,
            Self::Returns => Box::new(Returns { text, is_after_return: false }),
            Self::JsonDocument => Box::new(JsonDocument { text, ..JsonDocument::new() }),
        }
    }
}

/// Turns each return into a newline, along with any newline that follows it.
struct Returns {
    text: Reader,
    is_after_return: bool,
}

impl Read for Returns {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.text.read(buffer)?;
            let mut kept = 0;
            for at in 0..read {
                let byte = buffer[at];
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += usize::from(!(self.is_after_return && byte == b'\n'));
                self.is_after_return = byte == b'\r';
            }
            if kept > 0 || read == 0 {
                return Ok(kept);
            }
        }
    }
}

/// Turns the objects of a document into JSON Lines, so that the nth line is the nth object.
///
/// Only brackets and strings are followed here, and whatever lies between them is left for the parser to refuse. The
/// comma or line break after an object becomes a newline, and other line breaks and the array's brackets become spaces.
struct JsonDocument {
    text: Reader,
    is_in_array: bool,
    /// How many brackets of the current object are open.
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    has_ended_object: bool,
}

impl JsonDocument {
    fn new() -> Self {
        let text = Box::new(io::empty());
        Self { text, is_in_array: false, depth: 0, is_in_string: false, is_escaped: false, has_ended_object: false }
    }

    fn translate(&mut self, byte: u8) -> u8 {
        if self.is_in_string {
            self.is_in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
            return byte;
        }
        match byte {
            b'"' => self.is_in_string = true,
            b'[' | b']' if self.depth == 0 && self.is_in_array == (byte == b']') => {
                self.is_in_array = byte == b'[';
                return b' ';
            }
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => {
                self.has_ended_object = self.depth == 1;
                self.depth = self.depth.saturating_sub(1);
            }
            b',' | b'\n' if self.depth == 0 && std::mem::take(&mut self.has_ended_object) => return b'\n',
            b',' if self.depth == 0 => return b' ',
            b'\n' => return b' ',
            _ => {}
        }
        byte
    }
}

impl Read for JsonDocument {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.text.read(buffer)?;
        if read == 0 && !buffer.is_empty() && self.is_in_array {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "its JSON array is never closed"));
        }
        buffer[..read].iter_mut().for_each(|byte| *byte = self.translate(*byte));
        Ok(read)
    }
}
