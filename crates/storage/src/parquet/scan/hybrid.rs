//! Reading Parquet's hybrid of repeated and bit-packed runs, in which dictionary keys and levels are written.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x32, u32x8};

use super::buffers::Padded;
use super::gather::pick;
use super::selection::Selection;
use crate::parquet::bits::take_varint;
use crate::parquet::fault::{Decoded, Fault};

/// Values are packed eight at a time, so a group fills as many bytes as a value has bits.
const GROUP: usize = 8;

/// The widest value that lies within four bytes, wherever in a byte it starts.
const WIDEST_IN_LANE: usize = 25;

/// With fewer than one in so many values wanted, finding each one beats unpacking them all.
const SPARSE: usize = 8;

/// A position in the runs, which only moves forward. Each call is given the same bytes.
pub(super) struct Runs {
    width: usize,
    /// Where the next run's head is.
    next: usize,
    /// The values of the current run are `first..end`.
    first: usize,
    end: usize,
    run: Run,
}

#[derive(Clone, Copy)]
pub(super) enum Run {
    Repeated(u32),
    /// Where the packed bytes start.
    Packed(usize),
}

impl Runs {
    /// For values of `width` bits.
    pub fn new(width: u8) -> Decoded<Self> {
        if u32::from(width) > u32::BITS {
            return Err(Fault::Damaged("dictionary keys are too wide"));
        }
        Ok(Self { width: width.into(), next: 0, first: 0, end: 0, run: Run::Repeated(0) })
    }

    /// Moves to the next run, and gives it with its length.
    #[inline(always)]
    pub fn next_run(&mut self, data: Padded<'_>) -> Decoded<(Run, usize)> {
        let mut rest = &data.bytes()[self.next..];
        let Some(head) = take_varint(&mut rest) else { return Err(Fault::CutShort) };
        let start = data.len() - rest.len();
        let mut len = (head >> 1).min(u32::MAX.into()) as usize;
        if head & 1 == 1 {
            self.run = Run::Packed(start);
            self.next = start + len * self.width;
            len *= GROUP;
            // Some writers leave out the padding of the last group.
            if self.next > data.len() {
                self.next = data.len();
                len = rest.len() * 8 / self.width;
            }
        } else {
            let value_len = self.width.div_ceil(8);
            self.run = Run::Repeated(extract(data.with_padding(), start, 0, 8 * value_len));
            self.next = start + value_len;
            if self.next > data.len() {
                return Err(Fault::CutShort);
            }
        }
        self.first = self.end;
        self.end += len;
        Ok((self.run, len))
    }

    pub fn read(&mut self, data: Padded<'_>, wanted: &Selection) -> Decoded<Vec<u32>> {
        match wanted {
            _ if wanted.is_empty() => Ok(Vec::new()),
            Selection::Range(range) => self.read_range(data, range.start, range.len()),
            Selection::Sparse(positions) if positions.len() * SPARSE < wanted.span().len() => {
                self.find(data, positions)
            }
            Selection::Sparse(positions) => {
                let span = wanted.span();
                Ok(pick(&self.read_range(data, span.start, span.len())?, positions, span.start as u32))
            }
        }
    }

    fn find(&mut self, data: Padded<'_>, positions: &[u32]) -> Decoded<Vec<u32>> {
        let mut values = vec![0; positions.len()];
        dispatch!(Level::new(), _ => {
            for (value, &position) in values.iter_mut().zip(positions) {
                while position as usize >= self.end {
                    self.next_run(data)?;
                }
                *value = match self.run {
                    Run::Repeated(value) => value,
                    Run::Packed(start) => extract(data.with_padding(), start, position as usize - self.first, self.width),
                };
            }
            Decoded::Ok(())
        })?;
        Ok(values)
    }

    fn read_range(&mut self, data: Padded<'_>, start: usize, len: usize) -> Decoded<Vec<u32>> {
        // Whole vectors are stored, so the last may reach past the end.
        let mut values = vec![0; len + 2 * GROUP];
        dispatch!(Level::new(), simd => self.fill(simd, data, start, len, &mut values))?;
        values.truncate(len);
        Ok(values)
    }

    #[inline(always)]
    fn fill<S: Simd>(&mut self, simd: S, data: Padded<'_>, start: usize, len: usize, out: &mut [u32]) -> Decoded<()> {
        let width = self.width;
        let bytes = data.with_padding();
        // A group is unpacked by moving the four bytes around each value into its lane, and shifting it into place.
        let shuffle = u8x32::from_fn(simd, |at| (at / 4 * width / 8 + at % 4) as u8);
        let shifts = u32x8::from_fn(simd, |lane| (lane * width % 8) as u32);
        let mask = u32x8::splat(simd, ((1u64 << width) - 1) as u32);
        let mut done = 0;
        while done < len {
            while start + done >= self.end {
                self.next_run(data)?;
            }
            let end = len.min(self.end - start);
            match self.run {
                Run::Repeated(value) => {
                    while done < end {
                        out[done..done + 2 * GROUP].fill(value);
                        done += 2 * GROUP;
                    }
                }
                Run::Packed(packed) => {
                    let mut index = start + done - self.first;
                    while done < end && (!index.is_multiple_of(GROUP) || width > WIDEST_IN_LANE) {
                        out[done] = extract(bytes, packed, index, width);
                        index += 1;
                        done += 1;
                    }
                    let mut at = packed + index / GROUP * width;
                    for group in out[done..].as_chunks_mut::<GROUP>().0.iter_mut().take((end - done).div_ceil(GROUP)) {
                        let lanes: u32x8<S> =
                            u8x32::from_slice(simd, &bytes[at..at + 32]).swizzle_dyn(shuffle).bitcast();
                        *group = (lanes >> shifts & mask).to_array();
                        at += width;
                    }
                }
            }
            done = end;
        }
        Ok(())
    }
}

/// The value at `index` among those of `width` bits that are packed from the byte `start` on.
#[inline(always)]
fn extract(bytes: &[u8], start: usize, index: usize, width: usize) -> u32 {
    let bit = index * width;
    let word = bytes[start + bit / 8..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
    (word >> (bit % 8) & ((1 << width) - 1)) as u32
}

#[cfg(test)]
mod tests {
    use super::super::buffers::PADDING;
    use super::*;
    use crate::parquet::bits::put_varint;

    /// Random runs of values of `width` bits, packed a bit at a time, and the values.
    fn random_runs(random: &mut fastrand::Rng, width: usize) -> (Vec<u8>, Vec<u32>) {
        let mut bytes = Vec::new();
        let mut values = Vec::new();
        for _ in 0..12 {
            let len = random.usize(1..40);
            let run: Vec<_> = (0..len * GROUP).map(|_| (random.u64(..) >> 32 >> (32 - width)) as u32).collect();
            if random.bool() {
                put_varint(&mut bytes, len << 1);
                bytes.extend(&run[0].to_le_bytes()[..width.div_ceil(8)]);
                values.extend(std::iter::repeat_n(run[0], len));
            } else {
                put_varint(&mut bytes, len << 1 | 1);
                let bit = |at: usize| (run[at / width] >> (at % width) & 1) as u8;
                bytes.extend((0..len * width).map(|byte| (0..8).map(|at| bit(8 * byte + at) << at).sum::<u8>()));
                values.extend(run);
            }
        }
        bytes.extend([0xff; PADDING]);
        (bytes, values)
    }

    #[test]
    fn every_width_and_selection_gives_the_values_that_were_written() {
        let mut random = fastrand::Rng::with_seed(1);
        for (width, one_in) in (0..=32).flat_map(|width| [1, 2, 30].map(|one_in| (width, one_in))) {
            let (bytes, values) = random_runs(&mut random, width);
            let mut runs = Runs::new(width as u8).unwrap();
            let mut start = 0;
            while start < values.len() {
                let end = values.len().min(start + random.usize(..300));
                let places: Vec<_> = (start as u32..end as u32).filter(|_| random.u8(..one_in) == 0).collect();
                let wanted =
                    if one_in == 1 { Selection::Range(start..end) } else { Selection::Sparse(places.clone().into()) };
                assert_eq!(
                    runs.read(Padded::new(&bytes), &wanted).unwrap(),
                    pick(&values, &places, 0),
                    "width {width}"
                );
                start = end + random.usize(..20);
            }
            assert!(runs.read(Padded::new(&bytes), &Selection::Range(values.len()..values.len() + 1)).is_err());
        }
    }
}
