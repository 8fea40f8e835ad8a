//! Short loops over a column that gain from SIMD.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use cursorx_expr::bitmap_of_pairs;
use fearless_simd::{Level, dispatch};

/// With fewer than one in so many bits set, finding each one beats a look-up for every byte.
const SPARSE: usize = 32;

/// For each byte, the places of its set bits.
static PLACES: [[u32; 8]; 256] = {
    let mut places = [[0; 8]; 256];
    let mut byte = 0;
    while byte < 256 {
        let (mut rest, mut count) = (byte as u8, 0);
        while rest != 0 {
            places[byte][count] = rest.trailing_zeros();
            rest &= rest - 1;
            count += 1;
        }
        byte += 1;
    }
    places
};

/// The places of the bits that are set.
pub fn set_places(bits: &BooleanBuffer) -> Vec<u32> {
    let count = bits.count_set_bits();
    if count < bits.len() / SPARSE {
        let mut places = Vec::with_capacity(count);
        places.extend(bits.set_indices_u32());
        return places;
    }
    // Eight places are stored for each byte, and the next byte's overwrite those that were too many.
    let mut places = vec![0; count + 64];
    dispatch!(Level::new(), _ => {
        let mut len = 0;
        for (word, first) in bits.bit_chunks().iter_padded().zip((0u32..).step_by(64)) {
            let out = &mut places[len..len + 64];
            let mut at = 0;
            for (byte, offset) in word.to_le_bytes().into_iter().zip([0, 8, 16, 24, 32, 40, 48, 56]) {
                out[at..at + 8].copy_from_slice(&PLACES[usize::from(byte)].map(|place| place + first + offset));
                at += byte.count_ones() as usize;
            }
            len += at;
        }
    });
    places.truncate(count);
    places
}

/// The `value` of each of the `places`, four to a turn of the loop.
#[inline(always)]
pub fn gather<T>(places: &[u32], value: impl Fn(u32) -> T + Copy) -> Vec<T> {
    let (groups, rest) = places.as_chunks::<4>();
    let mut values = Vec::with_capacity(groups.len() + 1);
    values.extend(groups.iter().map(move |group| -> [T; 4] { std::array::from_fn(|at| value(group[at])) }));
    let mut values = values.into_flattened();
    values.extend(rest.iter().map(move |&place| value(place)));
    values
}

/// Whether each of `values` differs from the one before. The first does.
pub fn changes_of<T: Copy + PartialEq>(values: &[T]) -> BooleanBuffer {
    let mut changes = BooleanBufferBuilder::new(values.len());
    if let Some((_, later)) = values.split_first() {
        changes.append(true);
        changes.append_buffer(&bitmap_of_pairs(&values[..later.len()], later, |before, value| before != value));
    }
    changes.finish()
}

/// The least and the greatest value that is not null. They are the wrong way round if there is none.
pub fn integer_bounds<T: Copy + Into<i64>>(values: &[T], nulls: Option<&NullBuffer>) -> (i64, i64) {
    let widen = |(least, greatest): (i64, i64), value: T| (least.min(value.into()), greatest.max(value.into()));
    match nulls.filter(|nulls| nulls.null_count() > 0) {
        None => dispatch!(Level::new(), _ => {
            // Several vectors, so that no comparison waits for the one before.
            let (groups, rest) = values.as_chunks::<16>();
            let (mut least, mut greatest) = ([i64::MAX; 16], [i64::MIN; 16]);
            for group in groups {
                (0..16).for_each(|at| (least[at], greatest[at]) = widen((least[at], greatest[at]), group[at]));
            }
            let all = (least.into_iter().fold(i64::MAX, i64::min), greatest.into_iter().fold(i64::MIN, i64::max));
            rest.iter().copied().fold(all, widen)
        }),
        Some(nulls) => nulls.valid_indices().map(|row| values[row]).fold((i64::MAX, i64::MIN), widen),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_arrow_finds_at_any_density_and_offset() {
        let mut random = fastrand::Rng::with_seed(1);
        for (len, percent) in [3, 64, 67, 3000].into_iter().flat_map(|len| [1, 30, 100].map(|percent| (len, percent))) {
            let bits = (0..len).map(|_| random.u8(..100) < percent).collect::<BooleanBuffer>().slice(3, len - 3);
            assert!(set_places(&bits).into_iter().eq(bits.set_indices_u32()));

            let values: Vec<bool> = bits.iter().collect();
            let changes = (0..values.len()).map(|row| row == 0 || values[row] != values[row - 1]);
            assert!(changes_of(&values).iter().eq(changes));
        }
    }
}
