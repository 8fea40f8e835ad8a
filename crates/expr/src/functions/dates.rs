//! Functions of dates, datetimes and times.

use arrow::array::{ArrowPrimitiveType, AsArray};
use arrow::datatypes::{DataType, Date32Type, Int64Type, TimestampMicrosecondType, TimestampNanosecondType};
use chrono::Utc;

use super::CallSite;
use crate::eval::arithmetic::{self, move_days, move_micros};
use crate::eval::{Cost, Node, loops, mismatch};
use crate::spelling::{
    MICROS_PER_DAY, MICROS_PER_SECOND, Moment, civil_from_days, clock, days_from_civil, days_in_month, split_micros,
    weekday,
};
use crate::types::{self, DATETIME, Kind};
use crate::{BinaryOp, Result};

type Timestamp = TimestampMicrosecondType;

/// What an option such as `@q` or `@ms` counts in.
#[derive(Clone, Copy)]
enum Unit {
    Months(i64),
    Days(i64),
    Micros(i64),
}

fn unit(site: &CallSite) -> Result<Unit> {
    if site.has('m') && site.has('s') {
        return site.one_of("yqws").map(|_| Unit::Micros(1000));
    }
    Ok(match site.one_of("yqmws")? {
        Some('y') => Unit::Months(12),
        Some('q') => Unit::Months(3),
        Some('m') => Unit::Months(1),
        Some('w') => Unit::Days(7),
        Some(_) => Unit::Micros(MICROS_PER_SECOND),
        None => Unit::Days(1),
    })
}

pub(super) fn year(site: &mut CallSite) -> Result<Node> {
    date_part(site, |date| civil_from_days(date).0.into())
}

pub(super) fn month(site: &mut CallSite) -> Result<Node> {
    if !site.has('y') {
        return date_part(site, |date| civil_from_days(date).1.into());
    }
    date_part(site, |date| {
        let (year, month, _) = civil_from_days(date);
        i64::from(year) * 100 + i64::from(month)
    })
}

pub(super) fn day(site: &mut CallSite) -> Result<Node> {
    if site.has('w') {
        date_part(site, |date| i64::from(weekday(date)) + 1)
    } else {
        date_part(site, |date| civil_from_days(date).2.into())
    }
}

fn date_part(site: &mut CallSite, part: impl Fn(i32) -> i64 + Send + Sync + 'static) -> Result<Node> {
    let [date] = site.exactly()?;
    Ok(map::<Date32Type, Int64Type>(days(site.name(), date)?, part))
}

/// The hour, minute or second, for `PART` 0, 1 or 2.
pub(super) fn clock_part<const PART: usize>(site: &mut CallSite) -> Result<Node> {
    let [moment] = site.exactly()?;
    Ok(map::<Timestamp, Int64Type>(micros(site.name(), moment)?, |micros| clock(micros)[PART].into()))
}

pub(super) fn now(site: &mut CallSite) -> Result<Node> {
    let [] = site.exactly()?;
    Ok(Node::literal(Utc::now().naive_utc()))
}

pub(super) fn age(site: &mut CallSite) -> Result<Node> {
    let ([birth], on) = site.with_optional()?;
    let precision = site.one_of("ym")?;
    let on = on.unwrap_or_else(|| Node::literal(Utc::now().date_naive()));
    between_days("age", birth, on, move |birth, on| {
        let (from, to) = (civil_from_days(birth.min(on)), civil_from_days(birth.max(on)));
        let is_year_incomplete = match precision {
            Some('y') => false,
            Some(_) => to.1 < from.1,
            None => (to.1, to.2) < (from.1, from.2),
        };
        let years = i64::from(to.0 - from.0) - i64::from(is_year_incomplete);
        if birth <= on { years } else { -years }
    })
}

pub(super) fn interval(site: &mut CallSite) -> Result<Node> {
    let [from, to] = site.exactly()?;
    match unit(site)? {
        Unit::Days(1) => between_days("interval", from, to, |from, to| i64::from(to) - i64::from(from)),
        Unit::Days(len) => between_days("interval", from, to, move |from, to| (i64::from(to) - i64::from(from)) / len),
        Unit::Months(len) => between_days("interval", from, to, move |from, to| {
            month_number(to).div_euclid(len) - month_number(from).div_euclid(len)
        }),
        Unit::Micros(len) => {
            let (from, to) = (from.read_as_temporal(), to.read_as_temporal());
            if !from.is_null() && !to.is_null() && (from.kind() == Kind::Time) != (to.kind() == Kind::Time) {
                return Err(mismatch("interval", [&from, &to]));
            }
            let operands = [datetime("interval", from)?, datetime("interval", to)?];
            Ok(Node::strict(Cost::Fallible, operands, DataType::Int64, move |[from, to], rows| {
                let (from, to) = (from.moments(), to.moments());
                rows.checked::<Int64Type>(&DataType::Int64, |row| Some(whole_micros_between(from(row), to(row))? / len))
            }))
        }
    }
}

pub(super) fn elapse(site: &mut CallSite) -> Result<Node> {
    let [moment, count] = site.exactly()?;
    let moment = moment.read_as_temporal();
    let count = count.integer("elapse")?;
    let times = |len: i64| arithmetic::bind(BinaryOp::Mul, count.clone(), Node::literal(len));
    let keeps_month_end = !site.has('e');
    let unit = unit(site)?;
    if site.has('e') && !matches!(unit, Unit::Months(_)) {
        return Err(site.needless('e', "@y, @q or @m"));
    }
    Ok(match (moment.kind(), unit) {
        (Kind::Null, _) => moment,
        (Kind::Date | Kind::DateTime, Unit::Micros(len)) => move_micros(datetime("elapse", moment)?, count, len),
        (Kind::Date | Kind::DateTime, Unit::Days(len)) => move_days(moment, times(len)?, 1),
        (Kind::Date, Unit::Months(len)) => {
            Node::strict(Cost::Fallible, [moment, times(len)?], DataType::Date32, move |[date, months], rows| {
                let date = date.values::<Date32Type>();
                let months = months.ints();
                rows.checked::<Date32Type>(&DataType::Date32, |row| add_months(date(row), months(row), keeps_month_end))
            })
        }
        (Kind::DateTime, Unit::Months(len)) => {
            let (data_type, form) = (moment.data_type().clone(), moment.time_form());
            Node::strict(Cost::Fallible, [moment, times(len)?], data_type.clone(), move |[moment, months], rows| {
                let moment = moment.moments();
                let months = months.ints();
                rows.checked_ticks(&data_type, |row| {
                    let (date, time) = split_micros(moment(row).micros);
                    let date = add_months(date, months(row), keeps_month_end)?;
                    let micros = i64::from(date).checked_mul(MICROS_PER_DAY)?.checked_add(time)?;
                    form.ticks(Moment { micros, ..moment(row) })
                })
            })
        }
        _ => return Err(mismatch("elapse", [&moment])),
    })
}

/// `pdate`: the first day of the date's week, month, quarter or year, or with `@e` the last.
pub(super) fn period(site: &mut CallSite) -> Result<Node> {
    let [date] = site.exactly()?;
    site.one_of("yqmw")?.ok_or_else(|| site.usage())?;
    let unit = unit(site)?;
    let wants_end = site.has('e');
    let boundary = move |date: i32| match unit {
        Unit::Months(len) => {
            let (year, month) = year_and_month((month_number(date).div_euclid(len) + i64::from(wants_end)) * len)?;
            days_from_civil(year, month, 1)?.checked_sub(wants_end.into())
        }
        _ => date.checked_add(if wants_end { 6 } else { 0 } - weekday(date) as i32),
    };
    Ok(Node::strict(Cost::Fallible, [days("pdate", date)?], DataType::Date32, move |[date], rows| {
        let date = date.values::<Date32Type>();
        rows.checked::<Date32Type>(&DataType::Date32, |row| boundary(date(row)))
    }))
}

/// An argument that must be a date, or a datetime, which then loses its time.
pub(super) fn days(function: &str, x: Node) -> Result<Node> {
    let x = x.read_as_temporal();
    match x.kind() {
        Kind::Null | Kind::Date => Ok(x.convert(&DataType::Date32)),
        Kind::DateTime => Ok(map::<Timestamp, Date32Type>(micros(function, x)?, |micros| split_micros(micros).0)),
        _ => Err(mismatch(function, [&x])),
    }
}

/// An argument that must be a datetime, a date, or a time, which then lies on 1970-01-01.
pub(super) fn datetime(function: &str, x: Node) -> Result<Node> {
    let x = x.read_as_temporal();
    let data_type = x.time_form().datetime();
    match x.kind() {
        Kind::DateTime => Ok(x),
        Kind::Null | Kind::Date => Ok(x.convert(&DATETIME)),
        Kind::Time => {
            Ok(Node::strict(Cost::Low, [x], data_type.clone(), move |[x], _| types::retyped(&x.array, &data_type)))
        }
        _ => Err(mismatch(function, [&x])),
    }
}

/// As [`datetime`], without any nanoseconds.
pub(super) fn micros(function: &str, x: Node) -> Result<Node> {
    let x = datetime(function, x)?;
    Ok(match x.time_form().has_nanos {
        true => map::<TimestampNanosecondType, Timestamp>(x, |nanos| nanos.div_euclid(1000)),
        false => x,
    })
}

/// Rounded toward zero.
fn whole_micros_between(from: Moment, to: Moment) -> Option<i64> {
    let micros = to.micros.checked_sub(from.micros)?;
    Some(micros - i64::from(micros > 0 && to.nanos < from.nanos) + i64::from(micros < 0 && to.nanos > from.nanos))
}

/// Applies a function that cannot fail to every value, null or not.
pub(super) fn map<F: ArrowPrimitiveType, T: ArrowPrimitiveType>(
    x: Node,
    function: impl Fn(F::Native) -> T::Native + Send + Sync + 'static,
) -> Node {
    Node::strict(Cost::Low, [x], T::DATA_TYPE, move |[x], rows| {
        Ok(rows.column::<T>(&T::DATA_TYPE, loops::map(x.array.as_primitive::<F>().values(), &function)))
    })
}

fn between_days(
    function: &str,
    from: Node,
    to: Node,
    count: impl Fn(i32, i32) -> i64 + Send + Sync + 'static,
) -> Result<Node> {
    Ok(Node::strict(Cost::High, [days(function, from)?, days(function, to)?], DataType::Int64, move |[a, b], rows| {
        let (from, to) = (a.values::<Date32Type>(), b.values::<Date32Type>());
        rows.values::<Int64Type>(|row| Some(count(from(row), to(row))))
    }))
}

/// The months since January of the year 0.
fn month_number(date: i32) -> i64 {
    let (year, month, _) = civil_from_days(date);
    i64::from(year) * 12 + i64::from(month) - 1
}

fn year_and_month(month_number: i64) -> Option<(i32, u32)> {
    Some((month_number.div_euclid(12).try_into().ok()?, month_number.rem_euclid(12) as u32 + 1))
}

fn add_months(date: i32, months: i64, keeps_month_end: bool) -> Option<i32> {
    let (year, month, day) = civil_from_days(date);
    let goes_to_end = keeps_month_end && day == days_in_month(year, month);
    let (year, month) = year_and_month(month_number(date).checked_add(months)?)?;
    let last = days_in_month(year, month);
    days_from_civil(year, month, if goes_to_end { last } else { day.min(last) })
}
