//! Comparing values of the types that the language has no name for, such as bytes and durations.

use arrow::datatypes::{DataType, Decimal128Type, TimeUnit};

use super::{Cost, Node};
use crate::types::{self, Kind};

/// `x` as what it counts as beside the `other` operand of a comparison.
///
/// Beside text it is its spelling, and a duration beside a number is its seconds. A constant beside a decimal of
/// over 38 digits is such a decimal.
pub(super) fn beside(x: Node, other: &Node) -> Node {
    match (x.data_type(), x.kind(), other.kind()) {
        (DataType::Duration(unit), _, other) if other.is_number() => seconds(x.clone(), *unit),
        (DataType::Duration(unit), ..) if matches!(other.data_type(), DataType::Duration(own) if own != unit) => {
            seconds(x.clone(), *unit)
        }
        (_, Kind::Other, Kind::Text) => {
            Node::strict(Cost::High, [x], DataType::Utf8, |[x], rows| types::to_text(&x.array, rows.limit))
        }
        (_, kind, _) if kind.is_number() && matches!(other.data_type(), DataType::Decimal256(..)) => {
            let x = x.beside_decimal();
            x.exact_constant(other.data_type()).unwrap_or(x)
        }
        _ => x,
    }
}

/// Whether the spellings of a type's values have their order, as the digits of bytes do.
pub(super) fn is_ordered_as_spelled(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Binary | DataType::FixedSizeBinary(_))
}

/// Whether `<` means anything between two values of a type. It does not between a month and 30 days.
pub(super) fn is_ordered(data_type: &DataType) -> bool {
    is_ordered_as_spelled(data_type) || data_type.is_primitive() && !matches!(data_type, DataType::Interval(_))
}

fn seconds(duration: Node, unit: TimeUnit) -> Node {
    let data_type = types::decimal(3 * unit as i8);
    Node::strict(Cost::Low, [duration], data_type.clone(), move |[duration], rows| {
        Ok(rows.column::<Decimal128Type>(&data_type, types::ticks(&duration.array).iter().map(|&n| n.into()).collect()))
    })
}
