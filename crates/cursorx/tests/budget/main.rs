//! Random pipelines whose rows outgrow the budget, under an allocator that counts real bytes.
//!
//! The count is the whole process's, so this program has one test.

#[path = "../cursorx/files.rs"]
mod files;
#[allow(dead_code)]
#[path = "../cursorx/model.rs"]
mod model;
#[path = "../cursorx/steps.rs"]
mod steps;

use std::path::PathBuf;

use cursorx::prelude::*;
use cursorx::{ErrorKind, Result};
use fastrand::Rng;
use peak_alloc::PeakAlloc;

use crate::files::{formats, read_back};
use crate::model::{ID, Row, Rows, Sample, TEXT};
use crate::steps::{Step, random_steps};

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

/// A verb may make each of 1,500 rows this much wider, which is several budgets in all.
const WIDTH: usize = 40_000;

/// What workers hold between two verbs is set aside by estimate, which may fall short by a long row or two.
const SLACK: usize = 4 << 20;

const BUDGETS_IN_MIB: [usize; 3] = [16, 23, 24];

/// What is compared of some rows: each one's id and the length of its text.
type Outline = Vec<(Value, Option<usize>)>;

fn outline(row: &Row) -> (Value, Option<usize>) {
    (row[ID].clone(), row[TEXT].as_str().map(str::len))
}

/// Short rows but for one stretch, so that no average tells how large a batch will be.
fn lopsided(random: &mut Rng, kind: usize) -> Sample {
    let mut sample = Sample::random(random, 1500);
    let (count, bytes) = [(0, 0), (300, 60_000), (30, 600_000), (1, 2_400_000)][kind % 4];
    let first = random.usize(..sample.rows.len().max(1));
    for row in sample.rows.iter_mut().skip(first).take(count) {
        row[TEXT] = Value::Text(random.lowercase().to_string().repeat(bytes));
    }
    sample
}

#[derive(Debug)]
struct Case {
    path: PathBuf,
    format: &'static str,
    threads: usize,
    before_channel: Vec<Step>,
    in_channel: Vec<Step>,
    after_channel: Vec<Step>,
}

impl Case {
    /// The cursor's rows, and how many the channel has with text.
    fn model(&self, rows: Rows) -> (Outline, usize) {
        let apply = |rows, steps: &[Step]| steps.iter().fold(rows, |rows, step| step.apply(rows));
        let tapped = apply(rows, &self.before_channel);
        let texts = apply(tapped.clone(), &self.in_channel).iter().filter(|row| !row[TEXT].is_null()).count();
        (apply(tapped, &self.after_channel).iter().map(outline).collect(), texts)
    }

    fn run(&self, budget: usize) -> Result<(Outline, usize)> {
        let job = Context::builder().memory(budget).threads(self.threads).build()?;
        let attach = |cursor, steps: &[Step]| steps.iter().try_fold(cursor, |cursor, step| step.attach(cursor));
        let mut cursor = attach(read_back(&job, &self.path, self.format)?, &self.before_channel)?;
        let channel = self.in_channel.iter().try_fold(cursor.channel()?, |channel, step| step.attach(channel))?;
        let texts = channel.total(["count(len(text) >= 0)"])?;
        let (mut cursor, mut rows) = (attach(cursor, &self.after_channel)?, Outline::new());
        while let Some(batch) = cursor.next_batch()? {
            let row = |at| batch.columns().iter().map(|column| Value::from_array(column, at)).collect();
            rows.extend((0..batch.num_rows()).map(|at| outline(&row(at))));
        }
        Ok((rows, texts.result()?[0].as_int().unwrap() as usize))
    }
}

#[test]
fn a_job_stays_within_its_budget_and_fits_every_larger_one() {
    let (folder, roomy) = (tempfile::tempdir().unwrap(), Context::builder().memory(1 << 30).build().unwrap());
    let (mut fitted, mut refused) = (0, 0);
    for seed in 0..12 {
        let mut random = Rng::with_seed(seed);
        let (sample, format) = (lopsided(&mut random, seed as usize), *random.choice(&formats()).unwrap());
        let [before_channel, in_channel, after_channel] = [2, 2, 2].map(|most| {
            let mut steps = random_steps(&mut random, WIDTH);
            steps.truncate(most);
            steps
        });
        let path = folder.path().join(format!("in.{format}"));
        let case = Case { path, format, threads: random.usize(1..5), before_channel, in_channel, after_channel };
        Table::from_rows(&roomy, sample.names, sample.rows.clone()).unwrap().cursor().export(&case.path).unwrap();
        let (expected, mut has_fitted) = (case.model(sample.rows), false);
        for budget in BUDGETS_IN_MIB.map(|mib| mib << 20) {
            ALLOCATOR.reset_peak_usage();
            let before = ALLOCATOR.current_usage();
            let outcome = case.run(budget);
            let peak = ALLOCATOR.peak_usage() - before;
            assert!(peak <= budget + SLACK, "seed {seed} took {peak} bytes of {budget}: {case:?}");
            match outcome {
                Ok(found) => {
                    assert!(found == expected, "seed {seed} is wrong within {budget}: {case:?}");
                    (has_fitted, fitted) = (true, fitted + 1);
                }
                Err(error) if !has_fitted && matches!(error.kind(), ErrorKind::OutOfMemory { .. }) => refused += 1,
                Err(error) => panic!("seed {seed} failed within {budget}: {error}: {case:?}"),
            }
        }
    }
    assert!(refused > 0 && fitted > 3 * refused, "{fitted} fitted and {refused} were refused");
}
