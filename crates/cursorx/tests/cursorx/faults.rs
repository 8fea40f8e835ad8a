//! Every file operation of a job is made to fail in turn.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::{fs, io};

use cursorx::Result;
use cursorx::engine::Purpose;
use cursorx::prelude::*;

fn contents(folder: &Path) -> BTreeMap<std::ffi::OsString, Vec<u8>> {
    folder
        .read_dir()
        .unwrap()
        .map(Result::unwrap)
        .map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap()))
        .collect()
}

/// Fails the nth operation of `job`, for every n. Each time it must name the cause and leave the folder as it was.
///
/// `prepare` may add to the folder, which holds `in.csv` and an older `out.csv`.
fn fail_each(prepare: impl Fn(&Context, &Path) -> Result<()>, run: impl Fn(&Context, &Path) -> Result<()>) {
    let rows: String = (0..150).map(|n| format!("{n},{},text {}\n", n * 37 % 50, n % 9)).collect();
    for threads in [1, 3] {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("in.csv"), format!("id,k,s\n{rows}")).unwrap();
        fs::write(folder.path().join("out.csv"), "id,k,s\n1,2,old\n").unwrap();
        prepare(&Context::builder().memory(32 << 20).batch_bytes(500).build().unwrap(), folder.path()).unwrap();
        let before = contents(folder.path());
        for nth in 0.. {
            let calls = Arc::new(AtomicUsize::new(0));
            let counted = calls.clone();
            let fail = move |_, _: &Path| {
                if counted.fetch_add(1, SeqCst) == nth { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
            };
            let job = Context::builder()
                .memory(32 << 20)
                .threads(threads)
                .batch_bytes(500)
                .temp_dir(folder.path())
                .on_io(fail)
                .build()
                .unwrap();
            let ballast = job.reserve(job.free_memory() - (40 << 10), Purpose::needed("ballast")).unwrap();
            let (free, outcome) = (job.free_memory(), run(&job, folder.path()));
            assert_eq!(job.free_memory(), free, "operation {nth} leaked memory");
            drop(ballast);
            if calls.load(SeqCst) <= nth {
                outcome.unwrap();
                assert!(nth > 3 && contents(folder.path()) != before);
                break;
            }
            let message = outcome.expect_err(&format!("operation {nth} failed unnoticed")).to_string();
            assert!(
                message.contains("no storage space") && message.contains(folder.path().to_str().unwrap()),
                "operation {nth}: {message}"
            );
            assert!(contents(folder.path()) == before, "operation {nth} changed the folder: {message}");
        }
    }
}

fn nothing(_: &Context, _: &Path) -> Result<()> {
    Ok(())
}

fn input(job: &Context, folder: &Path) -> Result<Cursor> {
    job.file(folder.join("in.csv")).cursor()
}

#[test]
fn sorting_over_the_input_itself() {
    fail_each(nothing, |job, folder| input(job, folder)?.sortx(["k"])?.export(folder.join("in.csv")));
}

#[test]
fn grouping() {
    fail_each(nothing, |job, folder| {
        input(job, folder)?.groupx(["k"], ["icount(s)", "median(id)"])?.export(folder.join("out.csv"))
    });
}

#[test]
fn appending() {
    fail_each(nothing, |job, folder| input(job, folder)?.export(Destination::new(folder.join("out.csv")).append()));
}

#[test]
fn joining_on_a_hot_key() {
    fail_each(nothing, |job, folder| {
        let side = |name: &str, rows| {
            JoinInput::new(input(job, folder)?.limit(150)?.select(col("id").lt(rows))?, name, ["id * 0"])
        };
        joinx(JoinKind::Full, [side("a", 2)?, side("b", 150)?])?.export(folder.join("out.csv"))
    });
}

#[test]
fn merging_and_joining_to_a_large_dimension() {
    fail_each(nothing, |job, folder| {
        let merged = merge([input(job, folder)?, input(job, folder)?], ["id"])?;
        merged
            .joinx(input(job, folder)?, Join::on(["k"], ["id"])?.fields(["s:t"])?, Strategy::KeepOrder)?
            .export(folder.join("out.csv"))
    });
}

#[test]
fn exporting_a_channel() {
    fail_each(nothing, |job, folder| {
        let mut cursor = input(job, folder)?;
        let written = cursor.channel()?.sortx(["s"])?.export(folder.join("out.csv"))?;
        cursor.count().and_then(|_| written.result())
    });
}

#[test]
fn one_cursor_making_another_spill() {
    fail_each(nothing, |job, folder| {
        let sorted = || input(job, folder)?.project(["k", r#"pad(s, "-", 70):wide"#])?.sortx(["k"]);
        let mut waiting = [sorted()?, sorted()?];
        let read = waiting.each_mut().map(|cursor| cursor.skip(1));
        // Whichever cursor met the fault, none may end early or go on as if it had not.
        let counted = waiting.map(Cursor::count);
        for (read, counted) in read.iter().zip(&counted) {
            assert!(counted.as_ref().map_or(true, |rows| read.is_ok() && *rows == 149), "{read:?} {counted:?}");
        }
        counted.into_iter().try_for_each(|rows| rows.map(drop))?;
        assert!(job.stats().bytes_spilled > 0);
        Table::from_rows(job, ["done"], [[1]])?.export(folder.join("out.csv"))
    });
}

#[test]
fn converting_between_typed_formats() {
    let formats = if cfg!(feature = "parquet") {
        &["btx", "arrow", "ctx", "parquet", "btx"][..]
    } else {
        &["btx", "arrow", "btx"]
    };
    for pair in formats.windows(2) {
        let [from, to] = [0, 1].map(|at| format!("t.{}", pair[at]));
        fail_each(
            |job, folder| input(job, folder)?.export(folder.join(&from)),
            |job, folder| job.file(folder.join(&from)).cursor()?.export(folder.join(&to)),
        );
    }
}

#[cfg(feature = "parquet")]
#[test]
fn updating_an_entity_table() {
    fail_each(
        |job, folder| {
            job.file(folder.join("t.ctx"))
                .create_table(["id"], ["id", "k", "s"], false)?
                .append(input(job, folder)?.limit(9)?)
        },
        |job, folder| job.file(folder.join("t.ctx")).open_table()?.update(input(job, folder)?.select("id < 20")?),
    );
}

#[test]
fn a_text_file_that_shrinks_is_an_error() {
    let (folder, job) = (tempfile::tempdir().unwrap(), Context::builder().batch_bytes(1000).build().unwrap());
    let path = folder.path().join("in.csv");
    fs::write(&path, format!("n\n{}", "1\n".repeat(50_000))).unwrap();
    let mut cursor = job.file(&path).cursor().unwrap();
    cursor.fetch(10).unwrap();
    fs::File::options().write(true).open(&path).unwrap().set_len(50_000).unwrap();
    let message = cursor.count().unwrap_err().to_string();
    assert!(message.contains("in.csv") && message.contains("shrank"), "{message}");
}
