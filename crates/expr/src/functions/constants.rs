//! A hash index over many constants, built once when an expression is bound.

use std::hash::Hash;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::*;
use foldhash::HashMap;

use crate::eval::{Cost, Node, Operand, Rows, booleans, compare};
use crate::types::{self, DATETIME, Kind, TIME, TimeForm};
use crate::{BinaryOp, Result, Value, spelling};

/// Up to this many constants are each compared with the whole column, in vectorised passes; more are hashed.
pub(super) const MAX_COMPARED: usize = 6;

/// [`MAX_COMPARED`] for a test of `wanted` that needs no position. A pass over narrow values is quicker.
pub(super) fn max_tested(wanted: &Node) -> usize {
    if matches!(wanted.kind(), Kind::Int | Kind::Date) { 16 } else { MAX_COMPARED }
}

/// What a search gives for each row.
#[derive(Clone, Copy)]
pub(super) enum Answer {
    IsFound,
    /// From 1, or null.
    Position,
}

/// Searches `constants`, taken one after another, for the first that equals `wanted` as by `==`.
///
/// Equal values hash alike only within one type, so the constants are converted to the type of `wanted`. One that
/// has no exact counterpart there, such as 2.5 among integers, equals no row and is left out. `None` means that
/// the type cannot be hashed.
pub(super) fn search(constants: &[ArrayRef], wanted: &Node, answer: Answer) -> Result<Option<Node>> {
    let constants: Vec<_> = constants.iter().map(|part| wanted.subtype.read(part)).collect();
    let present = || constants.iter().filter(|part| part.logical_null_count() < part.len());
    for part in present() {
        // The comparison is bound only for its type errors.
        let first = Rows::of(part).valid().next().unwrap_or(0);
        compare::bind(BinaryOp::Eq, wanted.clone(), Node::constant(part.slice(first, 1)))?;
    }
    // Text would be read in microseconds below.
    if present().any(|part| TimeForm::of(part.data_type()).has_nanos) && wanted.kind() == Kind::Text {
        return Ok(None);
    }
    let kinds: Vec<_> = present().map(|part| Kind::of(part.data_type())).collect();
    let wanted = match (wanted.kind(), kinds.iter().any(|kind| kind.is_temporal())) {
        (Kind::Text, true) if kinds.contains(&Kind::Text) => return Ok(None),
        (Kind::Text, true) => wanted.clone().convert(if kinds.contains(&Kind::Time) { &TIME } else { &DATETIME }),
        _ => wanted.clone(),
    };
    let data_type = types::logical(wanted.data_type());
    if !is_hashable(&data_type) {
        return Ok(None);
    }
    let mut index = Index { runs: Vec::new(), null_position: None, wanted, answer };
    let mut before = 0;
    for part in &constants {
        index.add(part, before, &data_type)?;
        before += part.len();
    }
    Ok(Some(match Kind::of(&data_type) {
        Kind::Int => index.of_numbers::<Int64Type, _>(|int| int),
        Kind::Decimal(_) => index.of_numbers::<Decimal128Type, _>(|digits| digits),
        Kind::Date => index.of_numbers::<Date32Type, _>(|days| days),
        Kind::DateTime | Kind::Time => index.of_moments(),
        // All NaNs are one value, and adding zero turns -0.0 into 0.0.
        Kind::Float => index.of_numbers::<Float64Type, _>(|x| if x.is_nan() { f64::NAN } else { x + 0.0 }.to_bits()),
        Kind::Text => index.of_texts(),
        _ => index.of_spellings(&data_type),
    }))
}

/// Records and lists are hashed as they are spelled, which would tell -0.0 from 0.0.
fn is_hashable(data_type: &DataType) -> bool {
    let is_spelled_once =
        |member: &FieldRef| Kind::of(member.data_type()) != Kind::Float && is_hashable(member.data_type());
    match data_type {
        DataType::List(member) => is_spelled_once(member),
        DataType::Struct(members) => members.iter().all(is_spelled_once),
        _ => !matches!(Kind::of(data_type), Kind::Null | Kind::Other),
    }
}

struct Index {
    /// The constants in the type of `wanted`, each array with the number of constants before it.
    runs: Vec<(ArrayRef, usize)>,
    null_position: Option<i64>,
    wanted: Node,
    answer: Answer,
}

impl Index {
    fn add(&mut self, part: &ArrayRef, before: usize, to: &DataType) -> Result<()> {
        let rows = Rows::of(part);
        let first_null = (0..part.len()).find(|row| !rows.is_valid(*row));
        self.null_position = self.null_position.or(first_null.map(|row| (before + row + 1) as i64));
        match types::cast_exact(part, to) {
            Ok(all) => self.runs.push((all, before)),
            Err(error) => {
                // Text that is no date is an error, as in a comparison, and not just a miss.
                let is_misspelt = |text| {
                    let is_time = |value: Value| Kind::of(&value.data_type()) == Kind::Time;
                    Value::parse_temporal(text).map(is_time) != Some(Kind::of(to) == Kind::Time)
                };
                let is_read = types::is_text(part.data_type()) && Kind::of(to).is_temporal();
                if is_read && rows.valid().filter_map(|row| types::text_at(part, row)).any(is_misspelt) {
                    return Err(error);
                }
                let exact = |row| Some((types::cast_exact(&part.slice(row, 1), to).ok()?, before + row));
                self.runs.extend(rows.valid().filter_map(exact));
            }
        }
        Ok(())
    }

    /// The position of the first constant with each key.
    fn positions<K: Hash + Eq>(&self, key: impl Fn(&ArrayRef, usize) -> K) -> HashMap<K, i64> {
        let mut positions = HashMap::default();
        for (run, before) in &self.runs {
            for row in Rows::of(run).valid() {
                positions.entry(key(run, row)).or_insert((before + row + 1) as i64);
            }
        }
        positions
    }

    fn of_numbers<T: ArrowPrimitiveType, K: Hash + Eq + Send + Sync + 'static>(
        self,
        key: impl Fn(T::Native) -> K + Send + Sync + 'static,
    ) -> Node {
        let positions = self.positions(|run, row| key(run.as_primitive::<T>().value(row)));
        self.into_node(move |x, probe| {
            let x = x.values::<T>();
            probe.run(|row| positions.get(&key(x(row))).copied())
        })
    }

    fn of_moments(self) -> Node {
        let positions = self.positions(|run, row| types::ticks(run)[row]);
        self.into_node(move |x, probe| {
            let x = x.ticks();
            probe.run(|row| positions.get(&x(row)).copied())
        })
    }

    fn of_texts(self) -> Node {
        let positions = self.positions(|run, row| Box::<str>::from(run.as_string::<i32>().value(row)));
        self.into_node(move |x, probe| {
            let x = x.texts();
            probe.run(|row| positions.get(x(row)).copied())
        })
    }

    fn of_spellings(mut self, data_type: &DataType) -> Node {
        let spell = |array: &ArrayRef, row| {
            let mut json = Vec::new();
            spelling::write_json(&mut json, array, row);
            json
        };
        let positions = self.positions(spell);
        self.wanted = self.wanted.convert(data_type);
        self.into_node(move |x, probe| probe.run(|row| positions.get(&spell(&x.array, row)).copied()))
    }

    fn into_node(self, kernel: impl Fn(&Operand, Probe) -> Result<ArrayRef> + Send + Sync + 'static) -> Node {
        let Self { null_position, wanted, answer, .. } = self;
        let data_type = match answer {
            Answer::IsFound => DataType::Boolean,
            Answer::Position => DataType::Int64,
        };
        Node::apply(Cost::High, [wanted], data_type, move |[x], _| {
            kernel(&x, Probe { rows: Rows::of(&x.array), null_position, answer })
        })
    }
}

/// One batch's search, whatever the type of its keys.
struct Probe {
    rows: Rows,
    null_position: Option<i64>,
    answer: Answer,
}

impl Probe {
    fn run(self, find: impl Fn(usize) -> Option<i64>) -> Result<ArrayRef> {
        let Self { rows, null_position, answer } = self;
        let position = |row| if rows.is_valid(row) { find(row) } else { null_position };
        match answer {
            Answer::IsFound => Ok(booleans(BooleanBuffer::collect_bool(rows.len, |row| position(row).is_some()))),
            Answer::Position => Rows::new(rows.len, None).values::<Int64Type>(position),
        }
    }
}
