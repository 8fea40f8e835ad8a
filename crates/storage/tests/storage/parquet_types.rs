//! Parquet's types and statistics, where the `parquet` crate's defaults would lose something.

use std::fs::{self, File};
use std::sync::Arc;

use arrow::array::Float64Array;
use cursorx_core::Verbs;
use cursorx_storage::{Export, Files};
use parquet::basic::{ColumnOrder, ConvertedType};
use parquet::data_type::{DataType, FixedLenByteArrayType, Int96, Int96Type};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use tempfile::NamedTempFile;

use crate::rows::*;

/// One row without an Arrow schema, in which `value` stands alone, in a record and in a list.
fn at_every_depth<T: DataType>(physical: &str, annotation: &str, value: T::T) -> NamedTempFile {
    let schema = format!(
        "message m {{
            required {physical} alone {annotation};
            required group r {{ required {physical} member {annotation}; }}
            required group l (LIST) {{ repeated group list {{ required {physical} element {annotation}; }} }}
        }}"
    );
    let file = NamedTempFile::with_suffix(".parquet").unwrap();
    let schema = Arc::new(parse_message_type(&schema).unwrap());
    let mut writer = SerializedFileWriter::new(file.as_file(), schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    while let Some(mut column) = group.next_column().unwrap() {
        column.typed::<T>().write_batch(std::slice::from_ref(&value), Some(&[1]), Some(&[0])).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    writer.close().unwrap();
    file
}

#[test]
fn int96_reaches_the_year_9999_at_any_depth() {
    const JULIAN_DAY: u32 = 5_373_484;
    let file = at_every_depth::<Int96Type>("int96", "", Int96::from(vec![0, 0, JULIAN_DAY]));
    let shown = job().file(&file).import().unwrap().to_string();
    assert_eq!(shown.matches("9999-12-31 00:00:00").count(), 3, "{shown}");
}

#[test]
fn an_interval_keeps_its_months_at_any_depth() {
    let interval = [14u32, 3, 500].map(u32::to_le_bytes).concat();
    let file = at_every_depth::<FixedLenByteArrayType>("fixed_len_byte_array(12)", "(INTERVAL)", interval.into());
    let copy = NamedTempFile::with_suffix(".parquet").unwrap();
    job().file(&file).cursor().unwrap().select("alone.months == 14").unwrap().export(&copy).unwrap();
    let shown = job().file(&copy).import().unwrap().to_string();
    assert_eq!(shown.matches(r#"{"months":14,"days":3,"milliseconds":500}"#).count(), 3, "{shown}");
    let footer = ParquetMetaDataReader::new().parse_and_finish(&File::open(&copy).unwrap()).unwrap();
    assert_eq!(footer.file_metadata().schema_descr().column(0).converted_type(), ConvertedType::INTERVAL);
}

#[test]
fn floats_have_bounds_in_the_order_that_all_readers_know() {
    let file = NamedTempFile::with_suffix(".parquet").unwrap();
    let cases =
        [([2.0, -f64::NAN, -5.0], "-5.0 NaN 1"), ([0.0, 1.0, 2.0], "-0.0 2.0 0"), ([-1.0, -0.0, -2.0], "-2.0 0.0 0")];
    for (values, expected) in cases {
        cursor(&job(), &batch([("f", Arc::new(Float64Array::from(values.to_vec())) as _)])).export(&file).unwrap();
        let footer = ParquetMetaDataReader::new().parse_and_finish(&File::open(&file).unwrap()).unwrap();
        assert!(matches!(footer.file_metadata().column_order(0), ColumnOrder::TYPE_DEFINED_ORDER(_)));
        let Some(Statistics::Double(found)) = footer.row_group(0).column(0).statistics() else { panic!() };
        let [min, max] = [found.min_opt(), found.max_opt()].map(Option::unwrap);
        assert_eq!(format!("{min:?} {max:?} {}", found.nan_count_opt().unwrap()), expected);
    }
}

#[test]
fn columns_that_are_encrypted_under_a_signed_footer_are_named() {
    let file = NamedTempFile::with_suffix(".parquet").unwrap();
    cursor(&job(), &keyed(0..100)).export(&file).unwrap();
    let mut bytes = fs::read(&file).unwrap();
    bytes[4..40].fill(0xEE);
    fs::write(&file, &bytes).unwrap();
    assert!(!job().file(&file).import().unwrap_err().to_string().contains("encrypted"));

    let trailer = bytes.split_off(bytes.len() - 8);
    let signed_len = u32::from_le_bytes(*trailer.first_chunk().unwrap()) + 28;
    fs::write(&file, [&bytes[..], &[7; 28], &signed_len.to_le_bytes(), b"PAR1"].concat()).unwrap();
    assert_error(job().file(&file).import(), &["encrypted Parquet"]);
}
