//! The forms that datetimes and times have.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, make_array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::*;

use crate::spelling::Moment;

/// How a column of datetimes or times counts: in *ticks* since 1970-01-01 00:00, or since midnight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimeForm {
    /// Whether a tick is a nanosecond, and not a microsecond. Datetimes then lie between the years 1677 and 2262.
    pub has_nanos: bool,
    /// Whether the values are instants, counted in UTC, and not the readings of a clock in no zone.
    pub is_instant: bool,
}

impl TimeForm {
    /// Microseconds, in no zone.
    pub const PLAIN: Self = Self { has_nanos: false, is_instant: false };
    /// Microseconds, in UTC.
    pub const INSTANT: Self = Self { has_nanos: false, is_instant: true };
    /// Nanoseconds, in no zone.
    pub const NANOS: Self = Self { has_nanos: true, is_instant: false };
    /// All forms, each before those that it widens to.
    pub const ALL: [Self; 4] = [Self::PLAIN, Self::INSTANT, Self::NANOS, Self { has_nanos: true, is_instant: true }];

    /// The form that holds a timestamp or time of any Arrow type. For other types it is [`PLAIN`](Self::PLAIN).
    #[inline]
    pub fn of(data_type: &DataType) -> Self {
        use DataType::{Time64, Timestamp};
        Self {
            has_nanos: matches!(data_type, Timestamp(TimeUnit::Nanosecond, _) | Time64(TimeUnit::Nanosecond)),
            is_instant: matches!(data_type, Timestamp(_, Some(zone)) if !zone.is_empty()),
        }
    }

    /// The type of datetimes in this form.
    pub fn datetime(self) -> DataType {
        static UTC: LazyLock<Arc<str>> = LazyLock::new(|| "UTC".into());
        DataType::Timestamp(self.unit(), self.is_instant.then(|| UTC.clone()))
    }

    /// The type of times in this form.
    pub fn time(self) -> DataType {
        DataType::Time64(self.unit())
    }

    fn unit(self) -> TimeUnit {
        if self.has_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond }
    }

    /// The form that holds the values of both.
    pub fn union(self, other: Self) -> Self {
        Self { has_nanos: self.has_nanos || other.has_nanos, is_instant: self.is_instant || other.is_instant }
    }

    /// How many ticks make a microsecond.
    #[inline]
    pub fn ticks_per_micro(self) -> i64 {
        if self.has_nanos { 1000 } else { 1 }
    }

    /// The ticks of `moment`, unless it would lose digits, be out of range, or be an instant no more.
    #[inline(always)]
    pub fn ticks(self, moment: Moment) -> Option<i64> {
        match self.has_nanos {
            _ if moment.is_instant && !self.is_instant => None,
            true => moment.total_nanos().try_into().ok(),
            false => (moment.nanos == 0).then_some(moment.micros),
        }
    }

    /// The moment at so many `ticks`.
    #[inline(always)]
    pub fn moment(self, ticks: i64) -> Moment {
        let (micros, nanos) =
            if self.has_nanos { (ticks.div_euclid(1000), ticks.rem_euclid(1000)) } else { (ticks, 0) };
        Moment { micros, nanos: nanos as u16, is_instant: self.is_instant }
    }
}

/// A column of datetimes or times of `data_type`.
///
/// # Panics
/// If values of that type are not 64 bits wide.
pub fn from_ticks(ticks: Int64Array, data_type: &DataType) -> ArrayRef {
    make_array(ticks.into_data().into_builder().data_type(data_type.clone()).build().expect("ticks have 64 bits"))
}

/// The numbers in a column of timestamps or 64-bit times, whatever their unit.
pub(crate) fn ticks(array: &dyn Array) -> ScalarBuffer<i64> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// The value in `row` of a column of datetimes or times.
#[inline]
pub(crate) fn moment_at(array: &dyn Array, row: usize) -> Moment {
    let ticks = match array.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => array.as_primitive::<TimestampNanosecondType>().value(row),
        DataType::Timestamp(..) => array.as_primitive::<TimestampMicrosecondType>().value(row),
        DataType::Time64(TimeUnit::Nanosecond) => array.as_primitive::<Time64NanosecondType>().value(row),
        _ => array.as_primitive::<Time64MicrosecondType>().value(row),
    };
    TimeForm::of(array.data_type()).moment(ticks)
}
