//! Our Parquet reader, held to the `parquet` crate's.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, filter_record_batch, nullif};
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use cursorx_core::engine::{Condition, Input, Output, Properties, Stage, Stream, Traits};
use cursorx_core::{Context, Cursor, ErrorKind, Expr, Flow, Result, Verbs, col};
use cursorx_expr::Needs;
use cursorx_storage::Files;
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder, WriterVersion};

use crate::rows::*;

/// The number of each row is `k`. The other fields hold small numbers, or their digits.
const FIELDS: [(&str, DataType); 17] = [
    ("i8", DataType::Int8),
    ("i32", DataType::Int32),
    ("i64", DataType::Int64),
    ("u32", DataType::UInt32),
    ("u64", DataType::UInt64),
    ("f32", DataType::Float32),
    ("f64", DataType::Float64),
    ("m9", DataType::Decimal128(9, 2)),
    ("m18", DataType::Decimal128(18, 3)),
    ("m25", DataType::Decimal128(25, 1)),
    ("m38", DataType::Decimal128(38, 4)),
    ("day", DataType::Date32),
    ("time", DataType::Timestamp(TimeUnit::Millisecond, None)),
    ("flag", DataType::Boolean),
    ("s", DataType::Utf8),
    ("view", DataType::Utf8View),
    ("long", DataType::LargeUtf8),
];

fn column(random: &mut Rng, rows: usize, name: &str, data_type: &DataType) -> ArrayRef {
    let most = if name == "i8" { 100 } else { [1, 5, 300, 70_000][random.usize(..4)] };
    let least = if data_type.is_unsigned_integer() { 0 } else { -most };
    let run = [1, 1, 20, 700][random.usize(..4)];
    let mut number = 0;
    let numbers = Int32Array::from_iter_values((0..rows).map(|_| {
        number = if random.usize(..run) == 0 { random.i32(least..=most) } else { number };
        number
    }));
    let values = match name {
        "long" => {
            let text = |number: &i32| format!("{}{number}", "é.".repeat(number.unsigned_abs() as usize % 70));
            cast(&StringArray::from_iter_values(numbers.values().iter().map(text)), data_type)
        }
        "view" if random.bool() => cast(
            &StringArray::from_iter_values(numbers.values().iter().map(|number| format!("{number:07}"))),
            data_type,
        ),
        "time" => cast(&cast(&numbers, &DataType::Int64).unwrap(), data_type),
        _ => cast(&numbers, data_type),
    };
    let pattern = random.u8(..8);
    let is_null = (0..rows).map(|row| match pattern {
        0 => true,
        1 => random.bool(),
        2 => random.u8(..) == 0,
        3 => row / 600 % 2 == 0,
        _ => false,
    });
    nullif(&values.unwrap(), &is_null.map(Some).collect()).unwrap()
}

/// Some of the fields, which are optional if they must be or by chance.
fn random_rows(random: &mut Rng, rows: usize) -> RecordBatch {
    let mut columns = vec![("k", Arc::new(Int64Array::from_iter_values(0..rows as i64)) as ArrayRef, false)];
    for (name, data_type) in &FIELDS {
        if random.u8(..3) == 0 {
            let values = column(random, rows, name, data_type);
            let is_optional = values.null_count() > 0 || random.bool();
            columns.push((name, values, is_optional));
        }
    }
    if random.u8(..6) == 0 {
        columns.push(("list", nested(rows as i64).column(0).clone(), true));
    }
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

fn random_settings(random: &mut Rng) -> WriterPropertiesBuilder {
    let others = [Compression::UNCOMPRESSED, Compression::ZSTD(Default::default()), Compression::LZ4_RAW];
    let statistics = [EnabledStatistics::None, EnabledStatistics::Chunk, EnabledStatistics::Page];
    let page_rows = [30, 1000, 1 << 20][random.usize(..3)];
    let settings = WriterProperties::builder()
        .set_writer_version(if random.bool() { WriterVersion::PARQUET_1_0 } else { WriterVersion::PARQUET_2_0 })
        .set_compression(if random.bool() { Compression::SNAPPY } else { others[random.usize(..3)] })
        .set_max_row_group_row_count(Some([900, 1 << 20][random.usize(..2)]))
        .set_data_page_row_count_limit(page_rows)
        .set_write_batch_size(page_rows.min(1000))
        .set_data_page_size_limit(1 << 30)
        .set_dictionary_enabled(random.u8(..3) > 0)
        .set_dictionary_page_size_limit([2000, 1 << 20][random.usize(..2)])
        .set_statistics_enabled(statistics[random.usize(..3)])
        .set_write_page_header_statistics(random.bool())
        .set_bloom_filter_enabled(random.bool());
    // Version 2 otherwise falls back to delta encodings.
    if random.u8(..4) > 0 { settings.set_encoding(Encoding::PLAIN) } else { settings }
}

fn random_filter(random: &mut Rng, rows: &RecordBatch) -> String {
    let fields = rows.schema();
    let name = fields.field(random.usize(..rows.num_columns())).name().as_str();
    let number = [0, 1, -3, 250, 40_000][random.usize(..5)];
    let op = random.choice(["==", "!=", "<", ">="]).unwrap();
    match (name, random.u8(..6)) {
        ("k", 0 | 1) => format!("k % {} == 0", [2, 9, 1100][random.usize(..3)]),
        ("k", _) => format!("k {op} {}", random.usize(..=rows.num_rows())),
        ("list" | "time", _) | (_, 0) => format!("{name} {} null", if random.bool() { "==" } else { "!=" }),
        ("flag", _) => name.into(),
        ("day", _) => format!("day {op} date(1970,1,1) + {number}"),
        ("s" | "view" | "long", 1) => format!("like({name},\"*1*\")"),
        ("s" | "view" | "long", 2) => format!("[\"0\",\"{number}\"].contain({name})"),
        ("s" | "view" | "long", _) => format!("{name} {op} \"{number}\""),
        (_, 1) => format!("({name} < k || k % 5 == 0)"),
        (_, 2) => format!("ifn({name},0) {op} 0"),
        ("i8" | "i32" | "i64", 3) => format!("{name} != 0 && 1000 \\ {name} {op} 3"),
        _ => format!("{name} {op} {number}"),
    }
}

fn write(path: &Path, rows: &RecordBatch, settings: WriterPropertiesBuilder) {
    let mut writer = ArrowWriter::try_new(File::create(path).unwrap(), rows.schema(), Some(settings.build())).unwrap();
    writer.write(rows).and_then(|()| writer.close()).unwrap();
}

#[test]
fn any_file_and_filter_gives_the_rows_that_the_parquet_crate_reads() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.parquet");
    for seed in 0..std::env::var("CURSORX_SEEDS").map_or(60, |seeds| seeds.parse().unwrap()) {
        let random = &mut Rng::with_seed(seed);
        let len = [1, 100, 3000, 3000, 12_000][random.usize(..5)];
        let rows = random_rows(random, len);
        write(&path, &rows, random_settings(random));
        let expected = as_others_read(&path);
        // Small batches make for short splits too.
        let job = Context::builder().memory(64 << 20).threads(random.usize(1..4));
        let job = job.batch_bytes([1500, 1 << 20][random.usize(..2)]).build().unwrap();
        for conjuncts in [0, 1, 1, 2, 3] {
            let filters: Vec<_> = (0..conjuncts).map(|_| random_filter(random, &rows)).collect();
            let fields = rows.schema();
            let names = fields.fields().iter().map(|field| field.name().as_str());
            let names: Vec<_> = names.filter(|name| conjuncts == 0 || *name == "k" || random.bool()).collect();
            let query = |rows: Cursor| {
                filters.iter().try_fold(rows, |rows, filter| rows.select(filter.as_str()))?.project(names.clone())
            };
            let passing = query(cursor(&job, &expected)).and_then(try_all).unwrap();
            assert_rows(job.file(&path).cursor().and_then(query), &passing, (seed, &filters));
        }
    }
}

/// Keeps the rows that meet a condition on one field, and tells the scan of it only once rows have come.
#[derive(Clone)]
struct LateFilter {
    field: &'static str,
    condition: Expr,
}

impl Stage for LateFilter {
    fn describe(&self) -> String {
        "late".into()
    }

    fn reads(&self, _: &Properties, _: &Needs) -> Needs {
        Needs::field(self.field)
    }

    fn traits(&self, _: &Properties) -> Traits {
        Traits { runtime_filter: Some((0, col(self.field))), ..Traits::default() }
    }

    fn open(&self, input: Input, output: &Output) -> Result<Stream> {
        let condition = input.bind(&self.condition)?;
        let filter = output.filter.clone();
        let this = Arc::new(self.clone());
        Ok(input.stream.map(move |rows, _| {
            filter.iter().for_each(|filter| filter.publish(this.clone()));
            Ok(filter_record_batch(rows, &BooleanArray::new(condition.test(rows)?, None))?)
        }))
    }
}

impl Condition for LateFilter {
    fn bounds(&self, _: Expr) -> Expr {
        self.condition.clone()
    }

    fn test(&self, values: &ArrayRef) -> Result<BooleanBuffer> {
        let rows = batch([(self.field, values.clone())]);
        Ok(self.condition.bind(rows.schema_ref())?.test(&rows)?)
    }
}

#[test]
fn a_condition_that_comes_while_it_reads_changes_no_result() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.parquet");
    let rows = mixed(7, 20_000).project(&[0, 1, 3, 4, 5]).unwrap();
    let conditions =
        [("k", "k < 500"), ("i", "i != 4"), ("m", "m > 12"), ("few", "few == null"), ("many", "many < \"005\"")];
    let mut rows_read = 0;
    for (seed, (field, condition)) in (0..10).zip(conditions.repeat(2)) {
        write(&path, &rows, random_settings(&mut Rng::with_seed(seed)));
        let job = Context::builder().memory(64 << 20).threads(2).batch_bytes(8000).build().unwrap();
        let late = LateFilter { field, condition: Expr::parse(condition).unwrap() };
        let query = |rows: Cursor| rows.select("k % 7 == 0")?.attach(late.clone())?.limit(1 << 20);
        let expected = query(cursor(&job, &rows)).and_then(try_all).unwrap();
        let before = job.stats().rows_read;
        assert_rows(job.file(&path).cursor().and_then(query), &expected, seed);
        rows_read += job.stats().rows_read - before;
    }
    assert!(rows_read < 10 * 20_000);
}

#[test]
fn damage_is_never_a_panic() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.parquet");
    let job = job();
    let mut errors = 0;
    for seed in 0..25 {
        let random = &mut Rng::with_seed(seed);
        let rows = random_rows(random, 200);
        write(&path, &rows, random_settings(random).set_bloom_filter_max_ndv(100));
        let sound = std::fs::read(&path).unwrap();
        for _ in 0..40 {
            let mut bytes = sound.clone();
            bytes[random.usize(..sound.len())] ^= 1 << random.u8(..8);
            std::fs::write(&path, bytes).unwrap();
            let filter = if random.bool() { random_filter(random, &rows) } else { "true".into() };
            match job.file(&path).cursor().and_then(|rows| rows.select(filter.as_str())).and_then(try_all) {
                Ok(found) => found.columns().iter().for_each(|column| column.to_data().validate_full().unwrap()),
                Err(_) => errors += 1,
            }
        }
    }
    assert!(errors > 200, "{errors}");
}

#[test]
fn pages_without_a_wanted_row_are_not_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.parquet");
    let texts = StringArray::from_iter_values((0..3000).map(|row| format!("text {row}")));
    let rows = batch([("k", keyed(0..3000).column(0).clone()), ("s", Arc::new(texts) as _)]);
    let settings =
        WriterProperties::builder().set_dictionary_enabled(false).set_statistics_enabled(EnabledStatistics::None);
    write(&path, &rows, settings.set_data_page_row_count_limit(1000).set_write_batch_size(1000));
    let mut bytes = std::fs::read(&path).unwrap();
    let middle_page = memchr::memmem::find(&bytes, b"text 1500").unwrap();
    bytes[middle_page] = 0xff;
    std::fs::write(&path, bytes).unwrap();

    let job = job();
    let count = |filter: &str| job.file(&path).cursor()?.select(filter).and_then(try_all).map(|rows| rows.num_rows());
    assert_eq!(count("k % 2000 == 7").unwrap(), 2);
    assert_error(count("k % 1000 == 500"), &["t.parquet", "field s", "UTF-8"]);
}

#[test]
fn a_bloom_filter_rules_out_a_row_group() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.parquet");
    let settings = WriterProperties::builder().set_dictionary_enabled(false).set_bloom_filter_fpp(0.001);
    write(&path, &keyed((0..4000).map(|row| row * 7 % 4000)), settings.set_max_row_group_row_count(Some(1000)));
    let job = job();
    assert_rows(job.file(&path).cursor().unwrap().select("k == 2100"), &keyed([2100]), "one row");
    assert_eq!(job.stats().rows_read, 1000);
}

#[test]
fn a_page_larger_than_the_budget_is_streamed_or_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.parquet");
    let texts = (0..4000).map(|row| if row < 200 { format!("{row:05}").repeat(20_000) } else { "y".into() });
    let rows = batch([("s", Arc::new(StringArray::from_iter_values(texts)) as _)]);
    for codec in [Compression::UNCOMPRESSED, Compression::SNAPPY, Compression::ZSTD(Default::default())] {
        let settings = WriterProperties::builder().set_dictionary_enabled(false).set_data_page_size_limit(1 << 30);
        write(&path, &rows, settings.set_compression(codec));
        let mut found = job().file(&path).cursor().unwrap();
        if let Compression::ZSTD(_) = codec {
            assert!(matches!(found.next_batch().unwrap_err().kind(), ErrorKind::OutOfMemory { .. }));
            continue;
        }
        let mut row = 0;
        while let Some(batch) = found.next_batch().unwrap() {
            assert!(batch.num_rows() <= 200 || row >= 190, "{} long rows at once", batch.num_rows());
            assert!(*batch.column(0) == rows.column(0).slice(row, batch.num_rows()));
            row += batch.num_rows();
        }
        assert_eq!(row, 4000);
    }
}

#[test]
fn workers_take_turns_where_only_one_page_fits() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.parquet");
    let texts = StringArray::from_iter_values((0..2800).map(|row| format!("{row:05}").repeat(2000)));
    let rows = batch([("s", Arc::new(texts) as _)]);
    let settings = WriterProperties::builder().set_dictionary_enabled(false).set_data_page_size_limit(1 << 30);
    let settings =
        settings.set_max_row_group_row_count(Some(700)).set_compression(Compression::ZSTD(Default::default()));
    write(&path, &rows, settings);
    for _ in 0..5 {
        let ends = job().file(&path).cursor().and_then(|rows| rows.project(["int(right(s,5)):k"])?.collect()).unwrap();
        let ends =
            ends.batches().iter().flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values().to_vec());
        assert!(ends.eq(0..2800));
    }
}

#[test]
fn a_footer_larger_than_the_budget_is_read_a_part_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.parquet");
    let keys = keyed(0..1000).column(0).clone();
    let rows = RecordBatch::try_from_iter((0..40).map(|field| (format!("c{field}"), keys.clone()))).unwrap();
    write(&path, &rows, WriterProperties::builder().set_max_row_group_row_count(Some(1)));
    let job = job();
    let last = job.file(&path).cursor().unwrap().select("c7 >= 998");
    assert_rows(last, &rows.slice(998, 2), "the last rows");
    assert!(job.stats().peak_memory < 8 << 20);
}
