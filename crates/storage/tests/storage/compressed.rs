//! Compressed text as other tools write it.

use std::fs;
use std::io::Write;

use cursorx_core::Context;
use cursorx_storage::{Destination, Export, Files};

use crate::rows::*;

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap()
}

#[test]
fn zeros_may_follow_a_gzip_member_but_nothing_else_may() {
    let file = tempfile::NamedTempFile::with_suffix(".csv.gz").unwrap();
    let padded = [gzip("k,s\n0,s0\n"), vec![0; 100_000], gzip("1,s1\n"), vec![0; 512]].concat();
    fs::write(&file, &padded).unwrap();
    assert_rows(job().file(&file).cursor(), &keyed(0..2), "padded");
    assert_error(cursor(&job(), &keyed([2])).export(Destination::new(&file).append()), &["padded with zeros"]);
    fs::write(&file, [&padded[..], b"2,s2 is not compressed\n"].concat()).unwrap();
    assert_error(job().file(&file).import(), &["gzip header"]);
}

#[test]
fn an_append_starts_a_line_of_its_own() {
    let file = tempfile::NamedTempFile::with_suffix(".csv.gz").unwrap();
    for old in ["k\n0", "k\n0\n"] {
        fs::write(&file, gzip(old)).unwrap();
        let rows = |keys| keyed(keys).project(&[0]).unwrap();
        cursor(&job(), &rows(1..2)).export(Destination::new(&file).append()).unwrap();
        assert_rows(job().file(&file).cursor(), &rows(0..2), old);
    }
}

#[test]
fn a_long_zstd_window_comes_out_of_the_budget() {
    let file = tempfile::NamedTempFile::with_suffix(".csv.zst").unwrap();
    let write = |rows: usize| {
        let mut encoder = zstd::Encoder::new(fs::File::create(&file).unwrap(), 1).unwrap();
        encoder.window_log(28).unwrap();
        encoder.write_all(format!("{}\n", "x".repeat(999)).repeat(rows).as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let count = |job: &Context| job.file(&file).header(false).cursor()?.count();
    write(100);
    assert_eq!(count(&job()).unwrap(), 100);

    let written = write(20_000);
    assert_error(count(&job()), &["zstd --long", "budget"]);
    let roomy = Context::builder().memory(64 << 20).build().unwrap();
    assert_eq!(count(&roomy).unwrap(), 20_000);

    written.set_len(written.metadata().unwrap().len() - 1).unwrap();
    assert_error(count(&roomy), &["cut short"]);
}
