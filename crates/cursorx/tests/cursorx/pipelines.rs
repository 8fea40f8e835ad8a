//! Random pipelines on random tables, held to a row-by-row model across set-ups and formats.

use cursorx::prelude::*;
use fastrand::Rng;

use crate::files::{formats, is_text, read_back};
use crate::model::Sample;
use crate::setups::Setup;
use crate::steps::random_steps;

#[test]
fn random_pipelines_equal_the_model() {
    let (folder, formats) = (tempfile::tempdir().unwrap(), formats());
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let (sample, steps) = (Sample::random(&mut random, 300), random_steps(&mut random, 60));
        let [from, to] = [0; 2].map(|_| formats.get(random.usize(..formats.len() + 3)));
        // Stored formats buffer whole blocks, for which the leanest set-ups leave no room.
        let is_stored = [from, to].into_iter().flatten().any(|format| !is_text(format));
        let setup = Setup::numbered(if is_stored { [0, 1, 5][seed as usize % 3] } else { seed });
        let through = |cursor: Cursor, name: &str, format: Option<&&str>| {
            let Some(format) = format else { return Ok(cursor) };
            let path = folder.path().join(format!("{name}.{format}"));
            cursor.export(&path)?;
            read_back(&setup.job, &path, format)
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
