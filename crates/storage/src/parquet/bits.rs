//! Parquet's hybrid of run lengths and packed bits, as far as we write it: one run to a page.

/// Values are packed eight at a time, so a group of any width fills whole bytes.
const GROUP: usize = 8;

/// Says that `count` values, all 1 and one bit wide, follow.
pub(super) fn put_ones(out: &mut Vec<u8>, count: usize) {
    put_varint(out, count << 1);
    out.push(1);
}

/// Says that `count` packed values follow.
pub(super) fn put_packed_header(out: &mut Vec<u8>, count: usize) {
    put_varint(out, count.div_ceil(GROUP) << 1 | 1);
}

pub(super) fn put_varint(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Takes a number of seven bits to the byte off the front of `bytes`, unless it is cut short or too long.
#[inline(always)]
pub(super) fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

pub(super) fn packed_len(count: usize, width: u8) -> usize {
    count.div_ceil(GROUP) * usize::from(width)
}

/// Calls `$function::<W, …>` with the width as a constant, which lets it unroll.
macro_rules! by_width {
    ($width:expr, $function:ident $arguments:tt) => {
        by_width!($width, $function $arguments, 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($width:expr, $function:ident $arguments:tt, $($constant:literal)*) => {
        match $width {
            $($constant => $function::<$constant, _> $arguments,)*
            _ => $function::<16, _> $arguments,
        }
    };
}

/// Packs values of `width` bits, from 1 to 16.
pub(super) fn pack(out: &mut Vec<u8>, values: &[u16], width: u8) {
    fn pack_as<const WIDTH: usize, T: Copy + Into<u128>>(out: &mut Vec<u8>, values: &[T]) {
        let packed =
            |group: &[T]| group.iter().enumerate().fold(0, |bits, (at, &value)| bits | value.into() << (at * WIDTH));
        let (groups, rest) = values.as_chunks::<GROUP>();
        out.reserve(packed_len(values.len(), WIDTH as u8));
        groups.iter().for_each(|group| out.extend_from_slice(&packed(group).to_le_bytes()[..WIDTH]));
        if !rest.is_empty() {
            out.extend_from_slice(&packed(rest).to_le_bytes()[..WIDTH]);
        }
    }
    by_width!(width, pack_as(out, values));
}

/// The entry of `table` for each packed value, in whole groups. The table has one for every value of that `width`.
pub(super) fn unpack<T: Copy>(packed: &[u8], width: u8, table: &[T]) -> Vec<T> {
    fn unpack_as<const WIDTH: usize, T: Copy>(packed: &[u8], table: &[T]) -> Vec<T> {
        let (table, mask) = (&table[..1 << WIDTH], (1 << WIDTH) - 1);
        let groups = packed.as_chunks::<WIDTH>().0.iter().map(|group| -> [T; GROUP] {
            let mut bytes = [0; 16];
            bytes[..WIDTH].copy_from_slice(group);
            let bits = u128::from_le_bytes(bytes);
            std::array::from_fn(|at| table[(bits >> (at * WIDTH)) as usize & mask])
        });
        groups.collect::<Vec<_>>().into_flattened()
    }
    by_width!(width, unpack_as(packed, table))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packs_as_the_specification_shows() {
        let mut packed = Vec::new();
        pack(&mut packed, &[0, 1, 2, 3, 4, 5, 6, 7], 3);
        assert_eq!(packed, [0b1000_1000, 0b1100_0110, 0b1111_1010]);
    }

    #[test]
    fn every_width_and_length_comes_back() {
        let (mut random, identity) = (fastrand::Rng::with_seed(1), (0..=u16::MAX).collect::<Vec<_>>());
        for (width, len) in (1..=16).flat_map(|width| (0..20).map(move |len| (width, len))) {
            let values: Vec<u16> = (0..len).map(|_| random.u16(..) >> (16 - width)).collect();
            let mut packed = Vec::new();
            pack(&mut packed, &values, width);
            assert_eq!(unpack(&packed, width, &identity)[..len], values);
        }
    }
}
