//! Functions that fold the list in each row. Like the aggregates of the same names, they skip nulls.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, UInt32Type, i256};

use super::{CallSite, membership, misplaced_aggregate};
use crate::eval::branch::Choice;
use crate::eval::{Cost, Limit, Members, Node, Operand, Rows, compare, mismatch, nested, unify};
use crate::types::{self, Decimal, Kind};
use crate::{Error, Result, spelling};

pub(super) fn len(list: Node) -> Node {
    Node::strict(Cost::Low, [list], DataType::Int64, |[list], rows| {
        let lengths = list.array.as_list::<i32>().offsets().lengths();
        Ok(rows.column::<Int64Type>(&DataType::Int64, lengths.map(|len| len as i64).collect()))
    })
}

pub(super) fn member(site: &mut CallSite) -> Result<Node> {
    let [list, position] = site.exactly()?;
    let DataType::Map(entries, _) = list.data_type().clone() else { return nested::index(list, position) };
    let DataType::Struct(entries) = entries.data_type() else { return Err(mismatch("m", [&list])) };
    site.binder.share(list, |binder, maps| {
        let [keys, values] = nested::keys_and_values(&maps, entries);
        nested::index(values, membership::position(binder, keys, position)?)
    })
}

pub(super) fn join(list: &Node, separator: Node) -> Result<Node> {
    Ok(Node::strict(Cost::High, [list.clone(), separator], DataType::Utf8, |[list, separator], rows| {
        let members = Members::of(&list.array)?;
        let separator = separator.texts();
        let limit = rows.limit;
        rows.try_texts(0, |row, out| {
            for (index, at) in members.range(list.index(row)).enumerate() {
                out.extend_from_slice(if index > 0 { separator(row).as_bytes() } else { b"" });
                spelling::write_value(out, &members.values, at);
                limit.check(out.len())?;
            }
            Ok(())
        })
    }))
}

pub(super) fn count(site: &mut CallSite) -> Result<Node> {
    let (list, _) = only_list(site)?;
    Ok(fold(list, DataType::Int64, |lists, rows| {
        let counts = lists.values.truth(lists.values.array.len());
        rows.values::<Int64Type>(|row| Some(lists.present(row).filter(|at| counts.value(*at)).count() as i64))
    }))
}

pub(super) fn sum(site: &mut CallSite) -> Result<Node> {
    let (list, member_type) = only_list(site)?;
    Ok(match Kind::of(&member_type) {
        Kind::Null => Node::null(&member_type),
        Kind::Float => fold(list, member_type, |lists, rows| rows.values::<Float64Type>(|row| lists.float_sum(row))),
        Kind::Int => fold(list, member_type, |lists, rows| {
            let narrow = |sum: i128| sum.try_into().map_err(|_| Error::overflow(&DataType::Int64));
            rows.try_values::<Int64Type>(&DataType::Int64, |row| lists.exact_sum(row)?.map(narrow).transpose())
        }),
        Kind::Decimal(_) => fold(list, member_type.clone(), move |lists, rows| {
            rows.try_values::<Decimal128Type>(&member_type, |row| lists.exact_sum(row))
        }),
        _ => return Err(Error::wrong_types("sum", [&member_type])),
    })
}

pub(super) fn avg(site: &mut CallSite) -> Result<Node> {
    let (list, member_type) = only_list(site)?;
    Ok(match Kind::of(&member_type) {
        Kind::Null => Node::null(&member_type),
        kind @ (Kind::Int | Kind::Float) => fold(list, DataType::Float64, move |lists, rows| {
            rows.try_values::<Float64Type>(&DataType::Float64, |row| {
                let sum =
                    if kind == Kind::Int { lists.exact_sum(row)?.map(|n| n as f64) } else { lists.float_sum(row) };
                Ok(sum.map(|sum| sum / lists.present(row).count() as f64))
            })
        }),
        Kind::Decimal(scale) => {
            let places = types::quotient_scale(scale);
            fold(list, types::decimal(places), move |lists, rows| {
                rows.try_values::<Decimal128Type>(&types::decimal(places), |row| {
                    let count = (lists.present(row).count() as i128, 0);
                    lists.exact_sum(row)?.map(|sum| types::divide_decimal((sum, scale), count, places)).transpose()
                })
            })
        }
        _ => return Err(Error::wrong_types("avg", [&member_type])),
    })
}

/// `min` for `Less` and `max` for `Greater`, of a list or of several arguments.
pub(super) fn extreme(site: &mut CallSite, wanted: Ordering) -> Result<Node> {
    let is_unordered = |data_type: &DataType| matches!(Kind::of(data_type), Kind::List | Kind::Record | Kind::Other);
    if site.call.receiver.is_none() && site.exprs()?.len() > 1 {
        let (values, data_type) = unify(site.name(), site.all()?)?;
        if is_unordered(&data_type) || values.iter().any(|value| value.text_kind.is_lookalike()) {
            return Err(mismatch(site.name(), &values));
        }
        let best = values.into_iter().reduce(|best, next| {
            Node::apply(Cost::Low, [best, next], data_type.clone(), move |[best, next], frame| {
                better(best, next, frame.len, wanted, frame.limit())
            })
        });
        return best.ok_or_else(|| site.usage());
    }
    let (list, member_type) = only_list(site)?;
    if is_unordered(&member_type) {
        return Err(Error::wrong_types(site.name(), [&member_type]));
    } else if list.text_kind.is_lookalike() {
        return Err(mismatch(site.name(), [&Node::null(&member_type).of_kind(list.text_kind)]));
    }
    // Round n takes the nth member of every list, so the comparisons are those of whole columns.
    Ok(fold(list, types::logical(&member_type), move |lists, rows| {
        let values = rows.limit.plain(&lists.values.array)?;
        let nth = |n: usize| {
            let places =
                rows.clone().values::<UInt32Type>(|row| lists.members.range(row).nth(n).map(|at| at as u32))?;
            nested::pick(&values, &places, rows.limit)
        };
        let longest = lists.members.offsets.lengths().max().unwrap_or(0);
        (1..longest).try_fold(nth(0)?, |best, n| {
            better(Operand::column(best), Operand::column(nth(n)?), rows.len, wanted, rows.limit)
        })
    }))
}

/// In each row `next` if it stands in the order `wanted` to `best` or `best` is null, and else `best`.
fn better(best: Operand, next: Operand, len: usize, wanted: Ordering, limit: Limit) -> Result<ArrayRef> {
    let beats = if wanted.is_lt() { compare::less(&next, &best, len) } else { compare::less(&best, &next, len) };
    let wins = &(&beats? | &!&best.validity(len)) & &next.validity(len);
    Choice::between(wins, next, best, limit)
}

/// The one argument, which must be a list, and the type of its members. Anything else makes the call an aggregate.
fn only_list(site: &mut CallSite) -> Result<(Node, DataType)> {
    let [list] = site.exactly()?;
    if list.kind() != Kind::List && site.call.receiver.is_none() {
        return Err(misplaced_aggregate(site.name()));
    }
    nested::member_type(site.name(), &list).map(|member_type| (list, member_type))
}

fn fold(
    list: Node,
    data_type: DataType,
    kernel: impl Fn(&Lists, Rows) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Node {
    Node::strict(Cost::Fallible, [list], data_type, move |[list], rows| {
        let members = Members::of(&list.array)?;
        kernel(
            &Lists { values: Operand::column(members.values.clone()), all: Rows::of(&members.values), members },
            rows,
        )
    })
}

struct Lists {
    members: Members,
    values: Operand,
    all: Rows,
}

impl Lists {
    /// Where the members of `row` that are not null are.
    fn present(&self, row: usize) -> impl Iterator<Item = usize> {
        self.members.range(row).filter(|at| self.all.is_valid(*at))
    }

    fn float_sum(&self, row: usize) -> Option<f64> {
        self.present(row).map(self.values.values::<Float64Type>()).reduce(|a, b| a + b)
    }

    /// The digits of the sum of integers or decimals. It is an error only if the result itself does not fit.
    fn exact_sum(&self, row: usize) -> Result<Option<i128>> {
        let terms = self.present(row).map(self.values.decimals()).map(|number| i256::from_i128(number.digits));
        let narrow = |sum: i256| sum.to_i128().filter(|digits| Decimal::fits(*digits));
        let overflow = || Error::overflow(self.values.array.data_type());
        terms.reduce(i256::wrapping_add).map(|sum| narrow(sum).ok_or_else(overflow)).transpose()
    }
}
