//! Random rows of every type, and ways to compare what comes back with them.

use std::path::Path;
use std::sync::Arc;

use arrow::array::*;
use arrow::compute::concat_batches;
use arrow::datatypes::Int64Type;
use cursorx_core::{Context, Cursor, Result};
use fastrand::Rng;

/// Stored formats, by their extensions.
pub(crate) const STORED: &[&str] = if cfg!(feature = "parquet") { &["btx", "ctx"] } else { &["btx"] };

/// Those, and the plain ones that keep every type.
pub(crate) const TYPED: &[&str] =
    if cfg!(feature = "parquet") { &["btx", "ctx", "parquet", "arrow"] } else { &["btx", "arrow"] };

pub(crate) fn job() -> Context {
    Context::builder().memory(16 << 20).threads(2).build().unwrap()
}

pub(crate) fn batch(columns: impl IntoIterator<Item = (&'static str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, column)| (name, column, true))).unwrap()
}

/// A key `k` and a text `s` that follows from it.
pub(crate) fn keyed(keys: impl IntoIterator<Item = i64>) -> RecordBatch {
    let keys = Int64Array::from_iter_values(keys);
    let texts = StringArray::from_iter_values(keys.values().iter().map(|key| format!("s{}", key % 7)));
    batch([("k", Arc::new(keys) as _), ("s", Arc::new(texts) as _)])
}

/// Flat rows, ordered by `k`. Values drift, and nulls and NaNs come in stretches, so that blocks differ in their bounds.
pub(crate) fn mixed(seed: u64, rows: usize) -> RecordBatch {
    fn column<T, A: FromIterator<Option<T>>>(random: &mut Rng, rows: usize, value: impl Fn(&mut Rng, i64) -> T) -> A {
        let stretches: Vec<u8> = (0..=rows / 9000).map(|_| random.u8(..4)).collect();
        let values = (0..rows).map(|row| {
            let is_null = stretches[row / 9000] == 0 || stretches[row / 9000] == 1 && random.bool();
            (!is_null).then(|| value(random, row as i64))
        });
        values.collect::<Vec<_>>().into_iter().collect()
    }
    let random = &mut Rng::with_seed(seed);
    let float = |random: &mut Rng, row: i64| match (row / 4000 % 5, random.u16(..2000)) {
        (1, 0) => f64::NAN,
        (3, 0) => -f64::NAN,
        (_, 1) => -0.0,
        _ => (row / 1000) as f64 + random.f64(),
    };
    let long = |random: &mut Rng, row: i64| {
        format!("{}{:06}", if random.u8(..) == 0 { "é".repeat(200) } else { String::new() }, row)
    };
    let decimals: Decimal128Array =
        column(random, rows, |random, row| i128::from(row / 1000 * 100 - random.i64(0..300)));
    batch([
        ("k", Arc::new(Int64Array::from_iter_values((0..rows as i64).map(|row| row / 3))) as _),
        ("i", Arc::new(column::<_, Int64Array>(random, rows, |random, row| row / 1000 + random.i64(-2..2))) as _),
        ("f", Arc::new(column::<_, Float64Array>(random, rows, float)) as _),
        ("m", Arc::new(decimals.with_precision_and_scale(38, 2).unwrap()) as _),
        (
            "few",
            Arc::new(column::<_, StringArray>(random, rows, |random, row| {
                format!("v{:02}", row / 1000 + random.i64(0..3))
            })) as _,
        ),
        ("many", Arc::new(column::<_, StringArray>(random, rows, long)) as _),
        ("d", Arc::new(column::<_, Date32Array>(random, rows, |_, row| (row / 1000) as i32)) as _),
        ("t", Arc::new(column::<_, TimestampMicrosecondArray>(random, rows, |random, _| random.i64(..) >> 8)) as _),
        ("clock", Arc::new(column::<_, Time64MicrosecondArray>(random, rows, |_, row| row)) as _),
        ("b", Arc::new(column::<_, BooleanArray>(random, rows, |random, row| row > 9000 || random.bool())) as _),
        ("none", Arc::new(NullArray::new(rows)) as _),
    ])
}

/// Lists, records and bytes.
pub(crate) fn nested(rows: i64) -> RecordBatch {
    let lists =
        (0..rows).map(|row| (row % 5 != 0).then(|| (0..row % 4).map(move |member| (member != 2).then_some(row))));
    let records = StructArray::from(keyed(0..rows));
    let (fields, members, _) = records.into_parts();
    let records = StructArray::new(fields, members, Some((0..rows).map(|row| row % 3 != 0).collect()));
    batch([
        ("list", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists)) as _),
        ("record", Arc::new(records) as _),
        ("bytes", Arc::new(BinaryArray::from_iter_values((0..rows).map(i64::to_le_bytes))) as _),
        ("k", keyed(0..rows).column(0).clone()),
    ])
}

pub(crate) fn cursor(job: &Context, rows: &RecordBatch) -> Cursor {
    Cursor::from_batches(job, rows.schema(), std::iter::once(Ok(rows.clone()))).unwrap()
}

/// All the rows of `cursor`, outside the budget.
pub(crate) fn try_all(cursor: Cursor) -> Result<RecordBatch> {
    let mut cursor = cursor.settled()?;
    let batches = std::iter::from_fn(|| cursor.next_batch().transpose()).collect::<Result<Vec<_>>>()?;
    Ok(concat_batches(cursor.schema(), &batches)?)
}

#[track_caller]
pub(crate) fn assert_rows(found: Result<Cursor>, expected: &RecordBatch, what: impl std::fmt::Debug) {
    assert_same(&found.and_then(try_all).unwrap_or_else(|error| panic!("{what:?}: {error}")), expected, what);
}

#[track_caller]
pub(crate) fn assert_same(found: &RecordBatch, expected: &RecordBatch, what: impl std::fmt::Debug) {
    assert_eq!((found.num_rows(), found.num_columns()), (expected.num_rows(), expected.num_columns()), "{what:?}");
    for (at, field) in expected.schema().fields().iter().enumerate() {
        assert_eq!(found.schema().field(at).name(), field.name(), "{what:?}");
        assert!(found.column(at) == expected.column(at), "{what:?}: {} differs", field.name());
    }
}

#[track_caller]
pub(crate) fn assert_error<T>(result: Result<T>, words: &[&str]) {
    let message = result.err().expect("an error").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

/// The file as Arrow's or Parquet's own reader sees it, with dictionaries as plain text.
pub(crate) fn as_others_read(path: &Path) -> RecordBatch {
    let file = std::fs::File::open(path).unwrap();
    let reader: Box<dyn RecordBatchReader> = match path.extension().unwrap().to_str().unwrap() {
        #[cfg(feature = "parquet")]
        "ctx" | "parquet" => {
            Box::new(parquet::arrow::arrow_reader::ParquetRecordBatchReader::try_new(file, 8192).unwrap())
        }
        _ => Box::new(arrow::ipc::reader::FileReader::try_new(file, None).unwrap()),
    };
    let all = concat_batches(&reader.schema(), &reader.map(|batch| batch.unwrap()).collect::<Vec<_>>()).unwrap();
    cursorx_core::internal::conform(&all, &cursorx_core::internal::canonical_schema(&all.schema())).unwrap()
}
