//! The fields of any Parquet file, and the types to decode them as.

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, TimeUnit};
use cursorx_core::{Error, Result};
use cursorx_expr::types;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::{ColumnDescriptor, SchemaDescPtr, SchemaDescriptor, Type, TypePtr};

use super::{annotations, interval};

/// A field of the file.
pub(super) struct Root {
    /// As the `parquet` crate is to decode it.
    pub decoded: FieldRef,
    /// The same, with records for the intervals that were decoded as bytes.
    pub given: FieldRef,
    /// The same again, with the kinds of text and the dictionaries that the file declares.
    pub declared: FieldRef,
    /// Its leaf columns.
    pub leaves: Range<usize>,
}

/// The schema to decode a `file` by, and its fields.
pub(super) fn roots(file: &FileMetaData) -> Result<(SchemaDescPtr, Vec<Root>), ParquetError> {
    let original = file.schema_descr();
    let encoded = file.key_value_metadata().into_iter().flatten().find(|pair| pair.key == ARROW_SCHEMA_META_KEY);
    // Few files have a field for which it must be decoded a second time.
    let arrow_fields = LazyCell::new(|| encoded.and_then(annotations::arrow_fields).unwrap_or_default());
    // An Arrow schema says which parts of an interval are used, unless we wrote all three.
    let are_whole = || encoded.is_none() || arrow_fields.iter().any(|field| annotations::is_interval(field));
    let is_interval = |leaf: usize| original.columns()[leaf].converted_type() == ConvertedType::INTERVAL && are_whole();
    let schema = match (0..original.num_columns()).any(is_interval) {
        true => Arc::new(SchemaDescriptor::new(interval::as_bytes(&original.root_schema_ptr())?)),
        false => file.schema_descr_ptr(),
    };
    let fields = parquet_to_arrow_schema(&schema, file.key_value_metadata())?;
    let leaves = leaves_of_roots(&schema);
    if leaves.len() != fields.fields().len() {
        return Err(ParquetError::General("its schema is malformed".into()));
    }
    let root = |(field, leaves): (&FieldRef, Range<usize>)| {
        let is_nested = field.data_type().is_nested();
        let decoded = map_leaves(field, &mut leaves.clone(), &|leaf, picked| {
            better_type(&schema.column(leaf), picked, is_nested)
        });
        let given = map_leaves(&decoded, &mut leaves.clone(), &|leaf, _| is_interval(leaf).then(interval::record_type));
        let declared =
            map_leaves(field, &mut leaves.clone(), &|leaf, picked| match schema.column(leaf).physical_type() {
                Physical::INT96 => better_type(&schema.column(leaf), picked, is_nested),
                _ => is_interval(leaf).then(interval::record_type),
            });
        let declared = Arc::unwrap_or_clone(declared);
        let declared = match encoded {
            Some(_) => {
                annotations::with_zone(declared, || arrow_fields.get(original.get_column_root_idx(leaves.start)))
            }
            None => annotations::noted(declared, original.get_column_root(leaves.start)),
        };
        Root { decoded, given, declared: declared.into(), leaves }
    };
    let roots = fields.fields().iter().zip(leaves).map(root).collect();
    Ok((schema, roots))
}

/// The type to decode a `leaf` as, if not the one that the `parquet` crate has `picked`.
fn better_type(leaf: &ColumnDescriptor, picked: &DataType, is_nested: bool) -> Option<DataType> {
    match (picked, leaf.physical_type()) {
        // As nanoseconds, the timestamps of Spark and Impala would wrap around outside the years 1677 to 2262.
        (DataType::Timestamp(_, zone), Physical::INT96) => {
            Some(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()))
        }
        (DataType::Dictionary(_, values), physical) if !is_nested || physical == Physical::INT96 => {
            better_type(leaf, values, is_nested).or_else(|| Some(DataType::clone(values)))
        }
        (_, Physical::BYTE_ARRAY) if !is_nested && types::is_text(&types::canonical(picked)) => Some(DataType::Utf8),
        _ => None,
    }
}

/// `field`, with the types that `change` gives for its `leaves` and their present types.
fn map_leaves(
    field: &FieldRef,
    leaves: &mut Range<usize>,
    change: &dyn Fn(usize, &DataType) -> Option<DataType>,
) -> FieldRef {
    use DataType::*;
    let mut map = |member: &FieldRef| map_leaves(member, leaves, change);
    let data_type = match field.data_type() {
        Struct(members) => Struct(members.iter().map(map).collect()),
        List(member) => List(map(member)),
        LargeList(member) => LargeList(map(member)),
        ListView(member) => ListView(map(member)),
        LargeListView(member) => LargeListView(map(member)),
        FixedSizeList(member, len) => FixedSizeList(map(member), *len),
        Map(entries, is_sorted) => Map(map(entries), *is_sorted),
        other => match leaves.next().and_then(|leaf| change(leaf, other)) {
            Some(changed) => changed,
            None => return field.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// The leaf columns of each root that has any.
pub(super) fn leaves_of_roots(schema: &SchemaDescriptor) -> Vec<Range<usize>> {
    let leaves: Vec<_> = (0..schema.num_columns()).collect();
    let roots = leaves.chunk_by(|&a, &b| schema.get_column_root_idx(a) == schema.get_column_root_idx(b));
    roots.map(|leaves| leaves[0]..leaves[0] + leaves.len()).collect()
}

/// The schema of a file with these fields.
pub(super) fn descriptor(roots: impl IntoIterator<Item = TypePtr>) -> Result<SchemaDescPtr> {
    let root = Type::group_type_builder("schema").with_fields(roots.into_iter().collect()).build();
    Ok(Arc::new(SchemaDescriptor::new(Arc::new(root.map_err(Error::external)?))))
}
