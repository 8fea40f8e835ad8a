//! Random pipelines on random tables, held to a row-by-row model across set-ups and formats.

use cursorx::prelude::*;
use cursorx::{Flow, Result};
use fastrand::Rng;

use crate::model::{FLOAT, ID, INT, Key, NAMES, Row, Rows, Sample, compare_rows};
use crate::setups::Setup;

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
}

impl Step {
    pub fn random(random: &mut Rng) -> Self {
        let keys = Key::random(random, 2);
        match random.u8(..11) {
            0 => Self::Above(random.i64(-3..2)),
            1 => Self::EveryThird,
            2 => Self::AddId,
            3 => Self::Neighbour(random.i64(-9..9)),
            4 => Self::RunningSum(keys[0]),
            5 => Self::Rank(keys[0], keys[keys.len() - 1], random.bool()),
            6 | 7 => Self::Sort(keys),
            8 => Self::Limit(random.usize(..300)),
            9 => Self::FirstOfRuns(keys[0]),
            _ => Self::Twice,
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
            Self::Neighbour(offset) => set(3, &|at| {
                before.get(at.wrapping_add_signed(*offset as isize)).map_or(Value::Null, |row| row[3].clone())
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

pub fn random_steps(random: &mut Rng) -> Vec<Step> {
    (0..random.usize(1..6)).map(|_| Step::random(random)).collect()
}

/// The extensions of the formats that this build writes and reads.
fn formats() -> Vec<&'static str> {
    let optional = [
        (cfg!(feature = "gzip"), "csv.gz"),
        (cfg!(feature = "zstd"), "txt.zst"),
        (cfg!(feature = "parquet"), "ctx"),
        (cfg!(feature = "parquet"), "parquet"),
    ];
    ["csv", "txt", "btx", "arrow"]
        .into_iter()
        .chain(optional.into_iter().filter_map(|(is_built, name)| is_built.then_some(name)))
        .collect()
}

fn is_text(format: &str) -> bool {
    format.starts_with("csv") || format.starts_with("txt")
}

#[test]
fn random_pipelines_equal_the_model() {
    let (folder, formats) = (tempfile::tempdir().unwrap(), formats());
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let (sample, steps) = (Sample::random(&mut random, 300), random_steps(&mut random));
        let [from, to] = [0; 2].map(|_| formats.get(random.usize(..formats.len() + 3)));
        // Stored formats buffer whole blocks, for which the leanest set-ups leave no room.
        let is_stored = [from, to].into_iter().flatten().any(|format| !is_text(format));
        let setup = Setup::numbered(if is_stored { [0, 1, 5][seed as usize % 3] } else { seed });
        let through = |cursor: Cursor, name: &str, format: Option<&&str>| {
            let Some(format) = format else { return Ok(cursor) };
            let path = folder.path().join(format!("{name}.{format}"));
            cursor.export(&path)?;
            let declared = [
                FieldSpec::rest(),
                FieldSpec::named("decimal").typed(FieldType::Decimal).format("2"),
                ("text", FieldType::Text).into(),
            ];
            setup.job.file(path).fields(declared.into_iter().filter(|_| is_text(format))).cursor()
        };
        let cursor = through(setup.cursor(&sample), "in", from)
            .and_then(|cursor| steps.iter().try_fold(cursor, |cursor, step| step.attach(cursor)));
        let expected = steps.iter().fold(sample.rows, |rows, step| step.apply(rows));
        setup.check(
            cursor.and_then(|cursor| through(cursor, "out", to)),
            &expected,
            format!("seed {seed}: {from:?} {steps:?} {to:?}"),
        );
    }
}
