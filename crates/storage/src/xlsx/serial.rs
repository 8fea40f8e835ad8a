//! Dates and times as a workbook holds them: days since an epoch, with the time of day as their fraction.

use std::ops::Range;

use cursorx_expr::infer::Cell;
use cursorx_expr::spelling::MICROS_PER_DAY;

/// The serial numbers of 1970-01-01 in the usual calendar, and in that of old Macs.
const UNIX_EPOCH: i64 = 25_569;
const UNIX_EPOCH_1904: i64 = 24_107;

/// From 1900-03-01 through 9999. Before that, the usual calendar has a 29 February that never was.
const REGULAR_DAYS: Range<i64> = 61..2_958_466;

const MILLIS_PER_DAY: i64 = MICROS_PER_DAY / 1000;

/// The serial number of a moment, if it has one that all programs agree on.
pub(super) fn of_datetime(micros: i64) -> Option<f64> {
    let day = micros.div_euclid(MICROS_PER_DAY) + UNIX_EPOCH;
    REGULAR_DAYS.contains(&day).then(|| day as f64 + of_time(micros.rem_euclid(MICROS_PER_DAY)))
}

pub(super) fn of_time(micros: i64) -> f64 {
    micros as f64 / MICROS_PER_DAY as f64
}

/// Finer digits are noise, since many programs store only 15.
fn millis(serial: f64) -> i64 {
    (serial * MILLIS_PER_DAY as f64).round() as i64
}

/// The date, datetime or time that `serial` stands for, if any.
pub(super) fn moment(serial: f64, is_1904: bool) -> Option<Cell<'static>> {
    let day = millis(serial).div_euclid(MILLIS_PER_DAY);
    let time = millis(serial).rem_euclid(MILLIS_PER_DAY) * 1000;
    let epoch = match day {
        0 => return Some(Cell::Time(time)),
        _ if !(1..REGULAR_DAYS.end).contains(&day) => return None,
        _ if is_1904 => UNIX_EPOCH_1904,
        ..60 => UNIX_EPOCH - 1,
        60 => return None,
        _ => UNIX_EPOCH,
    };
    let days = day - epoch;
    Some(if time == 0 { Cell::Date(days as i32) } else { Cell::DateTime(days * MICROS_PER_DAY + time) })
}

/// A length of time: a time if it is less than a day, and else text such as `36:00:00`.
pub(super) fn duration(serial: f64) -> Cell<'static> {
    let length = millis(serial);
    if (0..MILLIS_PER_DAY).contains(&length) {
        return Cell::Time(length * 1000);
    }
    let sign = if length < 0 { "-" } else { "" };
    let seconds = length.unsigned_abs() / 1000;
    let fraction = match length.unsigned_abs() % 1000 {
        0 => String::new(),
        millis => format!(".{millis:03}"),
    };
    Cell::Text(format!("{sign}{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn serial_numbers_are_those_that_excel_documents() {
        let shown =
            |serial, is_1904| moment(serial, is_1904).map(|cell| String::from_utf8(cell.spelled(false)).unwrap());
        for (serial, is_1904, expected) in [
            (1.0, false, Some("1900-01-01")),
            (59.0, false, Some("1900-02-28")),
            (60.0, false, None),
            (61.0, false, Some("1900-03-01")),
            (40_729.0, false, Some("2011-07-05")),
            (39_267.75, true, Some("2011-07-05 18:00:00")),
            (40_728.999_999_999_9, false, Some("2011-07-05")),
            (0.5, false, Some("12:00:00")),
            (-1.0, false, None),
            (1e300, false, None),
        ] {
            assert_eq!(shown(serial, is_1904).as_deref(), expected, "{serial}");
        }
        assert_eq!(duration(-1.5).spelled(false), b"-36:00:00");
    }
}
