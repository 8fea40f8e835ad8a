//! Edits to a sound btx or ctx, each an offset and a byte. The first byte picks the format, and whether to forge.
//!
//! Plain damage gives the right rows or an error. With its checksums forged it gets past them to the parsers, and
//! may give any rows, but no panic.

#![no_main]

use std::sync::LazyLock;

use cursorx::Result;
use cursorx::prelude::*;
use cursorx_fuzz::{Scratch, contents, job, sample};
use twox_hash::XxHash3_64;

/// Edits start after the marks by which a file is taken for ours. Without those, Arrow's own readers get it.
const VERSION_AT: usize = 32;
const HEAD_CHECKSUM_AT: usize = 36;
const HEAD_BODY: std::ops::Range<usize> = 40..72;

static SOUND: LazyLock<[Sound; 2]> = LazyLock::new(|| ["in.btx", "in.ctx"].map(|name| Sound::new(name).unwrap()));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((options, edits)) = input.split_first() else { return };
    let (sound, is_forged) = (&SOUND[usize::from(options & 1)], options & 2 != 0);
    let mut bytes = sound.bytes.clone();
    for &[low, high, byte] in edits.as_chunks().0 {
        bytes[VERSION_AT + usize::from(u16::from_le_bytes([low, high])) % (sound.bytes.len() - VERSION_AT)] = byte;
    }
    if is_forged {
        sound.forge(&mut bytes);
    }
    for (found, right) in readings(&Scratch::new(sound.name, &bytes)).into_iter().zip(&sound.readings) {
        assert!(is_forged || found.is_none() || found == *right, "{found:?}");
    }
});

/// The whole file, what a filter on its bounds leaves, and a segment; `None` for an error.
fn readings(scratch: &Scratch) -> [Option<String>; 3] {
    let file = job().build().unwrap().file(scratch);
    let filtered = file.cursor().and_then(|rows| rows.select("k > 2 && s > \"1\"")?.collect());
    [file.import(), filtered, file.segment(1, 2).import()].map(|table| table.ok().as_ref().map(contents))
}

struct Sound {
    name: &'static str,
    bytes: Vec<u8>,
    readings: [Option<String>; 3],
    /// Where its extents are recorded, each after those that it covers.
    extents: Vec<usize>,
}

impl Sound {
    fn new(name: &'static str) -> Result<Self> {
        let scratch = Scratch::new(name, b"");
        // Repeated text gets a dictionary.
        let rows = conjx(std::iter::repeat_n(sample()?, 8).map(|table| table.cursor()))?.sortx(["k"])?;
        rows.export(Destination::new(&scratch).ordered_by(["k"])?)?;
        let bytes = std::fs::read(&scratch).unwrap();
        let is_extent = |&at: &usize| checksum_due(&bytes, at).is_some_and(|due| word(&bytes, at + 16) == Some(due));
        let extents: Vec<_> = (HEAD_BODY.end..bytes.len()).chain(HEAD_BODY).filter(is_extent).collect();
        let readings = readings(&scratch);
        assert!(readings.iter().all(Option::is_some) && !extents.is_empty());
        Ok(Self { name, bytes, readings, extents })
    }

    fn forge(&self, bytes: &mut [u8]) {
        for &at in &self.extents {
            if let Some(due) = checksum_due(bytes, at) {
                bytes[at + 16..at + 24].copy_from_slice(&due.to_le_bytes());
            }
        }
        let due = XxHash3_64::oneshot(&bytes[HEAD_BODY]) as u32;
        bytes[HEAD_CHECKSUM_AT..HEAD_BODY.start].copy_from_slice(&due.to_le_bytes());
    }
}

/// An extent is three words: an offset, a length, and the checksum of those bytes.
fn checksum_due(bytes: &[u8], extent: usize) -> Option<u64> {
    let (offset, len) = (word(bytes, extent)? as usize, word(bytes, extent + 8)? as usize);
    Some(XxHash3_64::oneshot(bytes.get(offset..)?.get(..len)?))
}

fn word(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}
