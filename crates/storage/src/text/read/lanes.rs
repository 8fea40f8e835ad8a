//! Short numbers and dates, many at a time.
//!
//! Each lane reads one field from the words that it starts with, and has no branch or table,
//! so that a loop over it compiles to SIMD. What it declines goes to the ordinary parsers.

use std::ops::Range;

use cursorx_expr::infer::numbers::{ONES, ZEROS, are_digits, value_of};
use fearless_simd::{Level, dispatch};

use super::columns::Cells;

/// Fields are copied out and parsed in blocks of this many, with one bit each for those declined.
const BLOCK: usize = 64;

/// The first eight bytes of a field, its last eight if it has more, and its length.
#[derive(Clone, Copy)]
pub(super) struct Field {
    first: u64,
    last: u64,
    len: u64,
}

impl Field {
    #[inline(always)]
    pub fn at(text: &[u8], cell: Range<usize>) -> Self {
        let (word, len) = (
            |at: usize| u64::from_le_bytes(*text[at..at + 8].first_chunk().expect("it is eight bytes")),
            cell.end - cell.start,
        );
        Self { first: word(cell.start), last: word(cell.start + len.saturating_sub(8)), len: len as u64 }
    }
}

/// Reads one field, and tells whether it could. A closure would do, but cannot be made to inline.
pub(super) trait Lane<T>: Copy {
    fn read(self, field: Field) -> (T, bool);

    /// It for one field at a time, given the text from its start on and its length.
    fn alone(self) -> impl Fn(&[u8], usize) -> Option<T> {
        move |text, len| match self.read(Field::at(text, 0..len)) {
            (value, true) => Some(value),
            _ => None,
        }
    }
}

/// Parses a column by `lane`, and the rows that it declines by `otherwise`.
#[inline(always)]
pub(super) fn parse<T: Copy + Default>(
    cells: Cells<'_>,
    column: usize,
    lane: impl Lane<T>,
    mut otherwise: impl FnMut(usize) -> T,
) -> Vec<T> {
    let (rows, mut fields) = (cells.index.rows, cells.index.column(cells.text, column));
    let mut values = vec![T::default(); rows.next_multiple_of(BLOCK)];
    let (mut firsts, mut lasts, mut lens) = ([0; BLOCK], [0; BLOCK], [0; BLOCK]);
    let level = Level::new();
    for (values, base) in values.as_chunks_mut::<BLOCK>().0.iter_mut().zip((0..).step_by(BLOCK)) {
        let mut declined = dispatch!(level, _simd => {
            for (at, cell) in (0..BLOCK).zip(fields.by_ref()) {
                Field { first: firsts[at], last: lasts[at], len: lens[at] } = Field::at(cells.text, cell);
            }
            let mut declined = 0;
            for at in 0..BLOCK {
                let (value, is_valid) = lane.read(Field { first: firsts[at], last: lasts[at], len: lens[at] });
                values[at] = value;
                declined |= u64::from(!is_valid) << at;
            }
            declined
        });
        declined &= u64::MAX >> (BLOCK - (rows - base).min(BLOCK));
        while declined != 0 {
            let at = declined.trailing_zeros() as usize;
            values[at] = otherwise(base + at);
            declined &= declined - 1;
        }
    }
    values.truncate(rows);
    values
}

/// A field of up to eight bytes, without its minus.
struct Unsigned {
    is_negative: bool,
    /// Its bytes less `'0'`: from the low end of a word, and moved to the high end with zeros before them.
    leading: u64,
    aligned: u64,
    len: u64,
    fits: bool,
}

#[inline(always)]
fn unsigned(field: Field) -> Unsigned {
    let is_negative = field.first & 0xFF == u64::from(b'-');
    let (leading, len) =
        ((field.first ^ ZEROS) >> (8 * u64::from(is_negative)), field.len.wrapping_sub(is_negative.into()));
    Unsigned {
        is_negative,
        leading,
        aligned: leading << (len.wrapping_mul(8).wrapping_neg() & 63),
        len,
        fits: (len.wrapping_sub(1) < 8) & (field.len <= 8),
    }
}

/// An integer of up to 16 bytes without a leading zero.
#[derive(Clone, Copy)]
pub(super) struct Int;

impl Lane<i64> for Int {
    #[inline(always)]
    fn read(self, field: Field) -> (i64, bool) {
        let is_long = field.len > 8;
        let Unsigned { is_negative, leading, aligned, len, fits } =
            unsigned(Field { len: field.len - 8 * u64::from(is_long), ..field });
        // The minus may be all that comes before the last eight digits.
        let (high, low) = if is_long { (if len == 0 { 0 } else { aligned }, field.last ^ ZEROS) } else { (0, aligned) };
        let value = (value_of(high) * 100_000_000 + value_of(low)) as i64;
        let is_valid =
            (fits | (field.len == 9)) & are_digits(high) & are_digits(low) & ((leading & 0xFF != 0) | (field.len == 1));
        (if is_negative { value.wrapping_neg() } else { value }, is_valid)
    }
}

/// A float that starts with a digit, and may have this point. Both parts of the division are exact, so it is correctly rounded.
#[derive(Clone, Copy)]
pub(super) struct Float(pub u8);

impl Lane<f64> for Float {
    #[inline(always)]
    fn read(self, field: Field) -> (f64, bool) {
        let (Unsigned { is_negative, leading, aligned, len, fits }, point) =
            (unsigned(field), u64::from(self.0 ^ b'0'));
        let marked = aligned ^ (ONES * point);
        let points = marked.wrapping_sub(ONES) & !marked & (ONES * 0x80);
        // A one where the point is, which read as a number is the power of ten to divide by.
        let one = (points & points.wrapping_neg()) >> 7;
        let without_point = (aligned & one.wrapping_sub(1)) << 8 | aligned & (one << 8).wrapping_neg();
        let (digits, divisor) = if one == 0 { (aligned, 1) } else { (without_point, value_of(one)) };
        let value = f64::from(value_of(digits) as i32) / f64::from(divisor as i32);
        let starts_well = ((leading & 0xFF).wrapping_sub(1) < 9)
            | (leading & 0xFFFF == point << 8)
            | ((leading & 0xFF == 0) & (len == 1));
        (f64::from_bits(value.to_bits() | u64::from(is_negative) << 63), fits & are_digits(digits) & starts_well)
    }
}

/// `yyyy-MM-dd` as days since 1970, but for the year 0 and leap days.
#[derive(Clone, Copy)]
pub(super) struct Date;

impl Lane<i32> for Date {
    #[inline(always)]
    fn read(self, field: Field) -> (i32, bool) {
        let properties = field.first ^ u64::from_le_bytes(*b"0000-00-");
        let digits = properties & 0xFFFF_FFFF
            | (properties >> 8) & 0xFFFF_0000_0000
            | (field.last ^ ZEROS) & 0xFFFF_0000_0000_0000;
        let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8);
        let pair = |at: u32| (pairs >> (16 * at)) as u32 & 0xFF;
        let (year, month, day) = (pair(0) * 100 + pair(1), pair(2), pair(3));
        // Two bits for each month hold its days beyond 28.
        let is_a_day = (year > 0)
            & (month.wrapping_sub(1) < 12)
            & (day.wrapping_sub(1) < 28 + (0x03BB_EECC >> ((2 * month) & 31) & 3));
        // Counted from March, the leap day comes last.
        let (year, month) = if month <= 2 { (year.wrapping_sub(1) & 0xFFFF, month + 12) } else { (year, month) };
        let century = (year * 5243) >> 19;
        let days = (1461 * year / 4 - century + century / 4 + (979 * month - 2919) / 32 + day) as i32 - 719_469;
        (days, (field.len == 10) & (properties & 0xFF00_00FF_0000_0000 == 0) & are_digits(digits) & is_a_day)
    }
}

#[cfg(test)]
mod tests {
    use cursorx_expr::spelling::parse_date;

    use super::*;

    fn field(text: &str) -> Field {
        Field::at(format!("{text},9.8765432109").as_bytes(), 0..text.len())
    }

    #[test]
    fn numbers_agree_with_the_standard_library() {
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(2), 0);
        for _ in 0..100_000 {
            let text: String = (0..random.usize(..19))
                .map(|_| char::from(*random.choice(b"00123456789012345678901234567890123456789..--/,").unwrap()))
                .collect();
            if let (value, true) = Int.read(field(&text)) {
                assert_eq!(value.to_string(), text);
            }
            if let (value, true) = Float(b'.').read(field(&text)) {
                assert_eq!(text.parse::<f64>().map(f64::to_bits), Ok(value.to_bits()), "{text}");
                assert!(cursorx_expr::infer::numbers::is_plain_number(text.as_bytes()), "{text}");
                accepted += 1;
            }
        }
        assert!(accepted > 15_000);
    }

    #[test]
    fn dates_agree_with_the_ordinary_parser() {
        for year in [1, 99, 100, 1899, 1900, 1970, 2000, 2023, 2024, 2100, 9999] {
            for (month, day) in
                (0..=19).flat_map(|month| (0..=39).map(move |day| (month, day))).filter(|&day| day != (2, 29))
            {
                let text = format!("{year:04}-{month:02}-{day:02}");
                let (days, is_valid) = Date.read(field(&text));
                assert_eq!(is_valid.then_some(days), parse_date(text.as_bytes()), "{text}");
            }
        }
        assert!(
            ["2024/01/02", "2024-01-021", "2024-1-2", "20x4-01-02", "zzzz-zz-zz", ""]
                .iter()
                .all(|text| !Date.read(field(text)).1)
        );
    }
}
