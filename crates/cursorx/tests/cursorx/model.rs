//! Random tables, and the plainest way to compute on them.

use std::cmp::Ordering;

use cursorx::Value;
use fastrand::Rng;

pub type Row = Vec<Value>;
pub type Rows = Vec<Row>;

#[derive(Clone)]
pub struct Sample {
    pub names: Vec<String>,
    pub rows: Rows,
}

/// The places of a random table's fields. `id` is the row's number; the others repeat and may be null.
pub const ID: usize = 0;
pub const INT: usize = 1;
pub const FLOAT: usize = 2;
pub const TEXT: usize = 3;
pub const NAMES: [&str; 7] = ["id", "int", "float", "text", "date", "decimal", "flag"];

impl Sample {
    pub fn random(random: &mut Rng, most_rows: usize) -> Self {
        let count = if random.u8(..8) == 0 { random.usize(..3) } else { random.usize(..most_rows) };
        let spread = *random.choice(&[1, 3, 40, 100_000]).unwrap();
        let (null_rate, prefix) =
            (*random.choice(&[0, 0, 2, 10]).unwrap(), "shared prefix, ".repeat(random.usize(..4)));
        let row = |id: usize| {
            let mut values = vec![Value::Int(id as i64)];
            for field in 1..NAMES.len() {
                let number = random.i64(-spread..=spread);
                let value = match field {
                    INT => Value::Int(number),
                    // Quarters add up exactly in any order.
                    FLOAT => Value::Float(number as f64 / 4.0),
                    TEXT => Value::Text(format!(
                        "{prefix}{}{}",
                        ["", "é", "\"", "z\n"][number.rem_euclid(4) as usize],
                        "ab".repeat((number / 4).rem_euclid(3) as usize) + &(number / 12).to_string()
                    )),
                    4 => Value::Date(number as i32),
                    5 => Value::Decimal { digits: i128::from(number) * 7, scale: 2 },
                    _ => Value::Bool(number > 0),
                };
                values.push(if random.u8(..20) < null_rate { Value::Null } else { value });
            }
            values
        };
        Self { names: NAMES.map(String::from).to_vec(), rows: (0..count).map(row).collect() }
    }

    pub fn sorted(mut self, keys: &[Key]) -> Self {
        self.rows.sort_by(|a, b| compare_rows(a, b, keys));
        self
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub field: usize,
    pub descending: bool,
    pub nulls_last: bool,
}

impl Key {
    pub fn rising(field: usize) -> Self {
        Self { field, descending: false, nulls_last: false }
    }

    /// From one to `most` keys on different fields, none of them `id`.
    pub fn random(random: &mut Rng, most: usize) -> Vec<Self> {
        let mut fields: Vec<_> = (1..NAMES.len()).collect();
        random.shuffle(&mut fields);
        fields.truncate(random.usize(1..=most));
        fields.into_iter().map(|field| Self { field, descending: random.bool(), nulls_last: random.bool() }).collect()
    }

    pub fn to_sort_key(self) -> cursorx::SortKey {
        cursorx::SortKey {
            expr: cursorx::col(NAMES[self.field]),
            descending: self.descending,
            nulls_last: self.nulls_last,
        }
    }
}

/// Of two values of one type, with null first.
pub fn compare(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Int(a), Value::Int(b)) => a.cmp(b),
        (Value::Float(a), Value::Float(b)) => a.partial_cmp(b).unwrap(),
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        (Value::Date(a), Value::Date(b)) => a.cmp(b),
        (Value::Decimal { digits: a, .. }, Value::Decimal { digits: b, .. }) => a.cmp(b),
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        _ => b.is_null().cmp(&a.is_null()),
    }
}

pub fn compare_rows(a: &Row, b: &Row, keys: &[Key]) -> Ordering {
    let by_key = |key: &Key| {
        let (a, b) = (&a[key.field], &b[key.field]);
        let is_reversed = if a.is_null() || b.is_null() { key.nulls_last } else { key.descending };
        if is_reversed { compare(b, a) } else { compare(a, b) }
    };
    keys.iter().map(by_key).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

type Reduce = fn(&[Row]) -> Value;

fn values(rows: &[Row], field: usize) -> Vec<Value> {
    rows.iter().map(|row| row[field].clone()).filter(|value| !value.is_null()).collect()
}

fn sorted(rows: &[Row], field: usize) -> Vec<Value> {
    let mut values = values(rows, field);
    values.sort_by(compare);
    values
}

fn distinct(rows: &[Row], field: usize) -> Value {
    Value::Int(sorted(rows, field).chunk_by(|a, b| a == b).count() as i64)
}

fn numbers(rows: &[Row], field: usize) -> Option<Vec<f64>> {
    let number = |value: &Value| value.as_int().map(|int| int as f64).or(value.as_float()).unwrap();
    Some(sorted(rows, field).iter().map(number).collect::<Vec<_>>()).filter(|numbers| !numbers.is_empty())
}

fn median(rows: &[Row], field: usize) -> Value {
    numbers(rows, field).map(|all| (all[(all.len() - 1) / 2] + all[all.len() / 2]) / 2.0).into()
}

/// The id of the row that comes `nth` by `key`, among those that have it.
fn ranked(rows: &[Row], key: Key, nth: usize) -> Value {
    let mut rows: Vec<_> = rows.iter().filter(|row| !row[key.field].is_null()).collect();
    rows.sort_by(|a, b| compare_rows(a, b, &[key]));
    rows.get(nth).map_or(Value::Null, |row| row[ID].clone())
}

/// Aggregates as they are written, each with its answer for a group.
pub const AGGREGATES: [(&str, Reduce); 25] = [
    ("count(~)", |rows| Value::Int(rows.len() as i64)),
    ("count(flag)", |rows| Value::Int(rows.iter().filter(|row| row[6] == Value::Bool(true)).count() as i64)),
    ("sum(int)", |rows| numbers(rows, INT).map(|all| all.iter().sum::<f64>() as i64).into()),
    ("sum(float)+0.0", |rows| numbers(rows, FLOAT).map(|all| all.iter().sum::<f64>() + 0.0).into()),
    ("avg(int)", |rows| numbers(rows, INT).map(|all| all.iter().sum::<f64>() / all.len() as f64).into()),
    ("min(text)", |rows| sorted(rows, TEXT).first().cloned().unwrap_or(Value::Null)),
    ("max(date)", |rows| sorted(rows, 4).pop().unwrap_or(Value::Null)),
    ("min(float)", |rows| sorted(rows, FLOAT).first().cloned().unwrap_or(Value::Null)),
    ("max(decimal)", |rows| sorted(rows, 5).pop().unwrap_or(Value::Null)),
    ("max(flag)", |rows| sorted(rows, 6).pop().unwrap_or(Value::Null)),
    ("first(text)", |rows| values(rows, TEXT).first().cloned().unwrap_or(Value::Null)),
    ("last(int)", |rows| values(rows, INT).pop().unwrap_or(Value::Null)),
    ("icount(text)", |rows| distinct(rows, TEXT)),
    ("icount(date)", |rows| distinct(rows, 4)),
    ("median(int)", |rows| median(rows, INT)),
    ("median(float)", |rows| median(rows, FLOAT)),
    ("maxp(text).id", |rows| ranked(rows, Key { descending: true, ..Key::rising(TEXT) }, 0)),
    ("top(3;date).m(3).id", |rows| ranked(rows, Key::rising(4), 2)),
    ("top(-2,int).m(2)", |rows| sorted(rows, INT).into_iter().rev().nth(1).unwrap_or(Value::Null)),
    ("top(3,float).m(2)", |rows| sorted(rows, FLOAT).into_iter().nth(1).unwrap_or(Value::Null)),
    ("max(text)", |rows| sorted(rows, TEXT).pop().unwrap_or(Value::Null)),
    ("first(date)", |rows| values(rows, 4).first().cloned().unwrap_or(Value::Null)),
    ("count(text)", |rows| Value::Int(values(rows, TEXT).len() as i64)),
    ("sum(decimal)", |rows| {
        let digits = |value: &Value| if let Value::Decimal { digits, .. } = value { *digits } else { 0 };
        let sum = values(rows, 5).iter().map(digits).reduce(|sum, digits| sum + digits);
        sum.map_or(Value::Null, |digits| Value::Decimal { digits, scale: 2 })
    }),
    ("max(id)-min(id)", |rows| numbers(rows, ID).map(|all| (all[all.len() - 1] - all[0]) as i64).into()),
];

/// One row for each run of equal `keys`; one row in all if there are none.
pub fn reduce_runs(rows: &[Row], keys: &[Key], aggregates: &[(&str, Reduce)]) -> Rows {
    let runs: Vec<_> =
        if keys.is_empty() { vec![rows] } else { rows.chunk_by(|a, b| compare_rows(a, b, keys).is_eq()).collect() };
    let row = |run: &[Row]| {
        keys.iter()
            .map(|key| run[0][key.field].clone())
            .chain(aggregates.iter().map(|(_, reduce)| reduce(run)))
            .collect()
    };
    runs.into_iter().map(row).collect()
}

/// A few of the aggregates, and their text with names of their own.
pub fn random_aggregates(random: &mut Rng) -> (Vec<(&'static str, Reduce)>, Vec<String>) {
    let count = random.usize(1..5);
    let chosen = random.choose_multiple(AGGREGATES, count);
    let named = chosen.iter().enumerate().map(|(at, (text, _))| format!("{text}:y{at}")).collect();
    (chosen, named)
}
