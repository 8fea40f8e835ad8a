//! Parquet and Arrow files that other writers made.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::Int8Type;
use arrow::ipc::writer::{FileWriter, StreamWriter};
use cursorx_core::Verbs;
use cursorx_storage::{Export, Files};

use crate::rows::*;

/// A Parquet file of small row groups and smaller pages, if that feature is on.
pub(crate) fn with_page_index(folder: &Path, rows: &RecordBatch) -> Option<PathBuf> {
    let path = cfg!(feature = "parquet").then(|| folder.join(format!("pages{}.parquet", rows.num_rows())))?;
    #[cfg(feature = "parquet")]
    {
        let properties = parquet::file::properties::WriterProperties::builder()
            .set_max_row_group_row_count(Some(16_000))
            .set_data_page_row_count_limit(1000)
            .set_write_batch_size(500);
        let mut writer =
            parquet::arrow::ArrowWriter::try_new(File::create(&path).unwrap(), rows.schema(), Some(properties.build()))
                .unwrap();
        writer.write(rows).and_then(|()| writer.close()).unwrap();
    }
    Some(path)
}

/// `rows` as an Arrow file, an Arrow stream and Parquet.
fn written_by_others(folder: &Path, rows: &RecordBatch) -> Vec<PathBuf> {
    let [file, stream] = ["file.arrow", "stream.arrow"].map(|name| folder.join(name));
    let mut writer = FileWriter::try_new(File::create(&file).unwrap(), &rows.schema()).unwrap();
    writer.write(rows).and_then(|()| writer.finish()).unwrap();
    let mut writer = StreamWriter::try_new(File::create(&stream).unwrap(), &rows.schema()).unwrap();
    writer.write(rows).and_then(|()| writer.finish()).unwrap();
    [file, stream].into_iter().chain(with_page_index(folder, rows)).collect()
}

#[test]
fn foreign_types_widen_without_changing_a_value() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    let rows = batch([
        ("byte", Arc::new(Int8Array::from(vec![-128, 5])) as _),
        ("u32", Arc::new(UInt32Array::from(vec![u32::MAX, 1])) as _),
        ("u64", Arc::new(UInt64Array::from(vec![u64::MAX, 1])) as _),
        ("f32", Arc::new(Float32Array::from(vec![0.5, -2.0])) as _),
        ("view", Arc::new(StringViewArray::from(vec!["longer than twelve bytes", "b"])) as _),
        ("coded", Arc::new(DictionaryArray::<Int8Type>::from_iter(["x", "y"])) as _),
        ("zoned", Arc::new(TimestampMillisecondArray::from(vec![1000, 0]).with_timezone("+02:00")) as _),
    ]);
    for path in written_by_others(folder.path(), &rows) {
        let large = job.file(&path).cursor().unwrap().select(r#"u32 > 2 && u64 > 2 && zoned > "1970-01-01""#).unwrap();
        let expected = "-128\t4294967295\t18446744073709551615\t0.5\tlonger than twelve bytes\tx\t1970-01-01 00:00:01Z";
        assert_eq!(large.collect().unwrap().to_string().lines().skip(1).collect::<Vec<_>>(), [expected], "{path:?}");
    }
}

#[test]
fn nanoseconds_are_kept_where_microseconds_would_lose_them() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    let nanos = |last: i64| {
        Arc::new(TimestampNanosecondArray::from_iter_values((0..20_000).map(|row| row * 1000).chain([last])))
            as ArrayRef
    };
    let micros = Arc::new(TimestampMicrosecondArray::from_iter_values((0..20_000).chain([7])));
    let expected = batch([("whole", micros as _), ("fine", nanos(7001))]);
    for path in written_by_others(folder.path(), &batch([("whole", nanos(7000)), ("fine", nanos(7001))])) {
        for extension in TYPED {
            let copy = folder.path().join("copy").with_extension(extension);
            job.file(&path).cursor().unwrap().export(&copy).unwrap();
            assert_rows(job.file(&copy).cursor(), &expected, (&path, extension));
        }
    }
}

#[test]
fn large_batches_and_row_groups_come_in_order() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    for rows in [mixed(31, 35_000), nested(20_000)] {
        for path in written_by_others(folder.path(), &rows) {
            assert_rows(job.file(&path).cursor(), &rows, &path);
            assert_eq!(job.file(&path).cursor().unwrap().count().unwrap(), rows.num_rows() as u64);
        }
    }
}
