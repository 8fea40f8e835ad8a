//! The row groups of any Parquet file, decoded a few at a time.
//!
//! The columns that a scan reads are cut out of the footer's bytes, and the `parquet` crate decodes those as the footer
//! of a narrower and shorter file.

use std::sync::Arc;

use cursorx_core::Result;
use cursorx_core::internal::{Reservation, Share};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, RowGroupMetaData,
};

use super::fault::{Decoded, Fault};
use super::footer::{FOOTER, Footer, READ_BYTES, ROW_COUNT, ROW_GROUPS};
use super::schema::descriptor;
use super::thrift::{Field, Parser, STOP, Thrift, kind, put_field, put_list};
use crate::foreign::contained;

// Fields of `FileMetaData` and of `RowGroup` in `parquet.thrift`.
const VERSION: Field = Field { id: 1, kind: kind::I32 };
const COLUMNS: Field = Field { id: 1, kind: kind::LIST };
const GROUP_BYTES: Field = Field { id: 2, kind: kind::I64 };

/// The row groups that a scan has not come to yet.
pub(super) struct RowGroups {
    footer: Arc<Footer>,
    /// Of a file with only the columns that are read.
    pub metadata: Arc<FileMetaData>,
    /// Where those are among all the leaf columns.
    leaves: Vec<usize>,
    position: u64,
    left: u64,
}

/// Some row groups that follow each other.
pub(super) struct GroupList {
    pub groups: Vec<RowGroupMetaData>,
    _reservation: Reservation,
}

impl RowGroups {
    /// All of them, as if the file had only the fields at these `roots`, which ascend.
    pub fn new(footer: &Arc<Footer>, roots: &[usize]) -> Result<Self> {
        let whole = &footer.metadata;
        let leaves = roots.iter().map(|&root| footer.roots[root].leaves.clone());
        let schema = descriptor(leaves.clone().map(|leaves| whole.schema_descr().get_column_root_ptr(leaves.start)))?;
        let leaves: Vec<_> = leaves.flatten().collect();
        let orders = whole.column_orders().map(|orders| leaves.iter().map(|&leaf| orders[leaf]).collect());
        Ok(Self {
            footer: footer.clone(),
            metadata: Arc::new(FileMetaData::new(whole.version(), 0, None, None, schema, orders)),
            leaves,
            position: footer.group_bytes.start,
            left: footer.group_count,
        })
    }

    /// As many of the next ones as take a small part of the budget.
    pub fn next_list(&mut self) -> Result<Option<GroupList>> {
        let list = (self.left > 0).then(|| self.decode_some()).transpose();
        list.map_err(|fault| self.footer.blame(fault, "its footer"))
    }

    fn decode_some(&mut self) -> Decoded<GroupList> {
        let context = self.footer.file.context();
        let max_bytes = context.share(Share::Reading) / 8;
        let group_bytes = size_of::<RowGroupMetaData>() + self.leaves.len() * size_of::<ColumnChunkMetaData>();
        let mut parser = Parser::new(&self.footer.file, self.position..self.footer.group_bytes.end, READ_BYTES);
        let mut reservation = context.reservation();
        let mut groups = Vec::new();
        let mut count = 0;
        while count < self.left && reservation.bytes() < max_bytes {
            let start = groups.len();
            parser.next(|thrift| {
                groups.truncate(start);
                self.copy_group(thrift, &mut groups)
            })?;
            reservation.grow(group_bytes + 2 * (groups.len() - start), FOOTER)?;
            count += 1;
        }
        self.position = parser.position();
        self.left -= count;

        let mut footer = Vec::with_capacity(groups.len() + 32);
        for required in [VERSION, ROW_COUNT] {
            put_field(&mut footer, required);
            footer.push(0);
        }
        put_field(&mut footer, ROW_GROUPS);
        put_list(&mut footer, count as usize);
        footer.extend(groups);
        footer.push(STOP);
        let options = ParquetMetaDataOptions::new().with_schema(self.metadata.schema_descr_ptr());
        let decode = || ParquetMetaDataReader::decode_metadata_with_options(&footer, Some(&options));
        let groups = contained(self.footer.file.path(), decode)?.into_builder().take_row_groups();
        let is_placed = |leaf: &ColumnChunkMetaData| {
            leaf.data_page_offset().min(leaf.compressed_size()).min(leaf.dictionary_page_offset().unwrap_or(0)) >= 0
        };
        match groups.iter().flat_map(RowGroupMetaData::columns).all(is_placed) {
            true => Ok(GroupList { groups, _reservation: reservation }),
            false => Err(Fault::Damaged("a column has a negative offset or size")),
        }
    }

    /// Copies a row group with only the columns that are read.
    fn copy_group(&self, group: &mut Thrift<'_>, out: &mut Vec<u8>) -> Decoded<()> {
        let all_leaves = self.footer.metadata.schema_descr().num_columns();
        group.fields(|thrift, field| {
            match field {
                COLUMNS => {
                    if thrift.list()? != (all_leaves as u64, kind::STRUCT) {
                        return Err(Fault::Damaged("a row group has other columns than the schema"));
                    }
                    put_field(out, field);
                    put_list(out, self.leaves.len());
                    let mut wanted = self.leaves.iter().peekable();
                    for leaf in 0..all_leaves {
                        let column = thrift.skip(kind::STRUCT)?;
                        if wanted.next_if_eq(&&leaf).is_some() {
                            out.extend_from_slice(column);
                        }
                    }
                }
                GROUP_BYTES | ROW_COUNT => {
                    put_field(out, field);
                    out.extend_from_slice(thrift.skip(field.kind)?);
                }
                _ => _ = thrift.skip(field.kind)?,
            }
            Ok(())
        })?;
        out.push(STOP);
        Ok(())
    }
}
