//! Files that hold their rows in blocks, any column of which can be read alone: btx, ctx and Arrow files.
//!
//! A format only says what its [`Blocks`] are. Which of them to read ([`prune`], [`segments`]), reading them
//! in parallel within the budget ([`scan`]) and cutting a stream into blocks ([`gather`]) are the same for all.

mod gather;
mod placed;
mod prune;
mod scan;
mod segments;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use cursorx_core::Result;
use cursorx_core::internal::{InputFile, Properties, Pushdown, Scan, Stream, schema_of};

pub(crate) use self::gather::{BlockSize, BlockWriter, Encoder, write_blocks};
pub(crate) use self::placed::{FieldReader, Placed};
#[cfg(feature = "parquet")]
pub(crate) use self::prune::required_values;
pub(crate) use self::prune::{Bounds, may_match};
pub(crate) use self::scan::{BlockReader, compact, copy_rows};
use crate::DataFile;
use crate::fields::pick_stored;
use crate::file::Segment;

/// An open file of blocks. Columns are counted as in its shape.
pub(crate) trait Blocks: Send + Sync {
    fn file(&self) -> &InputFile;

    /// All its fields, and the order that it records.
    fn properties(&self) -> &Properties;

    /// How many rows each block has.
    fn block_rows(&self) -> Result<Vec<usize>>;

    /// Whether the column comes as a [`text_dictionary`].
    fn is_dictionary(&self, _column: usize) -> bool {
        false
    }

    /// What each block's values lie between, if that is known.
    fn bounds(&self, _column: usize) -> Result<Option<Bounds>> {
        Ok(None)
    }

    fn column(&self, column: usize) -> Result<Box<dyn Column>>;
}

/// One column of every block.
pub(crate) trait Column: Send + Sync {
    /// The bytes that its part of a block takes in the file.
    fn stored_bytes(&self, block: usize) -> u64;

    /// Where those bytes lie, if that is easily told.
    fn stored_ranges(&self, _block: usize) -> Option<[Range<u64>; 2]> {
        None
    }

    /// About what that part takes in memory.
    fn decoded_bytes(&self, block: usize) -> usize;

    /// Its values in a block. Unless the budget has room for them, they should stay in the file if the format allows.
    fn read(&self, block: usize, rows: usize, has_room: bool) -> Result<Values>;
}

/// A column's values in one block.
pub(crate) enum Values {
    Whole(ArrayRef),
    /// Gives any rows, in buffers that hold little else.
    OnDemand(Box<dyn Fn(Range<usize>) -> Result<ArrayRef> + Send>),
}

pub(crate) fn text_dictionary() -> DataType {
    DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())
}

/// A file of blocks as the start of a plan.
pub(crate) struct BlockScan {
    blocks: Arc<dyn Blocks>,
    properties: Properties,
    segment: Option<Segment>,
}

impl BlockScan {
    /// The fields and the segment that `request` picks.
    pub fn new(blocks: Arc<dyn Blocks>, request: &DataFile) -> Result<Self> {
        Ok(Self { properties: pick_stored(&request.fields, blocks.properties())?, segment: request.segment, blocks })
    }
}

impl Scan for BlockScan {
    fn name(&self) -> String {
        self.blocks.file().path().display().to_string()
    }

    fn properties(&self) -> Result<Properties> {
        Ok(self.properties.clone())
    }

    fn open(&self, pushdown: &Pushdown) -> Result<Stream> {
        let rows = self.segment.map_or(Ok(0..u64::MAX), |segment| segments::rows(&self.blocks, segment))?;
        let wanted = self.properties.fields.fields().iter().filter(|field| pushdown.needs.contains(field.name()));
        Ok(BlockReader::new(&self.blocks, &schema_of(wanted.cloned()), rows, pushdown)?.into_stream())
    }
}
