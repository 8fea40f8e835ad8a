//! Conversions called by name. Unlike those that operators apply, they give null for text that they cannot read.

use std::sync::LazyLock;

use arrow::array::{ArrowPrimitiveType, AsArray};
use arrow::datatypes::*;

use super::{CallSite, dates};
use crate::eval::{Cost, Node, mismatch};
use crate::original::Subtype;
use crate::spelling::{
    self, MICROS_PER_DAY, Moment, NumberPattern, Pattern, days_from_civil, split_micros, time_of_day,
};
use crate::types::{self, DATETIME, Decimal, Kind, Rounding, TimeForm};
use crate::{Error, Result, Value};

/// The scale of `decimal(x)` where `x` is a column of floats or texts, which does not say how many places it has.
const DEFAULT_SCALE: i8 = 16;

pub(super) fn int(site: &mut CallSite) -> Result<Node> {
    let [x] = site.exactly()?;
    let truncate = |number: Decimal| i64::try_from(number.rounded(0, Rounding::TowardZero)?).ok();
    Ok(match x.kind() {
        Kind::Null | Kind::Int => x.convert(&DataType::Int64),
        Kind::Bool => Node::strict(Cost::Low, [x], DataType::Int64, |[x], rows| {
            let flags = x.array.as_boolean();
            rows.values::<Int64Type>(|row| Some(flags.value(row).into()))
        }),
        Kind::Float => Node::strict(Cost::Fallible, [x], DataType::Int64, |[x], rows| {
            let x = x.values::<Float64Type>();
            let range = i64::MIN as f64..i64::MAX as f64;
            rows.checked::<Int64Type>(&DataType::Int64, |row| range.contains(&x(row)).then(|| x(row) as i64))
        }),
        Kind::Decimal(_) => Node::strict(Cost::Fallible, [x], DataType::Int64, move |[x], rows| {
            let x = x.decimals();
            rows.checked::<Int64Type>(&DataType::Int64, |row| truncate(x(row)))
        }),
        Kind::Text => read::<Int64Type>(x, DataType::Int64, move |text| {
            let whole = |number| truncate(number).ok_or_else(|| Error::overflow(&DataType::Int64));
            Decimal::parse(text).map(whole).transpose()
        }),
        Kind::Date | Kind::DateTime | Kind::Time => {
            dates::map::<TimestampMicrosecondType, Int64Type>(dates::micros(site.name(), x)?, |t| t.div_euclid(1000))
        }
        _ => return Err(mismatch(site.name(), [&x])),
    })
}

pub(super) fn float(site: &mut CallSite) -> Result<Node> {
    let [x] = site.exactly()?;
    if x.kind() == Kind::Text { Ok(read_floats(x)) } else { x.float("float") }
}

pub(super) fn number(site: &mut CallSite) -> Result<Node> {
    let ([x], format) = site.with_optional()?;
    let pattern = format.map(|format| NumberPattern::new(&site.constant_text(&format, "the format")?)).transpose()?;
    Ok(match pattern {
        // A reader may have recognised the column already, so that there is nothing left to parse.
        _ if x.kind().is_number() => x,
        Some(pattern) => read::<Float64Type>(x.text("number")?, DataType::Float64, move |text| Ok(pattern.parse(text))),
        None => read_floats(x.text("number")?),
    })
}

pub(super) fn decimal(site: &mut CallSite) -> Result<Node> {
    let ([x], places) = site.with_optional()?;
    let places = places.map(|places| site.places(&places, 0)).transpose()?;
    let x = x.beside_decimal();
    let scale = places.unwrap_or_else(|| match (x.kind(), x.value()) {
        (_, Some(Value::Text(text))) => Decimal::parse(text.trim()).map_or(0, |number| number.scale),
        (Kind::Float | Kind::Text, _) => DEFAULT_SCALE,
        (kind, _) => kind.scale(),
    });
    let data_type = types::decimal(scale);
    let round = move |number: Decimal| number.rounded(scale, Rounding::Nearest);
    Ok(match x.kind() {
        Kind::Null => Node::null(&data_type),
        Kind::Int | Kind::Decimal(_) => Node::strict(Cost::Fallible, [x], data_type.clone(), move |[x], rows| {
            let x = x.decimals();
            rows.checked::<Decimal128Type>(&data_type, |row| round(x(row)))
        }),
        Kind::Float => Node::strict(Cost::Fallible, [x], data_type.clone(), move |[x], rows| {
            let x = x.values::<Float64Type>();
            rows.checked::<Decimal128Type>(&data_type, |row| round(Decimal::nearest_to_float(x(row))?))
        }),
        Kind::Text => read::<Decimal128Type>(x, data_type.clone(), move |text| {
            let is_numeral = || spelling::parse_float(text.as_bytes()).is_some_and(f64::is_finite);
            let digits = match Decimal::parse(text) {
                Some(number) if places.is_some() => round(number),
                Some(number) => number.exactly(scale),
                None if is_numeral() => None,
                None => return Ok(None),
            };
            let hint = || format!("{text} does not fit 38 digits with {scale} places; decimal(x,n) rounds to n places");
            digits.map(Some).ok_or_else(|| Error::overflow(&data_type).with_hint(hint()))
        }),
        _ => return Err(mismatch("decimal", [&x])),
    })
}

pub(super) fn string(site: &mut CallSite) -> Result<Node> {
    let ([x], format) = site.with_optional()?;
    let format = format.map(|format| site.constant_text(&format, "the format")).transpose()?;
    Ok(match (x.kind(), format) {
        (Kind::Null, _) | (_, None) => spelled(x),
        (kind, Some(format)) if kind.is_temporal() => {
            let pattern = Pattern::new(&format)?;
            Node::strict(Cost::Fallible, [dates::datetime("string", x)?], DataType::Utf8, move |[x], rows| {
                let x = x.moments();
                rows.texts(|row, out| pattern.write_moment(out, x(row)))
            })
        }
        (kind, Some(format)) if kind.is_number() => {
            let pattern = NumberPattern::new(&format)?;
            Node::strict(Cost::Fallible, [x], DataType::Utf8, move |[x], rows| {
                let floats = x.array.as_primitive_opt::<Float64Type>();
                let exact = x.decimals();
                rows.texts(|row, out| {
                    match floats.map_or_else(|| Some(exact(row)), |x| Decimal::nearest_to_float(x.value(row))) {
                        Some(number) => pattern.write(out, number),
                        None => spelling::write_value(out, &x.array, row),
                    }
                })
            })
        }
        _ => return Err(mismatch("string(x,format)", [&x])),
    })
}

/// A value of any type as text.
pub(super) fn spelled(x: Node) -> Node {
    if x.kind() == Kind::Text {
        return x.convert(&DataType::Utf8);
    }
    let x = if x.kind() == Kind::Float && x.subtype == Subtype::Float32 { x.convert(&DataType::Float32) } else { x };
    let node = Node::strict(Cost::High, [x], DataType::Utf8, |[x], rows| types::to_text(&x.array, rows.limit));
    node.folded().unwrap_or(node)
}

pub(super) fn date(site: &mut CallSite) -> Result<Node> {
    match &site.all()?[..] {
        [x] if x.kind() == Kind::Date => Ok(x.clone()),
        [year, month, day] => date_of("date", [year, month, day]),
        args => dates::days("date", moment(site, args, Kind::Date)?),
    }
}

pub(super) fn datetime(site: &mut CallSite) -> Result<Node> {
    let (date, time) = match &site.all()?[..] {
        [date, time] if time.kind() == Kind::Time => (dates::days("datetime", date.clone())?, time.clone()),
        [year, month, day, hour, minute, second] => {
            (date_of("datetime", [year, month, day])?, time_of("datetime", [hour, minute, second])?)
        }
        args => return moment(site, args, Kind::DateTime),
    };
    let form = time.time_form();
    Ok(Node::strict(Cost::Fallible, [date, time], form.datetime(), move |[date, time], rows| {
        let date = date.values::<Date32Type>();
        let time = time.ticks();
        rows.checked_ticks(&form.datetime(), |row| {
            i64::from(date(row)).checked_mul(MICROS_PER_DAY * form.ticks_per_micro())?.checked_add(time(row))
        })
    }))
}

pub(super) fn time(site: &mut CallSite) -> Result<Node> {
    let moment = match &site.all()?[..] {
        [x] if x.kind() == Kind::Time => return Ok(x.clone()),
        [x] if x.kind() == Kind::Text => read_moments(x.clone(), form_of_constant(x), Kind::Time, |text| {
            Moment::parse_time(text.as_bytes())
                .or_else(|| loose_datetime(text))
                .or_else(|| loose_datetime(&format!("1970-1-1 {text}")))
        }),
        [hour, minute, second] => return time_of("time", [hour, minute, second]),
        args => moment(site, args, Kind::Time)?,
    };
    let form = moment.time_form();
    Ok(Node::strict(Cost::High, [moment], form.time(), move |[moment], rows| {
        let moment = moment.moments();
        rows.checked_ticks(&form.time(), |row| {
            form.ticks(Moment { micros: split_micros(moment(row).micros).1, ..moment(row) })
        })
    }))
}

/// The datetime that `x` or `s,format` stands for; a number counts milliseconds since 1970.
fn moment(site: &CallSite, args: &[Node], result: Kind) -> Result<Node> {
    match args {
        // A field with advice holds dates that are spelled in another way, which would all become null.
        [x] if x.kind() == Kind::Text && !x.text_kind.is_lookalike() => {
            Ok(read_moments(x.clone(), form_of_constant(x), result, loose_datetime))
        }
        [x] if x.kind().is_number() => {
            let epoch = Node::literal(Value::DateTime(0));
            Ok(crate::eval::arithmetic::move_micros(epoch, x.clone().integer(site.name())?, 1000))
        }
        // A reader may have recognised the column already, so that there is nothing left to parse.
        [x, format] if x.kind().is_temporal() => {
            check_spells(site, &site.constant_text(format, "the format")?, x.kind(), result)?;
            dates::datetime(site.name(), x.clone())
        }
        [x] => dates::datetime(site.name(), x.clone()),
        [text, format] => {
            let pattern = Pattern::new(&site.constant_text(format, "the format")?)?;
            let (text, form) = (text.clone().text(site.name())?, pattern.form());
            Ok(read_moments(text, form, result, move |text| pattern.parse_moment(text.as_bytes())))
        }
        _ => Err(site.usage()),
    }
}

/// The form of the datetime or time that constant text spells. What a column will hold is not known.
fn form_of_constant(text: &Node) -> TimeForm {
    let value = text.value().and_then(|text| Value::parse_temporal(text.as_str()?.trim_ascii()));
    value.map_or(TimeForm::PLAIN, |value| TimeForm::of(&value.data_type()))
}

/// Parses each text as a datetime of this `form`, for a `result` that may need only its date.
fn read_moments(
    text: Node,
    form: TimeForm,
    result: Kind,
    parse: impl Fn(&str) -> Option<Moment> + Send + Sync + 'static,
) -> Node {
    let form = if result == Kind::Date { TimeForm::PLAIN } else { form };
    let ticks = move |text: &str| {
        let Some(moment) = parse(text) else { return Ok(None) };
        let nanos = if result == Kind::Date { 0 } else { moment.nanos };
        let hint = || format!("{text} does not fit: a format with SSSSSSSSS reads nanoseconds, from 1678 to 2261");
        let ticks = form.ticks(Moment { nanos, is_instant: false, ..moment });
        ticks.map(Some).ok_or_else(|| Error::overflow(&DATETIME).with_hint(hint()))
    };
    Node::strict(Cost::Fallible, [text], form.datetime(), move |[text], rows| {
        let text = text.texts();
        rows.try_ticks(&form.datetime(), |row| ticks(text(row).trim_ascii()))
    })
}

/// Checks a `format` that is given with a `value` which is no longer text.
///
/// It changes nothing, which is right only if reading by it would have given the same `result`. Anything else, such
/// as a zone or "yyyy-MM", was meant to convert the value.
fn check_spells(site: &CallSite, format: &str, value: Kind, result: Kind) -> Result<()> {
    /// 2013-02-25 15:28, in which no part is at its default.
    const SAMPLE: i64 = 1_361_806_080 * spelling::MICROS_PER_SECOND;
    let read_back = Pattern::new(format).ok().and_then(|pattern| {
        let mut text = Vec::new();
        pattern.write(&mut text, SAMPLE);
        pattern.parse(&text)
    });
    let (day, time) = split_micros(SAMPLE);
    let is_needed = |other_part| value != other_part && result != other_part;
    let keeps = |(read_day, read_time)| {
        (read_day == day || !is_needed(Kind::Time)) && (read_time == time || !is_needed(Kind::Date))
    };
    if read_back.map(split_micros).is_some_and(keeps) {
        return Ok(());
    }
    let error = Error::arguments(site.name(), format!("text to read by \"{format}\", and this value is read already"));
    Err(error.with_hint("string(x,format) writes by a format, and pdate(x) finds the start of a period"))
}

/// A datetime in the standard spelling, or with slashes or without leading zeros.
fn loose_datetime(text: &str) -> Option<Moment> {
    static PATTERNS: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
        let with_times = |date| ["", " HH:mm:ss", " HH:mm"].map(|time| Pattern::new(&format!("{date}{time}")));
        ["yyyy-MM-dd", "yyyy/MM/dd"].into_iter().flat_map(with_times).flatten().collect()
    });
    Moment::parse(text.as_bytes()).or_else(|| PATTERNS.iter().find_map(|pattern| pattern.parse_moment(text.as_bytes())))
}

fn date_of(function: &str, parts: [&Node; 3]) -> Result<Node> {
    of_parts::<Date32Type>(function, parts, |year, month, day| days_from_civil(year.try_into().ok()?, month, day))
}

fn time_of(function: &str, parts: [&Node; 3]) -> Result<Node> {
    of_parts::<Time64MicrosecondType>(function, parts, |hour, minute, second| {
        time_of_day(hour.try_into().ok()?, minute, second)
    })
}

/// A value made of three integers, or null where they make none.
fn of_parts<T: ArrowPrimitiveType>(
    function: &str,
    parts: [&Node; 3],
    make: fn(i64, u32, u32) -> Option<T::Native>,
) -> Result<Node> {
    let [a, b, c] = parts.map(|part| part.clone().integer(function));
    Ok(Node::strict(Cost::Fallible, [a?, b?, c?], T::DATA_TYPE, move |[a, b, c], rows| {
        let (a, b, c) = (a.ints(), b.ints(), c.ints());
        rows.values::<T>(|row| make(a(row), b(row).try_into().ok()?, c(row).try_into().ok()?))
    }))
}

fn read_floats(text: Node) -> Node {
    read::<Float64Type>(text, DataType::Float64, |text| Ok(spelling::parse_float(text.as_bytes())))
}

/// Parses each text without the spaces around it.
fn read<T: ArrowPrimitiveType>(
    text: Node,
    data_type: DataType,
    parse: impl Fn(&str) -> Result<Option<T::Native>> + Send + Sync + 'static,
) -> Node {
    Node::strict(Cost::Fallible, [text], data_type.clone(), move |[text], rows| {
        let text = text.texts();
        rows.try_values::<T>(&data_type, |row| parse(text(row).trim_ascii()))
    })
}
