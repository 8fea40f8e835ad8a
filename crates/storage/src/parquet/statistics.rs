//! Parquet's statistics: ours for other tools, and theirs as far as they prove anything.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt64Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::nullif;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Field, Float32Type, Float64Type};
use cursorx_core::internal::native_values;
use cursorx_expr::original::{self, Subtype};
use cursorx_expr::types;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{ColumnOrder, Type};
use parquet::data_type::ByteArray;
use parquet::file::metadata::page_index::{PageIndex, PageIndexProvider};
use parquet::file::metadata::{FileMetaData, RowGroupMetaData};
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::pages::Physical;
use crate::blocks::Bounds;
use crate::stored::Summary;

/// Of `column`, whose `distinct` values may be known.
pub(super) fn chunk_statistics(physical: Physical, column: &ArrayRef, distinct: Option<&ArrayRef>) -> Statistics {
    fn of<T>(bounds: &ArrayRef, nulls: usize, value: impl Fn(usize) -> Option<T>) -> ValueStatistics<T> {
        let (min, max) = (bounds.null_count() == 0).then(|| value(0).zip(value(1))).flatten().unzip();
        ValueStatistics::new(min, max, None, Some(nulls as u64), false)
    }
    let Summary { nulls, bounds } = &Summary::of(column, distinct);
    match (physical, bounds.data_type()) {
        (_, DataType::Float64) => Statistics::Double(float_statistics::<Float64Type>(column, bounds, |float| float)),
        (_, DataType::Float32) => {
            Statistics::Float(float_statistics::<Float32Type>(column, bounds, |float| float as f32))
        }
        (Physical::Bool, _) => Statistics::Boolean(of(bounds, *nulls, |at| Some(bounds.as_boolean().value(at)))),
        (Physical::Bits32, _) => Statistics::Int32(of(bounds, *nulls, |at| Some(native_values(bounds)[at]))),
        (Physical::Bits64, _) => Statistics::Int64(of(bounds, *nulls, |at| Some(native_values(bounds)[at]))),
        (Physical::Decimal(width), _) => {
            let bytes = |at| bounds.as_primitive::<Decimal128Type>().value(at).to_be_bytes();
            let digits = |at| Some(bytes(at)[size_of::<i128>() - width..].to_vec().into());
            Statistics::FixedLenByteArray(of(bounds, *nulls, digits))
        }
        (Physical::Text, _) => {
            let texts = of(bounds, *nulls, |at| Some(ByteArray::from(bounds.as_string::<i32>().value(at))));
            // Long ones are cut.
            Statistics::ByteArray(texts.with_min_is_exact(false).with_max_is_exact(false))
        }
    }
}

/// Both bounds are given even beside a NaN: DataFusion takes those of the other row groups for the whole file's.
///
/// The upper one is then NaN. Engines that put NaN above all numbers need that, and the format tells the rest to ignore it.
fn float_statistics<T: ArrowPrimitiveType<Native: Into<f64>>>(
    column: &ArrayRef,
    bounds: &ArrayRef,
    narrow: fn(f64) -> T::Native,
) -> ValueStatistics<T::Native> {
    let [mut min, mut max] = [0, 1].map(|at| bounds.is_valid(at).then(|| bounds.as_primitive::<T>().value(at).into()));
    let mut nans = 0;
    if [min, max].into_iter().flatten().any(f64::is_nan) {
        let values = || column.as_primitive::<T>().iter().flatten().map(Into::<f64>::into);
        nans = values().filter(|value| value.is_nan()).count();
        (min, max) = (values().reduce(f64::min), Some(f64::NAN));
    }
    // The format wants bounds that take in both zeros.
    let min = min.map(|min| narrow(if min == 0.0 { -0.0 } else { min }));
    let max = max.map(|max| narrow(if max == 0.0 { 0.0 } else { max }));
    ValueStatistics::new(min, max, None, Some(column.null_count() as u64), false).with_nan_count(Some(nans as u64))
}

/// The statistics of one flat column in some row groups of any Parquet file.
pub(super) struct ColumnStatistics<'a> {
    groups: &'a [RowGroupMetaData],
    converter: StatisticsConverter<'a>,
    leaf: usize,
    /// The field under our types.
    field: Field,
}

impl<'a> ColumnStatistics<'a> {
    /// For the `field` that the `leaf` column holds, unless its statistics cannot be trusted.
    pub fn new(file: &'a FileMetaData, groups: &'a [RowGroupMetaData], leaf: usize, field: &'a Field) -> Option<Self> {
        let schema = file.schema_descr();
        let physical = schema.column(leaf).physical_type();
        // Without a stated order, or in the fields of old writers, bytes and unsigned numbers were compared as signed.
        let is_signed = matches!(physical, Type::INT32 | Type::INT64 | Type::FLOAT | Type::DOUBLE)
            && !field.data_type().is_unsigned_integer();
        let is_old = |group: &RowGroupMetaData| {
            group
                .column(leaf)
                .statistics()
                .is_some_and(|found| found.is_min_max_deprecated() && found.min_bytes_opt().is_some())
        };
        let is_ordered = match file.column_order(leaf) {
            ColumnOrder::TYPE_DEFINED_ORDER(_) | ColumnOrder::IEEE_754_TOTAL_ORDER => {
                is_signed || !groups.iter().any(is_old)
            }
            ColumnOrder::UNDEFINED => is_signed,
            _ => false,
        };
        let converter =
            StatisticsConverter::from_column_index(leaf, field, schema).ok()?.with_missing_null_counts_as_zero(false);
        (is_ordered && physical != Type::INT96).then(|| Self {
            groups,
            converter,
            leaf,
            field: original::adopt(field, types::canonical),
        })
    }

    pub fn of_row_groups(&self) -> Option<Bounds> {
        let (converter, groups) = (&self.converter, || self.groups.iter());
        let rows: Vec<_> = groups().map(|group| group.num_rows() as u64).collect();
        let (min, max) = (converter.row_group_mins(groups()).ok()?, converter.row_group_maxes(groups()).ok()?);
        bounds(
            &self.field,
            [min, max],
            &converter.row_group_null_counts(groups()).ok()?,
            &converter.row_group_nan_counts(groups()).ok()?,
            &rows,
        )
    }

    /// The rows in each page of the only row group, and the pages' bounds, from that row group's page `index`.
    pub fn of_pages(&self, index: &PageIndex) -> Option<(Vec<Range<usize>>, Bounds)> {
        let converter = &self.converter;
        let starts = index.offset_index(0, self.leaf)?.page_locations().iter().map(|page| page.first_row_index);
        let starts: Vec<_> = starts.chain([self.groups[0].num_rows()]).collect();
        if starts[0] != 0 || !starts.is_sorted() {
            return None;
        }
        let pages: Vec<_> = starts.array_windows().map(|&[start, end]| start as usize..end as usize).collect();
        let rows: Vec<_> = pages.iter().map(|page| page.len() as u64).collect();
        let ends = [converter.data_page_mins(index, &[0]).ok()?, converter.data_page_maxes(index, &[0]).ok()?];
        let nulls = converter.data_page_null_counts(index, &[0]).ok()?;
        let nans = converter.data_page_nan_counts(index, &[0]).ok()?;
        bounds(&self.field, ends, &nulls, &nans, &rows).map(|bounds| (pages, bounds))
    }
}

fn bounds(field: &Field, ends: [ArrayRef; 2], nulls: &UInt64Array, nans: &UInt64Array, rows: &[u64]) -> Option<Bounds> {
    if [ends[0].len(), ends[1].len(), nulls.len(), nans.len()] != [rows.len(); 4] {
        return None;
    }
    let data_type = field.data_type().clone();
    let [mut min, mut max] =
        ends.map(|end| types::cast_exact(&end, &data_type).unwrap_or_else(|_| new_null_array(&data_type, rows.len())));
    if data_type == DataType::Float64 {
        // NaN is above all numbers to us, but is left out of the maximum; old writers let it into either bound.
        let is_nan = |ends: &ArrayRef, part: usize| ends.as_primitive::<Float64Type>().value(part).is_nan();
        let is_spoiled: BooleanArray =
            (0..rows.len()).map(|part| Some(is_nan(&min, part) || is_nan(&max, part))).collect();
        let may_have_nan: BooleanArray = nans.iter().map(|count| Some(count != Some(0))).collect();
        (min, max) = (nullif(&min, &is_spoiled).ok()?, nullif(&max, &may_have_nan).ok()?);
    }
    let may_have_values: BooleanBuffer = nulls.iter().zip(rows).map(|(nulls, &rows)| nulls != Some(rows)).collect();
    Some(Bounds {
        min,
        max,
        subtype: Subtype::of(field),
        may_have_nulls: nulls.iter().map(|nulls| nulls != Some(0)).collect(),
        may_have_values,
    })
}
