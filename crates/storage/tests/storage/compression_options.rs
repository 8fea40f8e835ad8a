//! Outputs whose compression is stated, and JSON arrays, whose marks are compressed apart from their rows.

use std::fs::{self, File};
use std::io::Read;

use cursorx_core::Context;
use cursorx_storage::{Compression, Destination, Export, Files};
use parquet::file::reader::{FileReader, SerializedFileReader};

use crate::rows::*;

#[test]
fn parquet_takes_each_compression() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.parquet");
    for (name, codec) in [
        ("none", "UNCOMPRESSED"),
        ("snappy", "SNAPPY"),
        ("ZSTD", "ZSTD"),
        ("gzip", "GZIP"),
        ("lz4", "LZ4_RAW"),
        ("brotli", "BROTLI"),
    ] {
        for rows in [mixed(1, 9000), nested(100)] {
            cursor(&job(), &rows).export(Destination::new(&path).compression(name.parse().unwrap())).unwrap();
            assert_same(&as_others_read(&path), &rows, name);
            assert_rows(job().file(&path).cursor(), &rows, name);
            let file = SerializedFileReader::new(File::open(&path).unwrap()).unwrap();
            let chunks = file.metadata().row_group(0).columns();
            assert!(chunks.iter().all(|chunk| format!("{:?}", chunk.compression()).starts_with(codec)), "{name}");
        }
    }
}

#[test]
fn text_takes_gzip_and_zstd_and_a_conflict_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let to = |name: &str| Destination::new(folder.path().join(name));
    let export = |to: Destination| cursor(&job(), &keyed(0..1)).export(to);
    export(to("t.csv").compression(Compression::Zstd)).unwrap();
    assert_error(export(to("t.csv").append()), &["not compressed as"]);
    export(to("t.csv").compression(Compression::Zstd).append()).unwrap();
    assert_eq!(zstd::decode_all(File::open(folder.path().join("t.csv")).unwrap()).unwrap(), b"k,s\n0,s0\n0,s0\n");
    assert_error(export(to("u.csv").compression(Compression::Snappy)), &["gzip or zstd"]);
    assert_error(export(to("u.csv.gz").compression(Compression::Zstd)), &["another compression"]);
    assert_error(export(to("u.ctx").compression(Compression::Zstd)), &["takes no compression"]);
    assert_error("xz".parse::<Compression>(), &["xz", "zstd"]);
}

#[test]
fn a_json_array_is_one_document_of_any_number_of_batches() {
    let folder = tempfile::tempdir().unwrap();
    let job = Context::builder().batch_bytes(256).build().unwrap();
    for count in [0, 1, 500] {
        let expected: Vec<_> = (0..count).map(|k| serde_json::json!({"k": k, "s": format!("s{}", k % 7)})).collect();
        let (plain, zipped) = (folder.path().join("t.json"), folder.path().join("t.json.gz"));
        [&plain, &zipped].iter().for_each(|path| cursor(&job, &keyed(0..count)).export(path).unwrap());
        let mut unzipped = Vec::new();
        flate2::read::MultiGzDecoder::new(File::open(&zipped).unwrap()).read_to_end(&mut unzipped).unwrap();
        assert_eq!(unzipped, fs::read(&plain).unwrap());
        assert_eq!(serde_json::from_slice::<Vec<serde_json::Value>>(&unzipped).unwrap(), expected);
        assert_error(cursor(&job, &keyed(0..1)).export(Destination::new(&plain).append()), &["JSON Lines can"]);
    }
}
