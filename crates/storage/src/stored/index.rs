//! The index of a stored file: a manifest, and for each column its pieces and their bounds.
//!
//! Each is an extent of its own, so that opening a file reads only the manifest, and a scan only what it needs.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::convert::{IpcSchemaEncoder, try_fb_to_schema};
use bytes::{Buf, BufMut, TryGetError};
use cursorx_core::internal::Properties;
use cursorx_core::{Expr, SortKey};

use super::head::Extent;

pub(crate) type Problem = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct Manifest {
    pub properties: Properties,
    /// The bytes that writing the file afresh would save, with a charge for each small block.
    pub waste: u64,
    /// Where the last block ends. An append leaves what follows unused.
    pub blocks_end: u64,
    /// Each block's rows, as 32 bits.
    pub block_rows: Extent,
    /// The footer of the public format.
    pub footer: Extent,
    pub columns: Vec<ColumnIndex>,
}

pub(crate) struct ColumnIndex {
    /// Whether it is text and each piece has a dictionary.
    pub is_dictionary: bool,
    pub pieces: Extent,
    /// One array with each block's lower and upper bound in turn.
    pub bounds: Extent,
}

/// One column of one block.
#[derive(Clone, Copy, Default)]
pub(crate) struct Piece {
    pub values: Extent,
    /// Empty if there is none. Several pieces may share one.
    pub dictionary: Extent,
    pub dictionary_values: u32,
    pub nulls: u32,
    pub decoded_bytes: u32,
    pub is_compressed: bool,
}

impl Manifest {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        out.put_u64_le(self.waste);
        out.put_u64_le(self.blocks_end);
        self.block_rows.put(&mut out);
        self.footer.put(&mut out);
        put_sized(&mut out, IpcSchemaEncoder::new().schema_to_fb(&self.properties.fields).finished_data());
        out.put_u32_le(self.properties.order.len() as u32);
        for key in &self.properties.order {
            out.extend([key.descending, key.nulls_last].map(u8::from));
            put_sized(&mut out, key.expr.to_string().as_bytes());
        }
        for column in &self.columns {
            out.put_u8(column.is_dictionary.into());
            column.pieces.put(&mut out);
            column.bounds.put(&mut out);
        }
        out
    }

    pub fn parse(mut bytes: &[u8]) -> Result<Self, Problem> {
        let bytes = &mut bytes;
        let (waste, blocks_end) = (bytes.try_get_u64_le()?, bytes.try_get_u64_le()?);
        let (block_rows, footer) = (Extent::get(bytes)?, Extent::get(bytes)?);
        let fields = parse_schema(get_sized(bytes)?)?;
        let order = (0..bytes.try_get_u32_le()?).map(|_| {
            let (descending, nulls_last) = (bytes.try_get_u8()? != 0, bytes.try_get_u8()? != 0);
            Ok(SortKey { expr: Expr::parse(str::from_utf8(get_sized(bytes)?)?)?, descending, nulls_last })
        });
        let order = order.collect::<Result<_, Problem>>()?;
        let columns = fields.fields().iter().map(|_| {
            Ok(ColumnIndex {
                is_dictionary: bytes.try_get_u8()? != 0,
                pieces: Extent::get(bytes)?,
                bounds: Extent::get(bytes)?,
            })
        });
        let columns = columns.collect::<Result<_, TryGetError>>()?;
        Ok(Self { properties: Properties { fields, order }, waste, blocks_end, block_rows, footer, columns })
    }
}

impl Piece {
    pub const BYTES: usize = 64;

    pub fn has_dictionary(&self) -> bool {
        self.dictionary.len > 0
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        self.values.put(out);
        self.dictionary.put(out);
        for number in [self.dictionary_values, self.nulls, self.decoded_bytes, self.is_compressed.into()] {
            out.put_u32_le(number);
        }
    }

    pub fn parse(mut bytes: &[u8]) -> Result<Self, TryGetError> {
        Ok(Self {
            values: Extent::get(&mut bytes)?,
            dictionary: Extent::get(&mut bytes)?,
            dictionary_values: bytes.try_get_u32_le()?,
            nulls: bytes.try_get_u32_le()?,
            decoded_bytes: bytes.try_get_u32_le()?,
            is_compressed: bytes.try_get_u32_le()? != 0,
        })
    }
}

fn parse_schema(bytes: &[u8]) -> Result<SchemaRef, Problem> {
    let schema: Schema = try_fb_to_schema(arrow::ipc::root_as_schema(bytes)?)?;
    Ok(Arc::new(schema))
}

fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_u32_le(bytes.len() as u32);
    out.extend_from_slice(bytes);
}

fn get_sized<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], Problem> {
    let len = bytes.try_get_u32_le()? as usize;
    Ok(bytes.split_off(..len).ok_or("its manifest is cut short")?)
}
