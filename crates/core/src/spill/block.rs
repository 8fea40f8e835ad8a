//! Some rows as keys and payloads, and the one spill format.
//!
//! On disk a block is a header of six little-endian `u32`s (rows, for keys and for payloads the width or `VARYING`
//! and the bytes, and the length of the keys' shared prefix). Then come, for each of the two, its offsets, if they
//! vary, and its bytes, padded; and last that prefix. Only the process that wrote a block reads it.

use arrow::buffer::{Buffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::ToByteSlice;

use crate::context::spill_file::SpillFile;
use crate::encoding::{PADDING, Rows};
use crate::error::Result;

const VARYING: u32 = u32::MAX;
const HEADER_BYTES: usize = 6 * 4;

/// Sorted paths and URLs share most of their bytes. A shorter prefix saves less than taking it off costs.
const LEAST_PREFIX: usize = 16;

/// Rows with their encoded keys.
#[derive(Clone)]
pub struct Block<P = Rows> {
    /// A key for each row.
    pub keys: Rows,
    /// The rest of the rows.
    pub payload: P,
    /// The memory that both take.
    pub bytes: usize,
}

impl Block {
    /// A block of as many payloads as keys.
    pub fn of(keys: Rows, payload: Rows) -> Self {
        Self { bytes: keys.memory() + payload.memory(), keys, payload }
    }

    /// A block whose keys are all empty.
    pub fn unkeyed(payload: Rows) -> Self {
        Self::of(Rows::fixed(vec![0u8; PADDING].into(), 0, payload.len()), payload)
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let (rows, (prefix, keys)) = (self.keys.len(), without_prefix(&self.keys));
        let describe = |part: &Rows| [part.width().map_or(VARYING, |width| width as u32), part.offset(rows) as u32];
        let header = [&[rows as u32][..], &describe(&keys), &describe(&self.payload), &[prefix.len() as u32]];
        out.reserve(self.bytes + 4 * PADDING);
        out.extend(header.into_iter().flatten().flat_map(|word| word.to_le_bytes()));
        for part in [&keys, &self.payload] {
            out.extend_from_slice(part.offsets().map_or(&[], |offsets| offsets.to_byte_slice()));
            let bytes = part.offset(rows);
            out.extend_from_slice(&part.buffer()[..bytes]);
            out.resize(out.len() + padded(bytes) - bytes, 0);
        }
        out.extend_from_slice(prefix);
    }

    /// Reads the block at `position`, and moves that past it.
    pub(super) fn read(file: &SpillFile, position: &mut u64) -> Result<Self> {
        let mut header = [[0; 4]; HEADER_BYTES / 4];
        file.read_at(header.as_flattened_mut(), *position)?;
        let [rows, key_width, key_bytes, payload_width, payload_bytes, prefix_len] = header.map(u32::from_le_bytes);
        let offsets_len = |width| if width == VARYING { 4 * (rows as usize + 1) } else { 0 };
        let keys_len = offsets_len(key_width) + padded(key_bytes as usize);
        let prefix_at = keys_len + offsets_len(payload_width) + padded(payload_bytes as usize);
        let len = prefix_at + prefix_len as usize;
        let mut body = arrow::buffer::MutableBuffer::from(vec![0u32; len.div_ceil(4)]);
        file.read_at(&mut body[..len], *position + HEADER_BYTES as u64)?;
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
        let keys = with_prefix(&body[prefix_at..len], part(0, key_width, key_bytes));
        Ok(Self::of(keys, part(keys_len, payload_width, payload_bytes)))
    }
}

/// What all `keys` start with, if that is worth taking off, and the rest of each.
fn without_prefix(keys: &Rows) -> (&[u8], Rows) {
    if keys.width().is_none() && keys.len() > 1 {
        let (first, last) = (keys.row(0).bytes(), keys.row(keys.len() - 1).bytes());
        let shared = first.iter().zip(last).take_while(|(first, last)| first == last).count();
        // Sorted keys all pass.
        if shared >= LEAST_PREFIX && (1..keys.len()).all(|row| keys.row(row).bytes().starts_with(&first[..shared])) {
            let mut rests = Vec::new();
            keys.map_into(0..keys.len(), &mut rests, |key| key.slice(shared..key.len()));
            return (&first[..shared], Rows::gather(&rests, None));
        }
    }
    (&[], keys.clone())
}

fn with_prefix(prefix: &[u8], rests: Rows) -> Rows {
    if prefix.is_empty() {
        return rests;
    }
    let (mut bytes, list) = (Vec::with_capacity(prefix.len() * rests.len() + rests.buffer().len()), rests.list());
    for rest in &list {
        bytes.extend_from_slice(prefix);
        bytes.extend_from_slice(rest.bytes());
    }
    bytes.extend([0; PADDING]);
    Rows::varying(bytes.into(), OffsetBuffer::from_lengths(list.iter().map(|rest| prefix.len() + rest.len())))
}

fn padded(bytes: usize) -> usize {
    (bytes + PADDING).next_multiple_of(4)
}
