//! Adding blocks to a stored file, new or old, and committing them.
//!
//! An append writes after the committed end, syncs, and only then overwrites the head. Committed bytes never
//! change, so a reader, or whoever comes after a kill, sees the file as it was before or after.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use arrow::array::Array;
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;
use cursorx_core::internal::Properties;
use cursorx_core::{Context, IoOperation, Result};

use super::bounds::Summary;
use super::buffers::Body;
use super::entries::{ColumnEntries, Entries};
use super::head::{Extent, Head};
use super::index::{ColumnIndex, Manifest, Piece};
use super::reader::StoredFile;
use crate::blocks::Blocks;
use crate::output::{Backlog, Durability, Output, WriteLock};
use crate::recognise::HEAD;
use crate::system::WriteBack;

/// Reading a block takes as long as reading about so many more bytes of each of its columns.
const BLOCK_CHARGE: u64 = 256;

pub(crate) struct Writer {
    context: Context,
    path: PathBuf,
    pub properties: Properties,
    space: Space,
    position: u64,
    waste: u64,
    block_rows: Vec<u32>,
    entries: Entries,
    shared_dictionaries: HashMap<usize, (Extent, u32)>,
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
        let entries = Entries::new(context, &properties.fields);
        let (context, path) = (context.clone(), path.into());
        Ok(Self {
            context,
            path,
            properties,
            space,
            position: 0,
            waste: 0,
            block_rows: Vec::new(),
            entries,
            shared_dictionaries: HashMap::new(),
            claim,
            durability,
            write_back: durability.write_back(0),
        })
    }

    /// Goes on after the end of `old`.
    pub fn extend(old: &StoredFile, lock: WriteLock, durability: Durability) -> Result<Self> {
        let (context, path, properties) =
            (old.file().context().clone(), old.file().path().to_owned(), old.properties().clone());
        let column = |at| Ok(ColumnEntries { pieces: old.pieces(at)?, bounds: vec![old.bound_pairs(at)?.into_data()] });
        let mut entries = Entries::new(&context, &properties.fields);
        entries.add_chapter(old.blocks(), (0..properties.fields.fields().len()).map(column))?;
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
            entries,
            shared_dictionaries: HashMap::new(),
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

    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Reads back the blocks so far, and gives `visit` each one's rows and the bytes of its columns.
    pub fn replay(&mut self, mut visit: impl FnMut(usize, Vec<Buffer>) -> Result<()>) -> Result<()> {
        self.entries.end_chapter()?;
        let (mut block_rows, columns) = (self.block_rows.iter(), 0..self.properties.fields.fields().len());
        for chapter in 0..self.entries.chapters() {
            let pieces = columns.clone().map(|at| self.entries.pieces(chapter, at)).collect::<Result<Vec<_>>>()?;
            for (block, &rows) in (0..pieces[0].len()).zip(&mut block_rows) {
                visit(rows as usize, pieces.iter().map(|of| self.read_back(of[block].values)).collect::<Result<_>>()?)?;
            }
        }
        Ok(())
    }

    /// Makes every piece of `column` refer to one dictionary of so many `values`.
    pub fn share_dictionary(&mut self, column: usize, dictionary: Extent, values: u32) {
        self.shared_dictionaries.insert(column, (dictionary, values));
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

    fn read_back(&self, extent: Extent) -> Result<Buffer> {
        let mut bytes = vec![0; extent.len as usize];
        self.io(IoOperation::Read, |file| file.read_exact_at(&mut bytes, extent.offset))?;
        extent.verify(Buffer::from_vec(bytes), &self.path)
    }

    /// Enters a block that has been written in the index.
    pub fn add_block(&mut self, rows: usize, pieces: impl IntoIterator<Item = (Piece, Summary)>) -> Result<()> {
        self.block_rows.push(rows as u32);
        let entry = |(piece, summary): (Piece, Summary)| {
            (Piece { nulls: summary.nulls as u32, ..piece }, summary.bounds.into_data())
        };
        self.entries.add_block(pieces.into_iter().map(entry))
    }

    /// Writes one part of the index. Arrow wants its footer and its messages aligned, also those of a later append.
    fn write_aligned(&mut self, mut bytes: Vec<u8>) -> Result<Extent> {
        let extent = Extent::of(self.position, &bytes);
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        self.write(&bytes).map(|_| extent)
    }

    fn write_column_index(&mut self, column: usize) -> Result<ColumnIndex> {
        let mut is_dictionary = *self.properties.fields.field(column).data_type() == DataType::Utf8;
        let (mut pieces, mut bounds) = (Vec::with_capacity(self.block_rows.len() * Piece::BYTES), Body::default());
        for chapter in 0..self.entries.chapters() {
            for mut piece in self.entries.pieces(chapter, column)? {
                if let Some(&shared) = self.shared_dictionaries.get(&column) {
                    (piece.dictionary, piece.dictionary_values) = shared;
                }
                is_dictionary &= piece.has_dictionary();
                piece.put(&mut pieces);
            }
        }
        let pieces = self.write_aligned(pieces)?;
        bounds.put(&self.entries.bounds(column)?);
        Ok(ColumnIndex { is_dictionary, pieces, bounds: self.write_aligned(bounds.bytes)? })
    }

    /// Ends the file with the index and `footer`, and commits it. Its blocks end at `blocks_end`.
    pub fn commit(mut self, blocks_end: u64, footer: &Backlog) -> Result<()> {
        self.entries.end_chapter()?;
        let block_rows = self.write_aligned(self.block_rows.iter().flat_map(|rows| rows.to_le_bytes()).collect())?;
        let columns = 0..self.properties.fields.fields().len();
        let columns = columns.map(|column| self.write_column_index(column)).collect::<Result<_>>()?;
        let (properties, waste) = (self.properties.clone(), self.waste);
        let mut manifest = Manifest { properties, waste, blocks_end, block_rows, footer: Extent::default(), columns };
        // The footer comes last, after a manifest whose size does not depend on where that is.
        let footer_at = self.position + manifest.to_bytes().len().next_multiple_of(8) as u64;
        manifest.footer = Extent::of_backlog(footer_at, footer)?;
        let manifest = self.write_aligned(manifest.to_bytes())?;
        footer.replay(|bytes| self.write(bytes).map(drop))?;
        let head = Head { length: self.position, manifest };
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
