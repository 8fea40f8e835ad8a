//! Fields keep the Arrow types that they came with, and lose them when their values change.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use cursorx::arrow::array::*;
use cursorx::arrow::buffer::{NullBuffer, OffsetBuffer};
use cursorx::arrow::compute::{cast, concat_batches, take};
use cursorx::arrow::datatypes::{DataType, Field, Schema};
use cursorx::arrow::ipc::reader::FileReader;
use cursorx::arrow::ipc::writer::FileWriter;
use cursorx::prelude::*;
use fastrand::Rng;

use crate::setups::Setup;

const ROWS: usize = 600;
const MAX_DEPTH: usize = 2;

/// Types that Parquet has too.
const TYPES: [&str; 27] = [
    "Int8",
    "Int16",
    "Int32",
    "UInt8",
    "UInt16",
    "UInt32",
    "UInt64",
    "Float16",
    "Float32",
    "Decimal32(7, 2)",
    "Decimal64(15, 3)",
    "Decimal128(10, 2)",
    "Decimal128(25, 4)",
    "Decimal256(50, 1)",
    "Timestamp(ms)",
    "Timestamp(µs, \"+02:00\")",
    "Timestamp(ns)",
    "Timestamp(ns, \"-05:00\")",
    "Time32(ms)",
    "Time64(ns)",
    "Duration(ms)",
    "LargeUtf8",
    "Utf8View",
    "Dictionary(Int16, Utf8)",
    "LargeBinary",
    "BinaryView",
    "FixedSizeBinary(16)",
];

/// A random field that nests up to `depth` deep, and its values.
fn random_column(random: &mut Rng, name: &str, rows: usize, depth: usize) -> (Field, ArrayRef) {
    let nulls = Some((0..rows).map(|_| random.u8(..6) > 0).collect::<NullBuffer>());
    let values: ArrayRef = match random.usize(..if depth == 0 { 1 } else { 12 }) {
        8 => {
            let (a, b) = (random_column(random, "a", rows, depth - 1), random_column(random, "b", rows, depth - 1));
            Arc::new(StructArray::new(vec![a.0, b.0].into(), vec![a.1, b.1], nulls))
        }
        9 => {
            let (member, values) = random_column(random, "item", 2 * rows, depth - 1);
            Arc::new(FixedSizeListArray::new(member.into(), 2, values, nulls))
        }
        10 => {
            let offsets = OffsetBuffer::<i64>::from_lengths((0..rows).map(|_| random.usize(..3)));
            let (member, values) = random_column(random, "item", offsets[rows] as usize, depth - 1);
            Arc::new(LargeListArray::new(member.into(), offsets, values, nulls))
        }
        11 => {
            let (value, values) = random_column(random, "value", rows, depth - 1);
            let keys = Arc::new(Int16Array::from_iter_values((0..rows).map(|_| random.i16(..))));
            let fields = vec![Field::new("key", DataType::Int16, false), value];
            let entries = StructArray::new(fields.into(), vec![keys, values], None);
            let field = Field::new("entries", entries.data_type().clone(), false);
            Arc::new(MapArray::new(field.into(), OffsetBuffer::from_repeated_length(1, rows), entries, nulls, false))
        }
        _ => {
            let data_type = match TYPES[random.usize(..TYPES.len())].parse().unwrap() {
                // A member of an Arrow file is written without its dictionary.
                DataType::Dictionary(_, values) if depth < MAX_DEPTH => *values,
                any => any,
            };
            scalars(random, &data_type, rows, nulls)
        }
    };
    let metadata = match values.data_type() {
        DataType::FixedSizeBinary(_) => [("ARROW:extension:name", "arrow.uuid")],
        _ => [("unit", name)],
    };
    (Field::new(name, values.data_type().clone(), true).with_metadata(metadata), values)
}

fn scalars(random: &mut Rng, data_type: &DataType, rows: usize, nulls: Option<NullBuffer>) -> ArrayRef {
    let small =
        Int32Array::new((0..rows).map(|_| random.i32(..) >> random.u32(..32) & 0x3FFF).collect(), nulls.clone());
    let by_way_of = |step| cast(&cast(&small, &step).unwrap(), data_type).unwrap();
    match data_type {
        DataType::FixedSizeBinary(_) => {
            Arc::new(FixedSizeBinaryArray::new(16, (0..16 * rows).map(|_| random.u8(..)).collect(), nulls))
        }
        DataType::Float32 => Arc::new(Float32Array::new((0..rows).map(|_| random.f32() - 0.5).collect(), nulls)),
        // All their bits, so that the unsigned pass the range of the signed.
        _ if data_type.is_integer() => {
            let bytes = (0..rows).map(|_| random.u64(..)).collect();
            make_array(ArrayData::builder(data_type.clone()).len(rows).add_buffer(bytes).nulls(nulls).build().unwrap())
        }
        DataType::Time32(_) => by_way_of(DataType::Int32),
        _ if data_type.is_numeric() || data_type.is_temporal() => by_way_of(DataType::Int64),
        _ => by_way_of(DataType::Utf8),
    }
}

fn batch(columns: Vec<(Field, ArrayRef)>) -> RecordBatch {
    let (fields, columns): (Vec<_>, _) = columns.into_iter().unzip();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).unwrap()
}

fn column(name: &str, values: impl Array + 'static) -> (Field, ArrayRef) {
    (Field::new(name, values.data_type().clone(), true), Arc::new(values))
}

fn cursor(job: &Context, rows: &RecordBatch) -> Cursor {
    Cursor::from_batches(job, rows.schema(), std::iter::once(Ok(rows.clone()))).unwrap()
}

fn read(reader: impl RecordBatchReader) -> RecordBatch {
    concat_batches(&reader.schema(), &reader.collect::<Result<Vec<_>, _>>().unwrap()).unwrap()
}

fn handed_over(cursor: cursorx::Result<Cursor>) -> RecordBatch {
    read(cursor.unwrap().into_reader().unwrap())
}

/// `cursor` after it has been in a file.
fn through(cursor: Cursor, path: &Path) -> Cursor {
    let job = cursor.context().clone();
    cursor.export(path).unwrap();
    job.file(path).cursor().unwrap()
}

#[test]
fn every_type_passes_through_every_verb_and_format() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let formats = if cfg!(feature = "parquet") { &["arrow", "btx", "parquet", "ctx"][..] } else { &["arrow", "btx"] };
    let mut spilled = 0;
    for seed in 0..144 {
        let random = &mut Rng::with_seed(seed);
        let mut order: Vec<i64> = (0..ROWS as i64).collect();
        random.shuffle(&mut order);
        let (field, values) = random_column(random, "x", ROWS, MAX_DEPTH);
        let rows = batch(vec![column("n", Int64Array::from(order.clone())), (field.clone(), values.clone())]);
        let mut writer = FileWriter::try_new(File::create(path("given.arrow")).unwrap(), &rows.schema()).unwrap();
        writer.write(&rows).and_then(|()| writer.finish()).unwrap();

        // Each verb gives the rows whose n is below `ROWS / 2`, by n, and after them so many nulls.
        let Setup { job, .. } = &Setup::new(2, 2000, None);
        let tight = &Setup::new(2, 2000, Some(192 << 10)).job;
        let stored = path(&format!("stored.{}", formats[random.usize(..formats.len())]));
        job.file(path("given.arrow")).cursor().unwrap().export(&stored).unwrap();
        let open = |job: &Context| job.file(&stored).cursor().unwrap().select(col("n").lt(ROWS as i64 / 2)).unwrap();
        let probes = || {
            let numbers = (0..ROWS as i64 / 2 + 5).map(|n| [n]);
            Table::from_rows(job, ["k"], numbers).unwrap().cursor()
        };
        let (found, misses) = match seed % 6 {
            0 => (open(job).rename([("x", "y")]).and_then(|rows| rows.sortx(["n"])?.project(["y:x"])), 0),
            1 => (open(job).groupx(["n", "x"], ["count(1)"]), 0),
            2 => (open(job).groupx(["n"], ["first(x):x"]), 0),
            3 => (
                probes().join(&open(job).collect().unwrap(), Join::on(["k"], ["n"]).unwrap().fields(["x"]).unwrap()),
                5,
            ),
            4 => {
                let sides =
                    [JoinInput::new(probes(), "p", ["k"]), JoinInput::new(open(job).sortx(["n"]).unwrap(), "r", ["n"])];
                (joinx(JoinKind::Left, sides.map(Result::unwrap)).and_then(|rows| rows.project(["r.x"])), 5)
            }
            _ => {
                let wide = Cursor::from_reader(tight, open(job).into_reader().unwrap()).unwrap();
                let sorted = wide.derive([r#"pad(string(n),"0",2000):filler"#]).and_then(|rows| rows.sortx(["filler"]));
                let sorted = handed_over(sorted);
                spilled += tight.stats().bytes_spilled;
                (Ok(cursor(job, &sorted)), 0)
            }
        };
        let case = format!("seed {seed}: {field} from {stored:?}");
        let found = found.and_then(|rows| rows.project(["x"])).unwrap_or_else(|error| panic!("{case}: {error}"));
        let found = match random.usize(..3) {
            0 => handed_over(Ok(found)),
            1 => handed_over(Ok(through(found, &path(&format!("out.{}", formats[random.usize(..formats.len())]))))),
            _ => {
                found.export(path("out.arrow")).unwrap();
                read(FileReader::try_new(File::open(path("out.arrow")).unwrap(), None).unwrap())
            }
        };
        let place = |n: i64| order.iter().position(|&other| other == n).map(|at| at as u32);
        let places: UInt32Array = (0..ROWS as i64 / 2).map(place).chain(vec![None; misses]).collect();
        assert_eq!(found.schema().field(0), &field, "{case}");
        assert!(*found.column(0) == take(&values, &places, None).unwrap(), "{case}");
    }
    assert!(spilled > 0);
}

fn bytes(values: [i8; 2]) -> RecordBatch {
    let (field, values) = column("x", Int8Array::from(values.to_vec()));
    batch(vec![(field.with_metadata([("unit", "m")]), values)])
}

#[test]
fn a_field_whose_values_change_has_no_stale_type() {
    let job = &Setup::plain().job;
    let given = || cursor(job, &bytes([100, 127]));
    let wide = || cursor(job, &batch(vec![column("x", Int16Array::from(vec![300]))]));
    let nested = |rows: Cursor| rows.project(["~:r"]).unwrap();
    let doubled = |rows: RecordBatch| {
        let values = rows.column(0).as_primitive::<cursorx::arrow::datatypes::Int64Type>();
        let doubled: Int64Array = values.unary(|value| 2 * value);
        Ok(RecordBatch::try_new(rows.schema(), vec![Arc::new(doubled)])?)
    };
    let cases: [(_, &[i64]); 7] = [
        (given().run(["x=x*2"]), &[200, 254]),
        (given().project(["if(x>100,1000,x):x"]), &[100, 1000]),
        (given().project(["cum(x):x"]), &[100, 227]),
        (given().groupx(["1:k"], ["sum(x):x"]).and_then(|rows| rows.project(["x"])), &[227]),
        (conjx([given(), wide()]), &[100, 127, 300]),
        (conjx([nested(given()), nested(wide())]).and_then(|rows| rows.project(["r.x"])), &[100, 127, 300]),
        (given().map_batches(doubled), &[200, 254]),
    ];
    for (rows, expected) in cases {
        assert_eq!(handed_over(rows), batch(vec![column("x", Int64Array::from(expected.to_vec()))]));
    }
    assert_eq!(handed_over(conjx([given(), given()])).schema(), bytes([0, 0]).schema());
}

#[test]
fn an_append_must_fit_the_types_that_a_file_remembers() {
    let (folder, job) = (tempfile::tempdir().unwrap(), &Setup::plain().job);
    let path = folder.path().join("t.btx");
    let append = |value: i64| Table::from_rows(job, ["x"], [[value]])?.export(Destination::new(&path).append());
    cursor(job, &bytes([1, 2])).export(&path).unwrap();
    append(3).unwrap();
    let error = append(128).unwrap_err().to_string();
    assert!(error.contains("128") && error.contains("Int8"), "{error}");
    assert_eq!(handed_over(job.file(&path).cursor()).column(0).as_ref(), &Int8Array::from(vec![1, 2, 3]));
}

#[test]
fn constants_take_the_type_of_the_field_beside_them_also_where_blocks_are_skipped() {
    let (folder, job) = (tempfile::tempdir().unwrap(), &Setup::plain().job);
    let (field, ids) = column("id", FixedSizeBinaryArray::try_from_iter([[0xAB; 16]].into_iter()).unwrap());
    let mut tags = MapBuilder::new(None, StringBuilder::new(), Float32Builder::new());
    tags.keys().append_value("a");
    tags.values().append_value(0.3);
    tags.append(true).unwrap();
    let rows = batch(vec![
        (field.with_metadata([("ARROW:extension:name", "arrow.uuid")]), ids),
        column("f", Float32Array::from(vec![0.1])),
        column("blob", BinaryArray::from_vec(vec![b"\x0f\xff"])),
        column("wait", DurationMillisecondArray::from(vec![1500])),
        column("tags", tags.finish()),
    ]);
    let conditions = [
        r#"id=="ABABABAB-ABAB-ABAB-ABAB-ABABABABABAB" && like(id,"abababab-*")"#,
        r#"f==0.1 && f<=0.1 && !(f>0.1) && between(f,0:0.1) && string(f)=="0.1""#,
        "[0.1,7].contain(f) && [1,2,3,4,5,6,7,0.1].contain(f) && f<1e300 && f>1e-300",
        r#"blob=="0fff" && blob>"0f" && blob==blob"#,
        "wait==1.5 && wait>1 && wait<=wait",
        r#"tags.m("a")==0.3 && tags.m("b")==null && tags==tags"#,
    ];
    let formats = ["t.arrow", "t.btx", "t.parquet", "t.ctx"];
    for name in &formats[..if cfg!(feature = "parquet") { 4 } else { 2 }] {
        for condition in conditions {
            let kept = through(cursor(job, &rows), &folder.path().join(name)).select(condition).unwrap();
            kept.export(folder.path().join("t.jsonl")).unwrap();
            assert_eq!(
                std::fs::read_to_string(folder.path().join("t.jsonl")).unwrap().trim_end(),
                r#"{"id":"abababab-abab-abab-abab-abababababab","f":0.1,"blob":"0fff","wait":"PT1.5S","tags":{"a":0.3}}"#,
                "{condition} in {name}"
            );
        }
    }
}

#[test]
fn a_dataset_keeps_a_type_only_if_all_its_files_have_it() {
    let (folder, job) = (tempfile::tempdir().unwrap(), &Setup::plain().job);
    let add = |name: &str, rows: &RecordBatch| cursor(job, rows).export(folder.path().join(name)).unwrap();
    add("a.arrow", &bytes([1, 2]));
    add("b.arrow", &bytes([3, 4]));
    assert_eq!(handed_over(job.file(folder.path()).cursor()).schema(), bytes([0, 0]).schema());
    add("c.arrow", &batch(vec![column("x", Int64Array::from(vec![300]))]));
    let expected = batch(vec![column("x", Int64Array::from(vec![1, 2, 3, 4, 300]))]);
    assert_eq!(handed_over(job.file(folder.path()).cursor()), expected);
}
