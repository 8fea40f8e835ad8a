//! Edits to a sound btx or ctx, each an offset, a width and a byte to fill it with.
//! The first byte picks the options.
//!
//! Plain damage gives the right rows or an error. With its checksums forged it gets past them to the parsers, and
//! may give any rows, but no panic.

#![no_main]

use std::sync::LazyLock;

use cursorx::prelude::*;
use cursorx::{DataFile, Result};
use cursorx_fuzz::{Scratch, job, sample};
use twox_hash::XxHash3_64;

/// Edits start after the marks by which a file is taken for ours. Without those, Arrow's own readers get it.
const VERSION_AT: usize = 32;
const HEAD_CHECKSUM_AT: usize = 36;
const HEAD_BODY: std::ops::Range<usize> = 40..72;

/// The whole file, what a filter on its bounds leaves, and a segment.
const READINGS: [fn(DataFile) -> Result<Table>; 3] = [
    |file| file.import(),
    |file| file.cursor()?.select("k > 2 && s > \"1\"")?.collect(),
    |file| file.segment(1, 2).import(),
];

static SOUND: LazyLock<[Sound; 2]> = LazyLock::new(|| ["in.btx", "in.ctx"].map(|name| Sound::new(name).unwrap()));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((options, edits)) = input.split_first() else { return };
    let (sound, is_forged) = (&SOUND[usize::from(options & 1)], options & 2 != 0);
    let mut bytes = sound.bytes.clone();
    for &[low, high, width, byte] in edits.as_chunks().0 {
        let at = VERSION_AT + usize::from(u16::from_le_bytes([low, high])) % (bytes.len() - VERSION_AT);
        bytes[at..].iter_mut().take(1 << (width % 4)).for_each(|old| *old = byte);
    }
    if is_forged {
        sound.forge(&mut bytes);
    }
    let (scratch, reading) = (Scratch::new(sound.name, &bytes), usize::from(options >> 2) % READINGS.len());
    if let Ok(found) = READINGS[reading](job().build().unwrap().file(&scratch)) {
        assert!(is_forged || found.batches() == sound.tables[reading].batches(), "{found}");
    }
});

struct Sound {
    name: &'static str,
    bytes: Vec<u8>,
    /// What each of the readings gives.
    tables: Vec<Table>,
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
        assert!(!extents.is_empty());
        let tables = READINGS.iter().map(|read| read(job().build()?.file(&scratch))).collect::<Result<_>>()?;
        Ok(Self { name, bytes, tables, extents })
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
