//! What grows with a file stays on disk, or is refused with the budget that would do.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use arrow::ipc::CompressionType;
use arrow::ipc::reader::FileReader;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use cursorx_core::*;
use cursorx_storage::*;

fn job(memory: usize) -> Context {
    Context::builder().memory(memory).threads(1).build().unwrap()
}

/// One block's worth of rows. Its text repeats, except in block 70, which makes a btx start again.
fn block(number: i64) -> Result<RecordBatch> {
    let numbers = number * 8192..(number + 1) * 8192;
    let text = |n: i64| if number == 70 { n.to_string() } else { (number % 3).to_string() };
    let texts: ArrayRef = Arc::new(StringArray::from_iter_values(numbers.clone().map(text)));
    Ok(RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from_iter_values(numbers)) as _), ("s", texts)])?)
}

#[test]
fn an_index_of_many_blocks_is_put_together_in_order() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job(64 << 20));
    let rows = |blocks: std::ops::Range<i64>| Cursor::from_batches(&job, block(0)?.schema(), blocks.map(block));
    for name in ["t.btx"].into_iter().chain(cfg!(feature = "parquet").then_some("t.ctx")) {
        let path = folder.path().join(name);
        rows(0..72).unwrap().export(&path).unwrap();
        rows(72..74).unwrap().export(Destination::new(&path).append()).unwrap();
        for number in [0, 63, 64, 70, 73] {
            let found = job.file(&path).cursor().unwrap().select(col("n").equals(number * 8192 + 5)).unwrap();
            let expected = Value::from_array(block(number).unwrap().column(1), 5);
            assert_eq!(found.project(["s"]).unwrap().collect().unwrap().to_string(), format!("s\n{expected}"));
        }
    }
    let by_arrow = FileReader::try_new(File::open(folder.path().join("t.btx")).unwrap(), Some(vec![0])).unwrap();
    let firsts = by_arrow.map(|batch| batch.unwrap().column(0).as_primitive::<Int64Type>().value(0));
    assert!(firsts.eq((0..74).map(|number| number * 8192)));
}

#[test]
fn a_compressed_arrow_batch_past_the_budget_names_one_that_would_do() {
    let (folder, rows) = (tempfile::tempdir().unwrap(), 3 << 20);
    let batch = RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(vec![0; rows])) as _)]).unwrap();
    let options = IpcWriteOptions::default().try_with_compression(Some(CompressionType::ZSTD)).unwrap();
    let [file, stream] = ["file.arrow", "stream.arrow"].map(|name| folder.path().join(name));
    let create = |path| File::create(path).unwrap();
    let mut writer = FileWriter::try_new_with_options(create(&file), batch.schema_ref(), options.clone()).unwrap();
    writer.write(&batch).and_then(|()| writer.finish()).unwrap();
    let mut writer = StreamWriter::try_new_with_options(create(&stream), batch.schema_ref(), options).unwrap();
    writer.write(&batch).and_then(|()| writer.finish()).unwrap();

    let zeros = |path: &Path, memory| job(memory).file(path).cursor()?.select("n == 0")?.count();
    for path in [file, stream] {
        let error = zeros(&path, 16 << 20).unwrap_err();
        let ErrorKind::OutOfMemory { needed, .. } = error.kind() else { panic!("{error}") };
        assert_eq!(zeros(&path, *needed).unwrap(), rows as u64);
    }
}
