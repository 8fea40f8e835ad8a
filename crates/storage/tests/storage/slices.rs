//! Blocks that are larger than the budget has room for, and files that are cut short or are not what they seem.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Field, Int32Type, Int64Type};
use arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use cursorx_core::Context;
use cursorx_core::Verbs;
use cursorx_core::internal::Purpose;
use cursorx_storage::{Export, Files};

use crate::rows::*;

fn small_batches() -> Context {
    Context::builder().memory(16 << 20).threads(2).batch_bytes(3000).build().unwrap()
}

fn write_arrow(path: &Path, rows: &RecordBatch, options: IpcWriteOptions) {
    let mut writer = FileWriter::try_new_with_options(File::create(path).unwrap(), &rows.schema(), options).unwrap();
    writer.write(rows).and_then(|()| writer.finish()).unwrap();
}

#[test]
fn every_layout_of_an_arrow_batch_is_read_in_slices() {
    let text = |row: u32| (!row.is_multiple_of(7)).then(|| format!("{row} ").repeat(row as usize % 9));
    let texts: ArrayRef = Arc::new((0..3001).map(text).collect::<StringArray>());
    let views = cast(&texts, &DataType::Utf8View).unwrap();
    let backwards = UInt32Array::from_iter_values((0..3001).rev());
    let triples = (0..3001).map(|row| (row % 5 != 0).then_some([Some(row), None, Some(-row)]));
    let triples: ArrayRef = Arc::new(FixedSizeListArray::from_iter_primitive::<Int64Type, _, _>(triples, 3));
    let runs = RunArray::<Int32Type>::try_new(&vec![1000, 3001].into(), &Int64Array::from(vec![4, 5])).unwrap();
    let lists = nested(3001).columns().iter().find(|column| column.as_list_opt::<i32>().is_some()).unwrap().clone();
    let large_lists = DataType::LargeList(Field::new_list_field(DataType::Int64, true).into());
    let same = |column: ArrayRef| (column.clone(), column);
    let written_and_read = [
        (Arc::new(runs.clone()) as _, cast(&runs, &DataType::Int64).unwrap()),
        same(Arc::new(NullArray::new(3001))),
        (views.clone(), texts.clone()),
        (take(&views, &backwards, None).unwrap(), take(&texts, &backwards, None).unwrap()),
        (cast(&texts, &DataType::LargeUtf8).unwrap(), texts.clone()),
        (cast(&texts, &DataType::Dictionary(DataType::Int16.into(), DataType::Utf8.into())).unwrap(), texts.clone()),
        (cast(&lists, &large_lists).unwrap(), lists),
        (triples.clone(), cast(&triples, &DataType::new_list(DataType::Int64, true)).unwrap()),
    ];
    let others = [mixed(5, 3001), nested(3001)].map(|rows| rows.columns().to_vec()).concat();
    let columns: Vec<_> = written_and_read.into_iter().chain(others.into_iter().map(same)).collect();
    let [written, read] = [0, 1].map(|side| {
        let named =
            columns.iter().enumerate().map(|(at, pair)| (at.to_string(), [&pair.0, &pair.1][side].clone(), true));
        RecordBatch::try_from_iter_with_nullable(named).unwrap()
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    for codec in [None, cfg!(feature = "zstd").then_some(arrow::ipc::CompressionType::ZSTD)] {
        write_arrow(file.path(), &written, IpcWriteOptions::default().try_with_compression(codec).unwrap());
        assert_rows(small_batches().file(&file).cursor(), &read, codec);
    }
}

#[test]
fn a_btx_is_read_in_slices_when_memory_is_short() {
    let file = tempfile::NamedTempFile::with_suffix(".btx").unwrap();
    for rows in [mixed(8, 10_000), nested(10_000)] {
        cursor(&job(), &rows).export(&file).unwrap();
        let job = small_batches();
        let _ballast = job.reserve(job.free_memory() - (1 << 20), Purpose::needed("ballast")).unwrap();
        assert_rows(job.file(&file).cursor(), &rows, "in slices");
    }
}

#[test]
fn a_file_that_shrinks_within_a_block_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["t.arrow", "t.btx"] {
        let (job, path) = (small_batches(), folder.path().join(name));
        cursor(&crate::rows::job(), &keyed(0..8000)).export(&path).unwrap();
        let _ballast = job.reserve(job.free_memory() - (1 << 20), Purpose::needed("ballast")).unwrap();
        let mut rows = job.file(&path).cursor().unwrap();
        rows.next_batch().unwrap();
        File::create(&path).unwrap();
        assert_error(try_all(rows), &[name, "shrank"]);
    }
}

#[test]
fn an_arrow_stream_may_end_only_between_messages() {
    let mut writer = StreamWriter::try_new(Vec::new(), &keyed([0]).schema()).unwrap();
    writer.write(&keyed(0..3)).unwrap();
    let first = writer.get_ref().len();
    writer.write(&keyed(3..6)).unwrap();
    let second = writer.get_ref().len();
    let whole = writer.into_inner().unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    for len in first..=whole.len() {
        fs::write(&file, &whole[..len]).unwrap();
        let is_whole = [first, second, whole.len()].contains(&len);
        assert_eq!(job().file(&file).import().is_ok(), is_whole, "{len}");
    }
    fs::write(&file, whole.repeat(2)).unwrap();
    assert_error(job().file(&file).import(), &["a second Arrow stream"]);
}

#[test]
fn a_dictionary_of_bytes_is_written_to_every_format() {
    let folder = tempfile::tempdir().unwrap();
    let bytes: ArrayRef = Arc::new(BinaryArray::from_opt_vec(vec![Some(b"y"), None, Some(b"\xFF"), Some(b"y")]));
    let coded = cast(&bytes, &DataType::Dictionary(DataType::Int8.into(), DataType::Binary.into())).unwrap();
    let record = |member| Arc::new(StructArray::from(batch([("b", member)]))) as ArrayRef;
    let path = folder.path().join("coded.arrow");
    write_arrow(&path, &batch([("b", coded.clone()), ("r", record(coded))]), IpcWriteOptions::default());
    for extension in TYPED {
        let copy = folder.path().join("copy").with_extension(extension);
        job().file(&path).cursor().unwrap().export(&copy).unwrap();
        assert_rows(
            job().file(&copy).cursor().and_then(|rows| rows.project(["b", "r.b:member"])),
            &batch([("b", bytes.clone()), ("member", bytes.clone())]),
            extension,
        );
    }
}

#[test]
fn formats_that_cannot_be_read_are_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (magic, name) in [("FEA1", "Feather file of version 1"), ("PARE", "encrypted Parquet")] {
        fs::write(&file, format!("{magic}\0\0\0\0{magic}")).unwrap();
        assert_error(job().file(&file).cursor(), &[name]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_states_no_size_is_read_to_its_end() {
    for path in ["/proc/sys/kernel/ostype", "/proc/sys/kernel/os[t]ype"] {
        assert_eq!(job().file(path).header(false).import().unwrap().to_string(), "_1\nLinux");
    }
}
