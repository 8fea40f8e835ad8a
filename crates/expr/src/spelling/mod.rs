//! The one place where values become text and back.
//!
//! A `parse_` function takes the whole value, without spaces around it, and gives `None` for anything else. A `write_`
//! function appends to a buffer. Readers and printers call them for each value, so they neither allocate nor use `fmt`.

mod calendar;
mod number;
mod number_pattern;
mod pattern;
mod temporal;
mod uuid;
mod value;

pub use calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, civil_from_days, days_from_civil};
pub(crate) use calendar::{clock, days_in_month, split_micros, weekday};
pub use number::{parse_bool, parse_decimal, parse_float, parse_int, write_decimal, write_float, write_int};
pub(crate) use number::{shortest_widening, write_float32};
pub(crate) use number_pattern::NumberPattern;
pub use pattern::Pattern;
pub(crate) use pattern::{MONTHS, WEEKDAYS};
pub(crate) use temporal::time_of_day;
pub use temporal::{Moment, parse_date, parse_datetime, parse_time, write_date, write_datetime, write_time};
pub(crate) use uuid::{UUID_LEN, parse_uuid, write_uuid};
pub use value::{write_json, write_json_text, write_value};
