//! Reading some rows of an array whose Arrow buffers lie in a file.
//!
//! The wanted part of each buffer is read by position into the body of a small record batch, which Arrow's own reader
//! then decodes and validates. Nothing is mapped, so a file that shrinks is an error like any other.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, ByteView, MAX_INLINE_VIEW_LEN};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::datatypes::{DataType, FieldRef, Schema};
use arrow::ipc::reader::read_record_batch;
use arrow::ipc::{self, CompressionType, MetadataVersion};
use cursorx_core::internal::{InputFile, text_array};
use cursorx_core::{Error, Result};
use flatbuffers::FlatBufferBuilder;

use crate::foreign::contained;

/// Enough for any type's values.
const ALIGNMENT: usize = 16;

const VIEW_BYTES: usize = size_of::<u128>();

/// Where an array lies in a file.
pub(crate) struct Placed {
    pub data_type: DataType,
    pub rows: usize,
    /// To [`FieldReader::read_rows`] it matters only whether there are any.
    pub nulls: usize,
    /// In the order of the IPC format, so mostly with the validity first.
    pub buffers: Vec<Range<u64>>,
    pub children: Vec<Placed>,
}

impl Placed {
    /// Whether some rows can be found without reading the others.
    pub fn can_be_cut(&self) -> bool {
        use DataType::*;
        !matches!(self.data_type, Union(..) | RunEndEncoded(..) | ListView(_) | LargeListView(_))
            && self.children.iter().all(Self::can_be_cut)
    }

    /// Its buffers and those of its children.
    pub fn all_buffers(&self) -> Vec<Range<u64>> {
        self.buffers.iter().cloned().chain(self.children.iter().flat_map(Self::all_buffers)).collect()
    }
}

/// Reads the [`Placed`] arrays of one field.
pub(crate) struct FieldReader {
    pub file: InputFile,
    pub field: FieldRef,
    pub dictionaries: HashMap<i64, ArrayRef>,
    pub version: MetadataVersion,
}

impl FieldReader {
    /// All of `array`, whose buffers may be compressed.
    pub fn read(&self, array: &Placed, codec: Option<CompressionType>) -> Result<ArrayRef> {
        let mut batch = Batch::new(&self.file);
        batch.add_whole(array)?;
        self.decode(batch, codec)
    }

    /// Some `rows` of an uncompressed array that [can be cut](Placed::can_be_cut). Text views come as plain text.
    pub fn read_rows(&self, array: &Placed, rows: Range<usize>) -> Result<ArrayRef> {
        let start = at_whole_byte(rows.start);
        let mut batch = Batch::new(&self.file);
        batch.add_rows(array, start..rows.end)?;
        let values =
            if array.data_type == DataType::Utf8View { batch.into_texts()? } else { self.decode(batch, None)? };
        Ok(values.slice(rows.start - start, rows.len()))
    }

    fn decode(&self, batch: Batch<'_>, codec: Option<CompressionType>) -> Result<ArrayRef> {
        let mut builder = FlatBufferBuilder::new();
        let compression = codec.map(|codec| ipc::BodyCompressionArgs { codec, ..Default::default() });
        let args = ipc::RecordBatchArgs {
            length: batch.nodes[0].length(),
            nodes: Some(builder.create_vector(&batch.nodes)),
            buffers: Some(builder.create_vector(&batch.buffers)),
            compression: compression.map(|args| ipc::BodyCompression::create(&mut builder, &args)),
            variadicBufferCounts: Some(builder.create_vector(&batch.data_buffer_counts)),
        };
        let header = ipc::RecordBatch::create(&mut builder, &args);
        builder.finish_minimal(header);
        let header = flatbuffers::root::<ipc::RecordBatch<'_>>(builder.finished_data()).map_err(Error::external)?;
        let schema = Arc::new(Schema::new([self.field.clone()]));
        let body = Buffer::from_vec(batch.body);
        let decode = || read_record_batch(&body, header, schema, &self.dictionaries, None, &self.version);
        Ok(contained(self.file.path(), decode)?.column(0).clone())
    }
}

/// The last row up to `row` whose bit starts a byte. Cuts start at such rows, so that no bitmap has to be shifted.
fn at_whole_byte(row: usize) -> usize {
    row - row % 8
}

/// A record batch of one column, as it is put together.
struct Batch<'a> {
    file: &'a InputFile,
    body: Vec<u8>,
    nodes: Vec<ipc::FieldNode>,
    buffers: Vec<ipc::Buffer>,
    /// For each array of views.
    data_buffer_counts: Vec<i64>,
}

impl<'a> Batch<'a> {
    fn new(file: &'a InputFile) -> Self {
        Self { file, body: Vec::new(), nodes: Vec::new(), buffers: Vec::new(), data_buffer_counts: Vec::new() }
    }

    fn add_whole(&mut self, array: &Placed) -> Result<()> {
        self.nodes.push(ipc::FieldNode::new(array.rows as i64, array.nulls as i64));
        if matches!(array.data_type, DataType::Utf8View | DataType::BinaryView) {
            self.data_buffer_counts.push(array.buffers.len() as i64 - 2);
        }
        for buffer in &array.buffers {
            self.add_buffer(buffer, 0..(buffer.end - buffer.start) as usize)?;
        }
        array.children.iter().try_for_each(|child| self.add_whole(child))
    }

    fn add_rows(&mut self, array: &Placed, rows: Range<usize>) -> Result<()> {
        use DataType::*;
        if rows.end > array.rows {
            return Err(self.damaged());
        } else if array.data_type == Null {
            self.nodes.push(ipc::FieldNode::new(rows.len() as i64, rows.len() as i64));
            return Ok(());
        }
        let bits = rows.start / 8..rows.end.div_ceil(8);
        let times = |width: usize| rows.start.saturating_mul(width)..rows.end.saturating_mul(width);
        let validity = self.add_buffer(&array.buffers[0], if array.nulls > 0 { bits.clone() } else { 0..0 })?;
        let is_null = |row: &usize| validity.get(row / 8).is_some_and(|byte| byte >> (row % 8) & 1 == 0);
        let nulls = if validity.is_empty() { 0 } else { (0..rows.len()).filter(is_null).count() };
        self.nodes.push(ipc::FieldNode::new(rows.len() as i64, nulls as i64));

        let width = match &array.data_type {
            Boolean => return self.add_buffer(&array.buffers[1], bits).map(drop),
            Utf8 | Binary | List(_) | Map(..) => return self.add_spans::<4>(array, rows),
            LargeUtf8 | LargeBinary | LargeList(_) => return self.add_spans::<8>(array, rows),
            Utf8View | BinaryView => return self.add_views(array, times(VIEW_BYTES)),
            Struct(_) => return array.children.iter().try_for_each(|child| self.add_rows(child, rows.clone())),
            FixedSizeList(_, len) => return self.add_rows(&array.children[0], times(*len as usize)),
            FixedSizeBinary(width) => usize::try_from(*width).ok(),
            Dictionary(keys, _) => keys.primitive_width(),
            other => other.primitive_width(),
        };
        self.add_buffer(&array.buffers[1], times(width.ok_or_else(|| self.damaged())?)).map(drop)
    }

    /// Adds offsets of `WIDTH` bytes, moved to start near 0, and the bytes or members that they span.
    fn add_spans<const WIDTH: usize>(&mut self, array: &Placed, rows: Range<usize>) -> Result<()> {
        let value = |offset: &[u8; WIDTH]| {
            let mut wide = [0; 8];
            wide[..WIDTH].copy_from_slice(offset);
            u64::from_le_bytes(wide) as usize
        };
        // An array without rows may have no offsets at all.
        let count = if rows.is_empty() { 0 } else { rows.len() + 1 };
        let part = rows.start.saturating_mul(WIDTH)..(rows.start + count).saturating_mul(WIDTH);
        let (offsets, _) = self.add_buffer(&array.buffers[1], part)?.as_chunks_mut::<WIDTH>();
        let mut span = offsets.first().map_or(0, value)..offsets.last().map_or(0, value);
        if !array.children.is_empty() {
            span.start = at_whole_byte(span.start);
        }
        for offset in offsets {
            let moved = value(offset).wrapping_sub(span.start) as u64;
            offset.copy_from_slice(&moved.to_le_bytes()[..WIDTH]);
        }
        match array.children.first() {
            _ if span.start > span.end => Err(self.damaged()),
            Some(members) => self.add_rows(members, span),
            None => self.add_buffer(&array.buffers[2], span).map(drop),
        }
    }

    /// Adds this `part` of the views, and one buffer of the values that they point to.
    fn add_views(&mut self, array: &Placed, part: Range<usize>) -> Result<()> {
        // Values that follow one another in a buffer are read together.
        let mut runs: Vec<(usize, Range<usize>)> = Vec::new();
        let mut total = 0;
        for bytes in self.add_buffer(&array.buffers[1], part)?.as_chunks_mut::<VIEW_BYTES>().0 {
            let view = ByteView::from(u128::from_le_bytes(*bytes));
            if view.length <= MAX_INLINE_VIEW_LEN {
                continue;
            }
            let buffer = view.buffer_index as usize;
            let value = view.offset as usize..view.offset as usize + view.length as usize;
            match runs.last_mut() {
                Some((last, run)) if *last == buffer && run.end == value.start => run.end = value.end,
                _ => runs.push((buffer, value)),
            }
            *bytes = ByteView { buffer_index: 0, offset: total as u32, ..view }.as_u128().to_le_bytes();
            total += u64::from(view.length);
        }
        if total > i32::MAX as u64 {
            return Err(Error::bad_file(self.file.path(), "a few of its rows hold more than 2 GiB"));
        }
        let start = self.body.len();
        for (buffer, run) in runs {
            self.read(array.buffers.get(2 + buffer).ok_or_else(|| self.damaged())?, run)?;
        }
        self.buffers.push(ipc::Buffer::new(start as i64, total as i64));
        self.data_buffer_counts.push(1);
        Ok(())
    }

    /// The one array of text views that it holds, as plain text. That is validated at once, and not view by view.
    fn into_texts(self) -> Result<ArrayRef> {
        let [validity, views, long] = [0, 1, 2].map(|at| {
            let buffer = self.buffers[at];
            &self.body[buffer.offset() as usize..][..buffer.length() as usize]
        });
        let views = views.as_chunks::<VIEW_BYTES>().0;
        let nulls = (!validity.is_empty()).then(|| BooleanBuffer::new(validity.to_vec().into(), 0, views.len()).into());
        let mut bytes = Vec::with_capacity(long.len() + views.len() * MAX_INLINE_VIEW_LEN as usize);
        let mut offsets = Vec::with_capacity(views.len() + 1);
        offsets.push(0);
        for stored in views {
            let view = ByteView::from(u128::from_le_bytes(*stored));
            let end = bytes.len() + view.length as usize;
            if view.length <= MAX_INLINE_VIEW_LEN {
                bytes.extend_from_slice(&stored[size_of::<u32>()..]);
                bytes.truncate(end);
            } else {
                bytes.extend_from_slice(&long[view.offset as usize..][..view.length as usize]);
            }
            offsets.push(i32::try_from(end).map_err(|_| self.damaged())?);
        }
        let texts = text_array(offsets, bytes, nulls).map_err(|problem| Error::bad_file(self.file.path(), problem))?;
        Ok(Arc::new(texts))
    }

    /// Adds this `part` of `buffer` as a buffer of its own.
    fn add_buffer(&mut self, buffer: &Range<u64>, part: Range<usize>) -> Result<&mut [u8]> {
        let start = self.body.len().next_multiple_of(ALIGNMENT);
        self.body.resize(start, 0);
        self.buffers.push(ipc::Buffer::new(start as i64, part.len() as i64));
        self.read(buffer, part)?;
        Ok(&mut self.body[start..])
    }

    fn read(&mut self, buffer: &Range<u64>, part: Range<usize>) -> Result<()> {
        if part.is_empty() {
            return Ok(());
        } else if part.end as u64 > buffer.end - buffer.start {
            return Err(self.damaged());
        }
        let start = self.body.len();
        self.body.resize(start + part.len(), 0);
        self.file.read_at(&mut self.body[start..], buffer.start + part.start as u64)
    }

    fn damaged(&self) -> Error {
        Error::bad_file(self.file.path(), "it is damaged: an array runs past its buffers")
    }
}
