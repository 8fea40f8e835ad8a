//! Parquet's intervals, as records of their three numbers.
//!
//! Without an Arrow schema to go by, the `parquet` crate drops an interval's months. So we have it decode the twelve
//! bytes as they are.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, FixedSizeBinaryArray, Int64Array, StructArray};
use arrow::datatypes::{DataType, Fields, UInt32Type};
use arrow::error::ArrowError;
use cursorx_core::internal::nullable_field;
use cursorx_expr::types;
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{Type, TypePtr};

use crate::foreign::children;

const BYTES: i32 = 12;
pub(super) const BYTES_TYPE: DataType = DataType::FixedSizeBinary(BYTES);

fn members() -> Fields {
    ["months", "days", "milliseconds"].map(|name| nullable_field(name, DataType::Int64)).into()
}

pub(super) fn record_type() -> DataType {
    DataType::Struct(members())
}

/// `node` of a schema, with plain bytes in place of intervals.
pub(super) fn as_bytes(node: &TypePtr) -> Result<TypePtr, ParquetError> {
    let mut changed = Type::clone(node);
    match &mut changed {
        Type::GroupType { fields, .. } => *fields = fields.iter().map(as_bytes).collect::<Result<_, _>>()?,
        Type::PrimitiveType { basic_info, .. } if basic_info.converted_type() == ConvertedType::INTERVAL => {
            let bytes = Type::primitive_type_builder(node.name(), Physical::FIXED_LEN_BYTE_ARRAY);
            changed = bytes.with_length(BYTES).with_repetition(basic_info.repetition()).build()?;
        }
        Type::PrimitiveType { .. } => {}
    }
    Ok(Arc::new(changed))
}

/// `decoded` as the type `to`, which has records where it has the bytes of intervals.
pub(super) fn to_records(decoded: ArrayData, to: &DataType) -> Result<ArrayData, ArrowError> {
    if decoded.data_type() == to {
        return Ok(decoded);
    } else if *decoded.data_type() != BYTES_TYPE {
        let members = decoded.child_data().iter().zip(children(to)).map(|(member, to)| to_records(member.clone(), to));
        let members = members.collect::<Result<_, _>>()?;
        return decoded.into_builder().data_type(to.clone()).child_data(members).build();
    }
    let intervals = FixedSizeBinaryArray::from(decoded);
    let member = |at: usize| -> ArrayRef {
        let number = |bytes: &[u8]| i64::from(u32::from_le_bytes(bytes.as_chunks().0[at]));
        Arc::new(intervals.iter().map(|bytes| bytes.map(number)).collect::<Int64Array>())
    };
    Ok(StructArray::try_new(members(), (0..3).map(member).collect(), intervals.nulls().cloned())?.into_data())
}

/// The bytes of intervals that are `records`.
pub(super) fn to_bytes(records: &StructArray) -> cursorx_core::Result<ArrayRef> {
    let mut bytes = vec![[[0; 4]; 3]; records.len()];
    for (at, member) in records.columns().iter().enumerate() {
        let numbers = types::cast_exact(member, &DataType::UInt32)?;
        let rows = bytes.iter_mut().zip(numbers.as_primitive::<UInt32Type>());
        rows.for_each(|(interval, number)| interval[at] = number.unwrap_or(0).to_le_bytes());
    }
    let bytes = bytes.into_flattened().into_flattened();
    Ok(Arc::new(FixedSizeBinaryArray::try_new(BYTES, bytes.into(), records.nulls().cloned())?))
}
