//! Adding blocks to a stored file, new or old, and committing them.
//!
//! An append writes after the committed end, syncs, and only then overwrites the head. Committed bytes never
//! change, so a reader, or whoever comes after a kill, sees the file as it was before or after.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use arrow::array::{Array, ArrayData, new_empty_array};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;
use cursorx_core::internal::Properties;
use cursorx_core::{Context, IoOperation, Result};

use super::bounds::{Summary, bounds_type};
use super::buffers::Body;
use super::head::{Extent, HEAD, Head};
use super::index::{ColumnIndex, Manifest, Piece};
use super::reader::StoredFile;
use crate::blocks::{Blocks, compact};
use crate::output::{Durability, Output, WriteLock};
use crate::system::WriteBack;

/// Reading a block takes as long as reading about so many more bytes of each of its columns.
const BLOCK_CHARGE: u64 = 256;

/// The bounds of so many blocks are kept in one array.
const BOUNDS_PER_ARRAY: usize = 64;

pub(crate) struct Writer {
    context: Context,
    path: PathBuf,
    pub properties: Properties,
    space: Space,
    position: u64,
    waste: u64,
    block_rows: Vec<u32>,
    columns: Vec<ColumnEntries>,
    claim: Claim,
    durability: Durability,
    write_back: WriteBack,
}

/// What a new file may take the place of.
#[derive(Clone)]
pub(crate) enum Claim {
    Anything,
    /// The file that this lock is on.
    Locked {
        _held: WriteLock,
    },
    Nothing,
}

enum Space {
    New(Output),
    Old(Extension),
}

impl Space {
    fn file(&self) -> &File {
        match self {
            Self::New(output) => output.file(),
            Self::Old(extension) => extension.lock.file(),
        }
    }
}

/// The end of an old file. Dropping it takes back what lies beyond `committed`.
struct Extension {
    lock: WriteLock,
    committed: u64,
}

impl Drop for Extension {
    fn drop(&mut self) {
        // If this fails the tail stays, which readers ignore and the next append drops.
        let _ = self.lock.file().set_len(self.committed);
    }
}

#[derive(Default)]
struct ColumnEntries {
    pieces: Vec<Piece>,
    bounds: Vec<ArrayData>,
}

impl Writer {
    /// An empty file, which takes its name when it is committed.
    pub fn create(
        context: &Context,
        path: &Path,
        properties: Properties,
        claim: Claim,
        durability: Durability,
    ) -> Result<Self> {
        let space = Space::New(Output::create(context, path, durability)?);
        let columns = properties.fields.fields().iter().map(|_| ColumnEntries::default()).collect();
        let (context, path) = (context.clone(), path.into());
        Ok(Self {
            context,
            path,
            properties,
            space,
            position: 0,
            waste: 0,
            block_rows: Vec::new(),
            columns,
            claim,
            durability,
            write_back: durability.write_back(0),
        })
    }

    /// Goes on after the end of `old`.
    pub fn extend(old: &StoredFile, lock: WriteLock, durability: Durability) -> Result<Self> {
        let (context, path, properties) =
            (old.file().context().clone(), old.file().path().to_owned(), old.properties().clone());
        let entries =
            |at| Ok(ColumnEntries { pieces: old.pieces(at)?, bounds: vec![old.bound_pairs(at)?.into_data()] });
        let columns = (0..properties.fields.fields().len()).map(entries).collect::<Result<Vec<_>>>()?;
        let block_rows = old.block_rows()?.into_iter().map(|rows| rows as u32).collect();
        let waste = Self::waste_after_append(old);
        context.io(IoOperation::Write, &path, || lock.file().set_len(old.length))?;
        let space = Space::Old(Extension { lock: lock.clone(), committed: old.length });
        Ok(Self {
            context,
            path,
            properties,
            space,
            position: old.length,
            waste,
            block_rows,
            columns,
            claim: Claim::Locked { _held: lock },
            durability,
            write_back: durability.write_back(old.length),
        })
    }

    pub fn waste_after_append(old: &StoredFile) -> u64 {
        let Manifest { waste, blocks_end, columns, .. } = &*old.manifest;
        waste + old.length.saturating_sub(*blocks_end) + BLOCK_CHARGE * columns.len() as u64
    }

    /// An empty file that will be committed instead of this one.
    pub fn successor(&self) -> Result<Self> {
        Self::create(&self.context, &self.path, self.properties.clone(), self.claim.clone(), self.durability)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn block_rows(&self) -> &[u32] {
        &self.block_rows
    }

    pub fn pieces(&mut self, column: usize) -> &mut [Piece] {
        &mut self.columns[column].pieces
    }

    fn io<T>(&self, operation: IoOperation, run: impl FnOnce(&File) -> io::Result<T>) -> Result<T> {
        self.context.io(operation, &self.path, || run(self.space.file()))
    }

    /// Writes at the end, and tells where that was.
    pub fn write(&mut self, bytes: &[u8]) -> Result<u64> {
        let offset = self.position;
        self.io(IoOperation::Write, |file| file.write_all_at(bytes, offset))?;
        self.position += bytes.len() as u64;
        self.write_back.advance(self.space.file(), self.position);
        Ok(offset)
    }

    pub fn read_back(&self, extent: Extent) -> Result<Buffer> {
        let mut bytes = vec![0; extent.len as usize];
        self.io(IoOperation::Read, |file| file.read_exact_at(&mut bytes, extent.offset))?;
        extent.verify(Buffer::from_vec(bytes), &self.path)
    }

    /// Enters a block that has been written in the index.
    pub fn add_block(&mut self, rows: usize, pieces: impl IntoIterator<Item = (Piece, Summary)>) -> Result<()> {
        self.block_rows.push(rows as u32);
        for (column, (piece, summary)) in self.columns.iter_mut().zip(pieces) {
            column.pieces.push(Piece { nulls: summary.nulls as u32, ..piece });
            column.bounds.push(summary.bounds.into_data());
            if column.bounds.iter().rev().take_while(|pair| pair.len() == 2).count() == BOUNDS_PER_ARRAY {
                let pairs = column.bounds.split_off(column.bounds.len() - BOUNDS_PER_ARRAY);
                column.bounds.push(compact(&pairs)?);
            }
        }
        Ok(())
    }

    /// Ends the file with the index and `footer`, and commits it. Its blocks end at `blocks_end`.
    pub fn commit(mut self, blocks_end: u64, footer: &[u8]) -> Result<()> {
        let (start, mut tail) = (self.position, Vec::new());
        let mut add = |bytes: &[u8]| {
            let extent = Extent::of(start + tail.len() as u64, bytes);
            tail.extend_from_slice(bytes);
            // Arrow wants its footer and its messages aligned, also those of a later append.
            tail.resize(tail.len().next_multiple_of(8), 0);
            extent
        };
        let block_rows = add(&self.block_rows.iter().flat_map(|rows| rows.to_le_bytes()).collect::<Vec<_>>());
        let mut columns = Vec::new();
        for (field, entries) in self.properties.fields.fields().iter().zip(&mut self.columns) {
            let (mut pieces, mut bounds) = (Vec::new(), Body::default());
            entries.pieces.iter().for_each(|piece| piece.put(&mut pieces));
            entries.bounds.push(new_empty_array(bounds_type(field.data_type())).into_data());
            bounds.put(&compact(&entries.bounds)?);
            let is_dictionary =
                *field.data_type() == DataType::Utf8 && entries.pieces.iter().all(Piece::has_dictionary);
            columns.push(ColumnIndex { is_dictionary, pieces: add(&pieces), bounds: add(&bounds.bytes) });
        }
        let (properties, waste) = (self.properties.clone(), self.waste);
        let mut manifest = Manifest { properties, waste, blocks_end, block_rows, footer: Extent::default(), columns };
        // The footer comes last, after a manifest whose size does not depend on where that is.
        let manifest_at = start + tail.len() as u64;
        manifest.footer = Extent::of(manifest_at + manifest.to_bytes().len().next_multiple_of(8) as u64, footer);
        let manifest_bytes = manifest.to_bytes();
        tail.extend_from_slice(&manifest_bytes);
        tail.resize((manifest.footer.offset - start) as usize, 0);
        tail.extend_from_slice(footer);
        self.write(&tail)?;
        let head = Head { length: self.position, manifest: Extent::of(manifest_at, &manifest_bytes) };
        self.write_head(head)
    }

    /// If the new head does not reach the disk the old one is put back, since the new blocks will be cut off.
    fn replace_head(&self, file: &File, head: &Head) -> io::Result<()> {
        let mut old = [0; HEAD.end - HEAD.start];
        file.read_exact_at(&mut old, HEAD.start as u64)?;
        let put = |bytes: &[u8]| file.write_all_at(bytes, HEAD.start as u64).and_then(|()| self.durability.sync(file));
        put(&head.to_bytes()).inspect_err(|_| drop(put(&old)))
    }

    fn write_head(mut self, head: Head) -> Result<()> {
        if matches!(self.space, Space::Old(_)) {
            self.io(IoOperation::Flush, |file| self.durability.sync(file))?;
            self.io(IoOperation::Write, |file| self.replace_head(file, &head))?;
        } else {
            self.io(IoOperation::Write, |file| file.write_all_at(&head.to_bytes(), HEAD.start as u64))?;
        }
        if let Space::Old(extension) = &mut self.space {
            extension.committed = head.length;
        }
        match (self.space, &self.claim) {
            (Space::Old(_), _) => Ok(()),
            (Space::New(output), Claim::Nothing) => output.commit_as_first(),
            (Space::New(output), Claim::Anything | Claim::Locked { .. }) => output.commit(),
        }
    }
}
