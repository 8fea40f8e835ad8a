//! The Arrow IPC metadata of a btx, by which other tools read it.

use arrow::datatypes::Schema;
use arrow::ipc::convert::IpcSchemaEncoder;
use arrow::ipc::writer::DictionaryTracker;
use arrow::ipc::{self, Block, MessageHeader, MetadataVersion};
use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset};

use crate::recognise::{ARROW_FILE_MAGIC, HEAD};
use crate::stored::buffers::Body;

const CONTINUATION: [u8; 4] = [0xFF; 4];

/// Messages start, and so do their bodies, at multiples of this.
pub(crate) const ALIGNMENT: usize = 64;

/// The magic and the schema message, with room for our head at its place.
pub(super) fn start(schema: &Schema) -> Vec<u8> {
    let mut builder = FlatBufferBuilder::new();
    let header = schema_offset(&mut builder, schema).as_union_value();
    let mut message = message(builder, MessageHeader::Schema, header, 0);
    // A flatbuffer starts with the offset of its root, and all its other offsets are relative: a gap may follow.
    let (root, rest) = message.split_at_mut(size_of::<u32>());
    let moved_root = u32::from_le_bytes([root[0], root[1], root[2], root[3]]) + HEAD.len() as u32;
    let message = [&moved_root.to_le_bytes(), &rest[..4], &[0; HEAD.end - HEAD.start], &rest[4..]].concat();
    framed([ARROW_FILE_MAGIC, &[0; 2]].concat(), &message)
}

/// What goes before `body`: as a batch of `rows`, or else as the dictionary with this `id`.
pub(super) fn batch(body: &Body, rows: usize, id: Option<usize>) -> Vec<u8> {
    let mut builder = FlatBufferBuilder::new();
    let (nodes, buffers) = (Some(builder.create_vector(&body.nodes)), Some(builder.create_vector(&body.buffers)));
    let batch = ipc::RecordBatch::create(
        &mut builder,
        &ipc::RecordBatchArgs { length: rows as i64, nodes, buffers, ..Default::default() },
    );
    let (kind, header) = match id {
        None => (MessageHeader::RecordBatch, batch.as_union_value()),
        Some(id) => {
            let args = ipc::DictionaryBatchArgs { id: id as i64, data: Some(batch), isDelta: false };
            (MessageHeader::DictionaryBatch, ipc::DictionaryBatch::create(&mut builder, &args).as_union_value())
        }
    };
    framed(Vec::new(), &message(builder, kind, header, body.bytes.len()))
}

pub(crate) const END_OF_STREAM: [u8; 8] = [0xFF, 0xFF, 0xFF, 0xFF, 0, 0, 0, 0];

pub(crate) fn footer(schema: &Schema, dictionaries: &[Block], batches: &[Block]) -> Vec<u8> {
    let mut builder = FlatBufferBuilder::new();
    let args = ipc::FooterArgs {
        version: MetadataVersion::V5,
        schema: Some(schema_offset(&mut builder, schema)),
        dictionaries: Some(builder.create_vector(dictionaries)),
        recordBatches: Some(builder.create_vector(batches)),
        custom_metadata: None,
    };
    let footer = ipc::Footer::create(&mut builder, &args);
    builder.finish(footer, None);
    let footer = builder.finished_data();
    [footer, &(footer.len() as u32).to_le_bytes(), ARROW_FILE_MAGIC].concat()
}

/// Dictionaries are numbered from 0, in the order of their fields.
fn schema_offset<'a>(builder: &mut FlatBufferBuilder<'a>, schema: &Schema) -> WIPOffset<ipc::Schema<'a>> {
    IpcSchemaEncoder::new()
        .with_dictionary_tracker(&mut DictionaryTracker::new(true))
        .schema_to_fb_offset(builder, schema)
}

fn message(
    mut builder: FlatBufferBuilder<'_>,
    kind: MessageHeader,
    header: WIPOffset<UnionWIPOffset>,
    body_len: usize,
) -> Vec<u8> {
    let args = ipc::MessageArgs {
        version: MetadataVersion::V5,
        header_type: kind,
        header: Some(header),
        bodyLength: body_len as i64,
        custom_metadata: None,
    };
    let message = ipc::Message::create(&mut builder, &args);
    builder.finish(message, None);
    builder.finished_data().to_vec()
}

fn framed(mut out: Vec<u8>, message: &[u8]) -> Vec<u8> {
    let start = out.len() + CONTINUATION.len() + size_of::<u32>();
    let end = (start + message.len()).next_multiple_of(ALIGNMENT);
    out.extend(CONTINUATION.iter().chain(&((end - start) as u32).to_le_bytes()).chain(message));
    out.resize(end, 0);
    out
}
