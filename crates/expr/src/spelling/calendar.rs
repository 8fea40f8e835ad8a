//! The proleptic Gregorian calendar, in integer arithmetic.
//!
//! Years are counted from March, so that the leap day comes last, and from an era so early that nothing is negative.

/// Microseconds in a second.
pub const MICROS_PER_SECOND: i64 = 1_000_000;

/// Microseconds in a day.
pub const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

const DAYS_PER_ERA: u64 = 146_097;
/// Enough eras of 400 years to reach before the least `i32` day.
const ERAS: u64 = 14_700;
const YEAR_SHIFT: i64 = 400 * ERAS as i64;
const DAY_SHIFT: i64 = 719_468 + (DAYS_PER_ERA * ERAS) as i64;

/// The days since 1970-01-01, if there is such a date.
#[inline]
pub fn days_from_civil(year: i32, month: u32, day: u32) -> Option<i32> {
    if !(1..=12).contains(&month) || day == 0 || (day > 28 && day > days_in_month(year, month)) {
        return None;
    }
    let is_early = month <= 2;
    let year = u64::try_from(i64::from(year) + YEAR_SHIFT - i64::from(is_early)).ok()?;
    let month = u64::from(if is_early { month + 12 } else { month });
    let century = year / 100;
    let days = 1461 * year / 4 - century + century / 4 + (979 * month - 2919) / 32 + u64::from(day - 1);
    (days as i64 - DAY_SHIFT).try_into().ok()
}

/// The year, month and day that lie `days` after 1970-01-01.
#[inline(always)]
pub fn civil_from_days(days: i32) -> (i32, u32, u32) {
    // Taking out whole eras first keeps every step within 32 bits, where it vectorises.
    const ERA: u32 = DAYS_PER_ERA as u32;
    const EARLIEST: u32 = (i32::MIN as i64 + DAY_SHIFT) as u32;
    let since_earliest = days.wrapping_sub(i32::MIN) as u32;
    let quarter_days = 4 * (since_earliest % ERA + EARLIEST) + 3;
    let century = since_earliest / ERA * 4 + quarter_days / ERA;
    let in_century = (quarter_days % ERA) | 3;
    let (year_of_century, day_of_year) = (in_century / 1461, in_century % 1461 / 4);
    // Month lengths from March on follow a straight line closely enough for one multiplication to find both parts.
    let month_and_day = 2141 * day_of_year + 197_913;
    let (month, day) = (month_and_day >> 16, (month_and_day & 0xffff) / 2141 + 1);
    let is_early = day_of_year >= 306;
    let year = (100 * century + year_of_century + u32::from(is_early)) as i32 - YEAR_SHIFT as i32;
    (year, if is_early { month - 12 } else { month }, day)
}

#[inline]
pub(crate) fn days_in_month(year: i32, month: u32) -> u32 {
    match month {
        2 => 28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// The day of the week, where Sunday is 0.
#[inline]
pub(crate) fn weekday(days: i32) -> u32 {
    (i64::from(days) + 4).rem_euclid(7) as u32
}

/// A datetime as its date and its time of day.
#[inline]
pub(crate) fn split_micros(micros: i64) -> (i32, i64) {
    (micros.div_euclid(MICROS_PER_DAY) as i32, micros.rem_euclid(MICROS_PER_DAY))
}

/// The hour, minute, second and microsecond of a datetime or time.
#[inline]
pub(crate) fn clock(micros: i64) -> [u32; 4] {
    let time = split_micros(micros).1;
    let seconds = (time / MICROS_PER_SECOND) as u32;
    [seconds / 3600, seconds / 60 % 60, seconds % 60, (time % MICROS_PER_SECOND) as u32]
}
