//! The conversions that operators and functions apply to their operands unasked.

use arrow::datatypes::DataType;

use super::{Cost, Node};
use crate::original::Subtype;
use crate::spelling::parse_float;
use crate::types::{self, Decimal, Kind};
use crate::{Error, Result, Value};

/// The error for an `operation` that does not take these operands, with the advice that their fields carry.
pub(crate) fn mismatch<'a>(operation: &str, operands: impl IntoIterator<Item = &'a Node> + Clone) -> Error {
    let error = Error::wrong_types(operation, operands.clone().into_iter().map(Node::data_type));
    advise(error, operands.into_iter().find_map(|operand| operand.text_kind.advice()))
}

fn advise(error: Error, hint: Option<&str>) -> Error {
    match hint {
        Some(hint) => error.with_hint(hint),
        None => error,
    }
}

/// Brings values that end in one column, such as the branches of an `if`, to their common type.
pub(crate) fn unify(operation: &str, mut nodes: Vec<Node>) -> Result<(Vec<Node>, DataType)> {
    if nodes.iter().any(|node| matches!(node.kind(), Kind::Decimal(_))) {
        nodes = nodes.into_iter().map(Node::beside_decimal).collect();
    }
    let mut common = Node::null(&DataType::Null);
    for node in &nodes {
        let data_type = types::common(common.data_type(), node.data_type());
        let data_type = data_type.ok_or_else(|| mismatch(operation, [&common, node]))?;
        if data_type != *common.data_type() {
            common = Node::null(&data_type);
            common.text_kind = node.text_kind.clone();
        }
    }
    let data_type = common.data_type().clone();
    Ok((nodes.into_iter().map(|node| node.convert(&data_type)).collect(), data_type))
}

impl Node {
    /// The node as the type `to`. Numbers round to the nearest float; any other loss is an error in evaluation.
    pub(crate) fn convert(self, to: &DataType) -> Node {
        if self.data_type() == to {
            return self;
        }
        let from = self.kind();
        let text_kind = self.text_kind.clone();
        let target = to.clone();
        let node = match Kind::of(to) {
            Kind::Float if from.is_number() => {
                Node::strict(Cost::Low, [self], target, |[x], _| types::to_float(&x.array))
            }
            kind => {
                let cost = match (from, kind) {
                    (Kind::Text, Kind::Text) => Cost::Low,
                    (Kind::Int | Kind::Float | Kind::Decimal(_), Kind::Text) => Cost::High,
                    // An integer has at most 19 digits.
                    (Kind::Int, Kind::Decimal(..=19)) => Cost::Low,
                    (Kind::Int | Kind::Decimal(_), Kind::Decimal(_)) => Cost::Checked,
                    _ => Cost::Fallible,
                };
                Node::strict(cost, [self], to.clone(), move |[x], rows| {
                    rows.limit.check_decoded(&x.array)?;
                    types::cast_exact(&x.array, &target).map_err(|error| advise(error, text_kind.advice()))
                })
            }
        };
        node.folded().unwrap_or(node)
    }

    /// The node as the type `to`, if it is a constant that loses nothing by that.
    pub(crate) fn exact_constant(&self, to: &DataType) -> Option<Node> {
        types::cast_exact(self.as_constant()?, to).ok().map(Node::constant)
    }

    /// A float constant as a decimal, with the digits as written if it is a literal. Other nodes stay as they are.
    pub(crate) fn beside_decimal(self) -> Node {
        let Some(Value::Float(float)) = self.value() else { return self };
        let written =
            self.span.as_ref().map(|span| span.text()).filter(|text| parse_float(text.as_bytes()) == Some(float));
        match written.and_then(Decimal::parse).or_else(|| Decimal::from_float(float)) {
            Some(Decimal { digits, scale }) => Node::literal(Value::Decimal { digits, scale }),
            None => self,
        }
    }

    /// Constant text as the date, datetime or time that it spells. Other nodes stay as they are.
    pub(crate) fn read_as_temporal(self) -> Node {
        let Some(Value::Text(text)) = self.value() else { return self };
        let Some(value) = Value::parse_temporal(&text) else { return self };
        let is_plain = matches!(value, Value::DateTime(_));
        self.exact_constant(&DataType::Date32).filter(|_| is_plain).unwrap_or_else(|| Node::literal(value))
    }

    /// A constant as what it means beside the values of `other`. Other nodes stay as they are.
    pub(crate) fn beside_subtype(self, other: &Node) -> Node {
        match self.as_constant() {
            Some(row) if other.subtype != Subtype::Plain => Node::constant(other.subtype.read(row)),
            _ => self,
        }
    }

    /// The node as an argument that must be text, which a number is by its digits.
    pub(crate) fn text(self, function: &str) -> Result<Node> {
        match self.kind() {
            Kind::Text => Ok(self),
            _ => self.number_as(function, &DataType::Utf8),
        }
    }

    /// The node as an argument that must be a whole number.
    pub(crate) fn integer(self, function: &str) -> Result<Node> {
        self.number_as(function, &DataType::Int64)
    }

    pub(crate) fn float(self, function: &str) -> Result<Node> {
        self.number_as(function, &DataType::Float64)
    }

    fn number_as(self, function: &str, to: &DataType) -> Result<Node> {
        if self.kind().is_number() || self.kind() == Kind::Null {
            Ok(self.convert(to))
        } else {
            Err(mismatch(function, [&self]))
        }
    }
}
