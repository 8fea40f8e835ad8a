//! The footer of any Parquet file, within the budget.
//!
//! A footer describes every column of every row group, and decoded whole it can outgrow any budget. So only its schema
//! is kept, and a scan decodes the [row groups](super::row_groups) as it comes to them.

use std::ops::Range;

use cursorx_core::internal::{InputFile, Purpose, Reservation};
use cursorx_core::{Error, ErrorKind, Result};
use parquet::file::metadata::{FileMetaData, ParquetMetaDataReader};

use super::fault::{Decoded, Fault};
use super::schema::{Root, roots};
use super::thrift::{Field, Parser, STOP, Thrift, kind, put_field, put_list};
use crate::foreign::contained;
use crate::recognise::ENCRYPTED;

pub(super) const FOOTER: Purpose = Purpose::needed("the footer of a Parquet file");

/// The footer's length and the magic, with which a file ends.
const TAIL_BYTES: u64 = 8;

/// The nonce and the tag that follow the footer of a file whose columns are encrypted.
const SIGNATURE_BYTES: u64 = 28;

pub(super) const READ_BYTES: usize = 64 << 10;

/// About what a column takes in the Parquet and Arrow schemas, beside its name.
const COLUMN_BYTES: usize = 512;

// Fields of `FileMetaData` and of `RowGroup` in `parquet.thrift`.
const SCHEMA: Field = Field { id: 2, kind: kind::LIST };
pub(super) const ROW_COUNT: Field = Field { id: 3, kind: kind::I64 };
pub(super) const ROW_GROUPS: Field = Field { id: 4, kind: kind::LIST };

pub(super) struct Footer {
    pub file: InputFile,
    pub roots: Vec<Root>,
    pub rows: u64,
    /// The schema and the columns' orders.
    pub metadata: FileMetaData,
    /// Where the list of row groups starts and the footer ends.
    pub group_bytes: Range<u64>,
    pub group_count: u64,
    /// Whether some columns are encrypted. The others can be read.
    is_encrypted: bool,
    _reservation: Reservation,
}

impl Footer {
    pub fn read(file: InputFile) -> Result<Self> {
        Self::parse(file.clone()).map_err(|fault| fault.within(file.path(), "its footer"))
    }

    fn parse(file: InputFile) -> Decoded<Self> {
        let bytes = locate(&file)?;
        let mut parser = Parser::new(&file, bytes.clone(), READ_BYTES);
        let mut reservation = file.context().reservation();
        let mut rest = Vec::new();
        let mut group_bytes = bytes;
        let mut group_count = 0;
        let mut rows = 0u64;
        let mut schema_bytes = 0;
        let mut previous = Field::default();
        while let Some(field) = parser.next(|thrift| thrift.field(previous))? {
            put_field(&mut rest, field);
            previous = field;
            if field == ROW_GROUPS {
                group_count = parser.next(|thrift| thrift.list())?.0;
                group_bytes.start = parser.position();
                for _ in 0..group_count {
                    rows = rows.saturating_add(parser.next(count_rows)?);
                }
                put_list(&mut rest, 0);
                continue;
            }
            parser.next(|thrift| {
                let value = thrift.skip(field.kind)?;
                if field == SCHEMA {
                    schema_bytes = 2 * value.len() + Thrift(value).list()?.0 as usize * COLUMN_BYTES;
                }
                // The bytes, their decoded copy, and the Arrow schema that they may hold.
                reservation.resize(schema_bytes + 3 * (rest.len() + value.len()), FOOTER)?;
                rest.extend_from_slice(value);
                Ok(())
            })?;
        }
        rest.push(STOP);
        let is_encrypted = parser.position() + SIGNATURE_BYTES == group_bytes.end;
        let decoded = contained(file.path(), || ParquetMetaDataReader::decode_metadata(&rest))?;
        let whole = decoded.file_metadata();
        let (schema, roots) = contained(file.path(), || roots(whole))?;
        let metadata = FileMetaData::new(whole.version(), 0, None, None, schema, whole.column_orders().cloned());
        reservation.resize(schema_bytes, FOOTER)?;
        Ok(Self { file, roots, rows, metadata, group_bytes, group_count, is_encrypted, _reservation: reservation })
    }

    /// The error for a `fault` in some `part` of the file.
    pub fn blame(&self, fault: Fault, part: &str) -> Error {
        let error = fault.within(self.file.path(), part);
        match error.kind() {
            ErrorKind::BadFile { .. } if self.is_encrypted => Error::bad_file(self.file.path(), ENCRYPTED),
            _ => error,
        }
    }
}

/// Where the footer lies.
fn locate(file: &InputFile) -> Decoded<Range<u64>> {
    let end = file.size().checked_sub(TAIL_BYTES).ok_or(Fault::CutShort)?;
    let mut tail = [[0; 4]; 2];
    file.read_at(tail.as_flattened_mut(), end)?;
    match &tail[1] {
        b"PAR1" => Ok(end.checked_sub(u32::from_le_bytes(tail[0]).into()).ok_or(Fault::CutShort)?..end),
        b"PARE" => Err(Error::bad_file(file.path(), ENCRYPTED).into()),
        _ => Err(Fault::Damaged("the file does not end as Parquet does")),
    }
}

fn count_rows(group: &mut Thrift<'_>) -> Decoded<u64> {
    let mut rows = 0;
    group.fields(|thrift, field| match field {
        ROW_COUNT => thrift.size().map(|count| rows = count),
        _ => thrift.skip(field.kind).map(drop),
    })?;
    Ok(rows)
}
