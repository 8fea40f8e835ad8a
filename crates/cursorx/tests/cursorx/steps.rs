//! Random verbs, each beside its row-by-row model.

use cursorx::prelude::*;
use cursorx::{Flow, Result};
use fastrand::Rng;

use crate::model::{FLOAT, ID, INT, Key, NAMES, Row, Rows, TEXT, compare_rows};

/// A verb that keeps the fields of a random table.
#[derive(Clone, Debug)]
pub enum Step {
    Above(i64),
    EveryThird,
    AddId,
    Neighbour(i64),
    RunningSum(Key),
    Rank(Key, Key, bool),
    Sort(Vec<Key>),
    Limit(usize),
    FirstOfRuns(Key),
    Twice,
    Pad(usize),
    Append(usize),
}

impl Step {
    /// It may add up to `width` bytes to a row.
    pub fn random(random: &mut Rng, width: usize) -> Self {
        let keys = Key::random(random, 2);
        match random.u8(..13) {
            0 => Self::Above(random.i64(-3..2)),
            1 => Self::EveryThird,
            2 => Self::AddId,
            3 => Self::Neighbour(random.i64(-9..9)),
            4 => Self::RunningSum(keys[0]),
            5 => Self::Rank(keys[0], keys[keys.len() - 1], random.bool()),
            6 | 7 => Self::Sort(keys),
            8 => Self::Limit(random.usize(..300)),
            9 => Self::FirstOfRuns(keys[0]),
            10 => Self::Twice,
            11 => Self::Pad(random.usize(..width)),
            _ => Self::Append(random.usize(..width)),
        }
    }

    pub fn attach<F: Flow>(&self, flow: F) -> Result<F> {
        match self {
            Self::Above(least) => flow.select(col("int").gt(*least)),
            Self::EveryThird => flow.select("# % 3 != 0"),
            Self::AddId => flow.run(["(old = int, int = old + id)"]),
            Self::Neighbour(rows) => flow.run([format!("(near = text[{rows}], text = near)")]),
            Self::RunningSum(key) => flow.run([format!("float = cum(float; {})", NAMES[key.field])]),
            Self::Rank(by, within, dense) => flow.run([format!(
                "id = rank{}({}; {})",
                if *dense { "i" } else { "" },
                NAMES[by.field],
                NAMES[within.field]
            )]),
            Self::Sort(keys) => flow.sortx(keys.iter().map(|key| key.to_sort_key())),
            Self::Limit(rows) => flow.limit(*rows as u64),
            Self::FirstOfRuns(key) => flow.first_of_runs([NAMES[key.field]]),
            Self::Twice => flow.news("[id, id + 1]", ["~:id"].into_iter().chain(NAMES[1..].iter().copied())),
            Self::Pad(width) => flow.run([format!(r#"text = pad(text, "-", {width})"#)]),
            Self::Append(width) => flow.run([format!(r#"text = text + "{}""#, "+".repeat(*width))]),
        }
    }

    pub fn apply(&self, mut rows: Rows) -> Rows {
        let same = |a: &Row, b: &Row, key: &Key| a[key.field] == b[key.field];
        let before = rows.clone();
        let run_start = |at: usize, key: &Key| {
            (0..=at).rev().take_while(|&earlier| same(&before[earlier], &before[at], key)).last().unwrap()
        };
        let mut set = |field: usize, value: &dyn Fn(usize) -> Value| {
            rows.iter_mut().enumerate().for_each(|(at, row)| row[field] = value(at))
        };
        match self {
            Self::Above(least) => rows.retain(|row| row[INT].as_int().is_some_and(|int| int > *least)),
            Self::EveryThird => rows = rows.chunks(3).flat_map(|three| three.iter().take(2).cloned()).collect(),
            Self::AddId => {
                set(INT, &|at| before[at][INT].as_int().zip(before[at][ID].as_int()).map(|(a, b)| a + b).into())
            }
            Self::Neighbour(offset) => set(TEXT, &|at| {
                before.get(at.wrapping_add_signed(*offset as isize)).map_or(Value::Null, |row| row[TEXT].clone())
            }),
            Self::RunningSum(key) => set(FLOAT, &|at| {
                before[run_start(at, key)..=at]
                    .iter()
                    .filter_map(|row| row[FLOAT].as_float())
                    .reduce(|a, b| a + b)
                    .into()
            }),
            Self::Rank(by, within, dense) => set(ID, &|at| {
                let ties: Vec<_> = before[run_start(at, within)..=at].chunk_by(|a, b| same(a, b, by)).collect();
                Value::Int(
                    1 + ties[..ties.len() - 1]
                        .iter()
                        .map(|tied| if *dense { 1 } else { tied.len() as i64 })
                        .sum::<i64>(),
                )
            }),
            Self::Pad(width) => set(TEXT, &|at| {
                let pad = |text: &str| "-".repeat(width.saturating_sub(text.chars().count())) + text;
                before[at][TEXT].as_str().map(pad).into()
            }),
            Self::Append(width) => {
                set(TEXT, &|at| before[at][TEXT].as_str().map(|text| text.to_owned() + &"+".repeat(*width)).into())
            }
            Self::Sort(keys) => rows.sort_by(|a, b| compare_rows(a, b, keys)),
            Self::Limit(count) => rows.truncate(*count),
            Self::FirstOfRuns(key) => rows.dedup_by(|a, b| same(a, b, key)),
            Self::Twice => {
                rows = before
                    .iter()
                    .flat_map(|row| {
                        [row.clone(), [&[Value::from(row[ID].as_int().map(|id| id + 1))], &row[1..]].concat()]
                    })
                    .collect()
            }
        }
        rows
    }
}

pub fn random_steps(random: &mut Rng, width: usize) -> Vec<Step> {
    (0..random.usize(1..6)).map(|_| Step::random(random, width)).collect()
}
