//! The files that the benchmarks read, and how one is timed.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode, Throughput};
use cursorx::Result;
use cursorx::prelude::*;
use tempfile::TempDir;

pub struct Bench<'a> {
    group: BenchmarkGroup<'a, WallTime>,
    inputs: Inputs,
}

pub struct Inputs {
    pub job: Context,
    pub rows: u64,
    folder: TempDir,
}

impl<'a> Bench<'a> {
    pub fn new(criterion: &'a mut Criterion, name: &str, rows: u64, memory: usize) -> Self {
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(rows)).sampling_mode(SamplingMode::Flat);
        let job = Context::builder().memory(memory).build().expect("the budget is valid");
        Self { group, inputs: Inputs { job, rows, folder: tempfile::tempdir().expect("there is a temp folder") } }
    }

    /// Times `run`, after one run that makes whatever files it needs.
    pub fn time<T>(&mut self, name: &str, run: impl Fn(&Inputs) -> Result<T>) {
        let run = || run(&self.inputs).unwrap_or_else(|error| panic!("{name}: {error}"));
        self.group.bench_function(name, |bencher| {
            run();
            bencher.iter(run);
        });
    }

    /// Times making a cursor and writing all its rows as text to nowhere.
    pub fn time_rows(&mut self, name: &str, cursor: impl Fn(&Inputs) -> Result<Cursor>) {
        self.time(name, |inputs| cursor(inputs)?.export(Destination::new("/dev/null").separator(",")));
    }
}

impl Inputs {
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Ordered by `id` and by `day`. A `client` has about four orders.
    pub fn orders(&self) -> Result<Cursor> {
        self.text("orders.csv", "id,day,client,shop,amount,url", self.rows, |id, random| {
            let (day, client, cents) = (id * 336 / self.rows, random.u64(..self.rows / 4), random.u32(..100_000));
            let (shop, page) = (random.u8(..20), random.u32(..500_000));
            format!(
                "{id},2026-{:02}-{:02},{client},shop {shop},{}.{:02},https://example.com/items/{page}",
                day / 28 + 1,
                day % 28 + 1,
                cents / 100,
                cents % 100
            )
        })
    }

    /// Ordered by `id`.
    pub fn clients(&self) -> Result<Cursor> {
        self.text("clients.csv", "id,name,region", self.rows / 4, |id, random| {
            format!("{id},client number {id},{}", random.u8(..9))
        })
    }

    fn text(
        &self,
        name: &str,
        header: &str,
        rows: u64,
        row: impl Fn(u64, &mut fastrand::Rng) -> String,
    ) -> Result<Cursor> {
        let path = self.path(name);
        if !path.exists() {
            let (mut out, mut random) =
                (BufWriter::new(File::create(&path).map_err(cursorx::Error::external)?), fastrand::Rng::with_seed(1));
            let mut lines = std::iter::once(header.to_owned()).chain((0..rows).map(|id| row(id, &mut random)));
            lines
                .try_for_each(|line| writeln!(out, "{line}"))
                .and_then(|()| out.flush())
                .map_err(cursorx::Error::external)?;
        }
        self.job.file(path).cursor()
    }
}
