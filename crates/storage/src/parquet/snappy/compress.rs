//! Snappy compression that knows where a page's values start.
//!
//! The general compressor looks for a match at every byte, and mispredicts a branch or two for each value. Integers and
//! short texts, such as codes, are nearly always best written as one copy and one literal, which is several times as
//! fast. The first page of a column tells whether that is so.

use std::hint::select_unpredictable;

use cursorx_core::{Error, Result};

use super::pair_head;
use crate::parquet::bits::put_varint;

const LENGTH_BYTES: usize = size_of::<u32>();

/// The longest text, with its length, that is written as one copy and one literal.
const SHORT: usize = 32;

/// The numbers of leading bytes, those of the length among them, by which an earlier text may be looked up.
const PREFIXES: [u32; 4] = [7, 8, 9, 11];

const TABLE_BITS: u32 = 14;

/// How the pages of one column are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::parquet) enum Compressor {
    /// By the `snap` crate.
    General,
    /// Not at all.
    Literal,
    /// Each 64-bit value copies its high bytes from the one before.
    Integers,
    /// Each text copies its start from the latest that has the same first so many bytes.
    Texts { prefix: u32 },
}

impl Compressor {
    /// For pages like this one, whose 64-bit values start at `start`.
    pub fn for_integers(page: &[u8], start: usize) -> Result<Self> {
        Self::best_of([Self::Integers], page, start)
    }

    /// For pages like this one, whose texts start at `start`.
    pub fn for_texts(page: &[u8], start: usize) -> Result<Self> {
        Self::best_of(PREFIXES.map(|prefix| Self::Texts { prefix }), page, start)
    }

    /// For pages like this one, which hold anything else.
    pub fn for_bytes(page: &[u8]) -> Result<Self> {
        Self::best_of([], page, 0)
    }

    /// None if compressing gains next to nothing, and else the best of the `quick` ones unless it gives a fifth more
    /// than the general one.
    fn best_of(quick: impl IntoIterator<Item = Self>, page: &[u8], start: usize) -> Result<Self> {
        let general = snap::raw::Encoder::new().compress_vec(page).map_err(Error::external)?.len();
        if general > page.len() - page.len() / 32 {
            return Ok(Self::Literal);
        }
        let lens = quick.into_iter().filter_map(|quick| Some((quick.compress(page, start)?.len(), quick)));
        Ok(lens
            .filter(|&(len, _)| len <= general / 5 * 6)
            .min_by_key(|&(len, _)| len)
            .map_or(Self::General, |best| best.1))
    }

    /// The stream for a `page` whose values start at `start`, unless it is left to the general compressor.
    pub fn compress(self, page: &[u8], start: usize) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        put_varint(&mut out, page.len());
        let done = match self {
            Self::General => return None,
            Self::Literal => 0,
            Self::Integers => integers(page, start, &mut out)?,
            Self::Texts { prefix } => texts(page, start, prefix, &mut out)?,
        };
        put_literal(&mut out, &page[done..]);
        Some(out)
    }
}

fn put_literal(out: &mut Vec<u8>, bytes: &[u8]) {
    const FOUR_BYTE_LENGTH: u8 = 63 << 2;
    match bytes.len() {
        0 => {}
        len @ ..=60 => out.push((len as u8 - 1) << 2),
        len => out.extend([FOUR_BYTE_LENGTH].into_iter().chain((len as u32 - 1).to_le_bytes())),
    }
    out.extend_from_slice(bytes);
}

/// Writes most of `page`, and tells how much, if all its values agree in their four high bytes.
fn integers(page: &[u8], start: usize, out: &mut Vec<u8>) -> Option<usize> {
    let values = page[start..].as_chunks::<8>().0;
    let (first, later) = values.split_first()?;
    let differences =
        later.iter().fold(1, |any, &value| any | (u64::from_le_bytes(value) ^ u64::from_le_bytes(*first)));
    let kept = Some(differences.leading_zeros() as usize / 8).filter(|&kept| kept >= 4)?;
    let (fresh, head) = (8 - kept, pair_head(kept));
    // A pair is the high bytes of one value and the low bytes of the next, so the first copy is within the second.
    let rest = later.get(1..)?;
    put_literal(out, &page[..start + 8 + fresh]);
    let (at, step) = (out.len(), 3 + fresh);
    out.resize(at + step * rest.len() + 8, 0);
    for (row, &value) in rest.iter().enumerate() {
        out[at + row * step..][..8].copy_from_slice(&(head | u64::from_le_bytes(value) << 24).to_le_bytes());
    }
    out.truncate(at + step * rest.len());
    Some(start + 8 * later.len() + fresh)
}

/// Writes most of `page`, and tells how much, if all its texts are short.
fn texts(page: &[u8], start: usize, prefix: u32, out: &mut Vec<u8>) -> Option<usize> {
    const COPY_BYTES: usize = 3;
    const SHORTEST_COPY: usize = 4;
    put_literal(out, &page[..start]);
    let (mut previous, mut read, mut written) = (start, start, out.len());
    // An empty text takes four bytes, and five as a literal.
    out.resize(written + page.len() + page.len() / 4 + 2 * SHORT, 0);
    // The low bits of places, which are all that a distance has.
    let mut latest = [0u16; 1 << TABLE_BITS];
    let word = |at: usize| page[at..].first_chunk().map_or(0, |&bytes| u128::from_le_bytes(bytes));
    while read + 2 * SHORT <= page.len() {
        let own = word(read);
        let len = Some(LENGTH_BYTES + own as u32 as usize).filter(|&len| len <= SHORT)?;
        let key = own << (128 - 8 * prefix);
        let slot = ((key >> 64) as u64 ^ key as u64 >> 8).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - TABLE_BITS);
        let earlier =
            read - usize::from((read as u16).wrapping_sub(std::mem::replace(&mut latest[slot as usize], read as u16)));
        // A start that is new still has much in common with the text before.
        let [(distance, shared), near] =
            [earlier, previous].map(|at| (read - at, ((own ^ word(at)).trailing_zeros() as usize / 8).min(len)));
        let (distance, shared) = select_unpredictable(shared > near.1, (distance, shared), near);
        let is_copy = (shared >= SHORTEST_COPY) & (distance > 0);
        let copied = shared * usize::from(is_copy);

        let room = &mut out[written..written + COPY_BYTES + 1 + SHORT];
        let is_near = (distance < 1 << 11) & (shared < SHORTEST_COPY + 8);
        let near_copy = distance >> 8 << 5 | shared.wrapping_sub(SHORTEST_COPY) << 2 & 0x1c | 1;
        let tag = select_unpredictable(is_near, near_copy, shared.wrapping_sub(1) << 2 | 2);
        let copy = (tag & 0xff | distance << 8) as u32;
        room[..4].copy_from_slice(&copy.to_le_bytes());
        let (at, rest) = ((COPY_BYTES - usize::from(is_near)) * usize::from(is_copy), len - copied);
        room[at] = (rest.wrapping_sub(1) << 2) as u8;
        room[at + 1..][..SHORT].copy_from_slice(&page[read + copied..][..SHORT]);
        written += at + rest + usize::from(rest > 0);
        previous = read;
        read += len;
    }
    out.truncate(written);
    Some(read)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_snap_crate_reads_what_each_compressor_writes() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut written = 0;
        for round in 0..300 {
            let (start, count) = (random.usize(..70), random.usize(..[4, 50, 9000][round % 3]));
            let levels: Vec<u8> = (0..start).map(|_| random.u8(..)).collect();
            let (mut integers, mut texts) = (levels.clone(), levels);
            let (high, bits, longest) = (random.u64(..), random.u32(..40), random.usize(..32));
            for _ in 0..count {
                let number = random.u64(..) & !(u64::MAX << bits);
                integers.extend((high ^ number).to_le_bytes());
                let text = format!("id{number:030}").split_off(32 - random.usize(..=longest));
                texts.extend((text.len() as u32).to_le_bytes().iter().chain(text.as_bytes()));
            }
            let by_prefix = PREFIXES.map(|prefix| (Compressor::Texts { prefix }, &texts));
            for (compressor, page) in
                by_prefix.into_iter().chain([(Compressor::Integers, &integers), (Compressor::Literal, &texts)])
            {
                let Some(stream) = compressor.compress(page, start) else { continue };
                written += 1;
                assert_eq!(&snap::raw::Decoder::new().decompress_vec(&stream).unwrap(), page, "{compressor:?}");
            }
        }
        assert!(written > 1500);
    }

    #[test]
    fn a_quick_compressor_is_chosen_only_where_it_does_about_as_well() {
        let mut random = fastrand::Rng::with_seed(1);
        let integers = |value: &mut dyn FnMut(u64) -> u64| (0..5000).flat_map(|row| value(row).to_le_bytes()).collect();
        let (scattered, runs): (Vec<_>, Vec<_>) =
            (integers(&mut |_| random.u64(..10_000_000)), integers(&mut |row| row / 50));
        assert_eq!(Compressor::for_integers(&scattered, 0).unwrap(), Compressor::Integers);
        assert_eq!(Compressor::for_integers(&runs, 0).unwrap(), Compressor::General);

        let mut texts = |text: fn(u32) -> String| -> Vec<u8> {
            let texts = (0..5000).map(|_| text(random.u32(..10_000_000)));
            texts.flat_map(|text| [&(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat()).collect()
        };
        assert_ne!(Compressor::for_texts(&texts(|number| format!("id{number}")), 0).unwrap(), Compressor::General);
        let same_ending = texts(|number| format!("{number}@mail.example.com"));
        assert_eq!(Compressor::for_texts(&same_ending, 0).unwrap(), Compressor::General);
    }
}
