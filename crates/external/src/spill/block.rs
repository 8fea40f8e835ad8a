//! Some rows as keys and payloads, and the one spill format.
//!
//! On disk a block is a header of five little-endian `u32`s (rows, then for keys and for payloads the
//! width or `VARYING` and the bytes), then for each of the two its offsets, if they vary, and its
//! bytes, padded. Only the process that wrote a block reads it.

use arrow::buffer::{Buffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::ToByteSlice;
use cursorx_core::Result;
use cursorx_core::encoding::{PADDING, Rows};
use cursorx_core::engine::Tape;

use crate::align::Keyed;

const VARYING: u32 = u32::MAX;
const HEADER_BYTES: usize = 5 * 4;

pub(crate) type Block = Keyed<Rows>;

impl Block {
    pub fn of(keys: Rows, payload: Rows) -> Self {
        Self { bytes: keys.memory() + payload.memory(), keys, payload }
    }

    /// A block whose keys are all empty.
    pub fn unkeyed(payload: Rows) -> Self {
        Self::of(Rows::fixed(vec![0u8; PADDING].into(), 0, payload.len()), payload)
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let rows = self.keys.len();
        let describe = |part: &Rows| [part.width().map_or(VARYING, |width| width as u32), part.offset(rows) as u32];
        out.extend((rows as u32).to_le_bytes());
        out.extend(
            [describe(&self.keys), describe(&self.payload)].as_flattened().iter().flat_map(|word| word.to_le_bytes()),
        );
        for part in [&self.keys, &self.payload] {
            out.extend_from_slice(part.offsets().map_or(&[], |offsets| offsets.to_byte_slice()));
            let bytes = part.offset(rows);
            out.extend_from_slice(&part.buffer()[..bytes]);
            out.resize(out.len() + padded(bytes) - bytes, 0);
        }
    }

    /// Reads the block at `position`, and moves that past it.
    pub fn read(tape: &Tape, position: &mut u64) -> Result<Self> {
        let mut header = [[0; 4]; HEADER_BYTES / 4];
        tape.read_at(header.as_flattened_mut(), *position)?;
        let [rows, key_width, key_bytes, payload_width, payload_bytes] = header.map(u32::from_le_bytes);
        let offsets_len = |width| if width == VARYING { 4 * (rows as usize + 1) } else { 0 };
        let keys_len = offsets_len(key_width) + padded(key_bytes as usize);
        let len = keys_len + offsets_len(payload_width) + padded(payload_bytes as usize);
        let mut body = arrow::buffer::MutableBuffer::from(vec![0u32; len / 4]);
        tape.read_at(&mut body, *position + HEADER_BYTES as u64)?;
        *position += (HEADER_BYTES + len) as u64;
        let body = Buffer::from(body);
        let part = |at: usize, width: u32, bytes: u32| {
            let values = body.slice_with_length(at + offsets_len(width), padded(bytes as usize));
            match width {
                VARYING => {
                    Rows::varying(values, OffsetBuffer::new(ScalarBuffer::new(body.slice(at), 0, rows as usize + 1)))
                }
                _ => Rows::fixed(values, width as usize, rows as usize),
            }
        };
        Ok(Self::of(part(0, key_width, key_bytes), part(keys_len, payload_width, payload_bytes)))
    }
}

fn padded(bytes: usize) -> usize {
    (bytes + PADDING).next_multiple_of(4)
}
