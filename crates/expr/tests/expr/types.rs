//! How types meet, and casts that lose nothing.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Int32Type};
use cursorx_expr::Value;
use cursorx_expr::types::*;
use fastrand::Rng;

fn cast(value: impl Into<Value>, to: &DataType) -> String {
    match cast_exact(&value.into().to_array(1), to) {
        Ok(column) => Value::from_array(&column, 0).to_string(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn common_types() {
    assert_eq!(common(&DataType::Int64, &decimal(2)), Some(decimal(2)));
    assert_eq!(common(&list(&DataType::Null), &list(&DataType::Date32)), Some(list(&DataType::Date32)));
    assert_eq!(common(&DATETIME, &DataType::Date32), Some(DATETIME));
    assert_eq!(common(&DataType::Utf8, &DataType::Int64), None);
}

#[test]
fn a_cast_keeps_the_value_or_shows_it() {
    assert_eq!(cast(2.0, &DataType::Int64), "2");
    assert_eq!(cast(0.1, &decimal(3)), "0.100");
    assert_eq!(cast("2020-01-02", &DATETIME), "2020-01-02 00:00:00");
    assert_eq!(cast(7, &DataType::Int8), "7");
    assert_eq!(cast(2.75, &DataType::Int64), "cannot convert 2.75 to integer without loss");
    assert_eq!(cast(i64::MAX, &DataType::Float64), "cannot convert 9223372036854775807 to float without loss");
    assert_eq!(cast(300, &DataType::Int8), "cannot convert 300 to Int8 without loss");
    assert_eq!(cast(true, &DataType::Date32), "cannot apply `cast` to boolean and date");
    assert_eq!(cast(1, &DataType::Binary), "cannot apply `cast` to a number (integer) and Binary");
}

#[test]
fn foreign_types_become_canonical() {
    let zoned = |nanos| Arc::new(TimestampNanosecondArray::from(vec![nanos]).with_timezone("Asia/Tokyo")) as ArrayRef;
    let cases: [(ArrayRef, &str); 6] = [
        (create_array!(UInt64, [u64::MAX]), "18446744073709551615"),
        (create_array!(Utf8View, ["a"]), "a"),
        (Arc::new(TimestampMicrosecondArray::from(vec![1]).with_timezone("Asia/Tokyo")), "1970-01-01 00:00:00.000001Z"),
        (Arc::new(Time32SecondArray::from(vec![61])), "00:01:01"),
        (Arc::new(Decimal64Array::from(vec![150]).with_precision_and_scale(9, 2).unwrap()), "1.50"),
        (Arc::new(LargeListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), None])])), "[1,null]"),
    ];
    for (column, expected) in cases {
        let value = Value::from_array(&cast_exact(&column, &canonical(column.data_type())).unwrap(), 0);
        assert!(!matches!(value, Value::Other(_)));
        assert_eq!([value.to_string(), Value::from_array(&column, 0).to_string()], [expected; 2]);
    }
    assert!(cast_exact(&zoned(1), &DATETIME).is_err());
    assert_eq!(Value::from_array(&zoned(1), 0).to_string(), "1970-01-01 00:00:00.000000001Z");
}

#[test]
fn a_quotient_is_within_half_a_unit() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..2000 {
        let (a, b) = (rng.i128(-99_999..99_999), rng.i128(1..999) * [1, -1][rng.usize(..2)]);
        let quotient = divide_decimal((a, 2), (b, 1), 16).unwrap();
        assert!(2 * (quotient * b - a * 10_i128.pow(15)).abs() <= b.abs());
        let padding = 10_i128.pow(30);
        assert_eq!(divide_decimal((a * padding, 2), (b * padding, 1), 16).unwrap(), quotient);
    }
    assert_eq!(divide_decimal((-5, 0), (2, 0), 0).unwrap(), -3);
    assert!(divide_decimal((10_i128.pow(30), 0), (1, 0), 16).is_err());
}
