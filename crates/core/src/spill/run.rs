//! A sequence of blocks that stays in memory for as long as nobody else needs the room.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::Block;
use crate::context::Context;
use crate::context::budget::{Reservation, Spillable};
use crate::context::spill_file::SpillFile;
use crate::error::{Error, Result};
use crate::stream::{Content, NotYet, Numbering, Stream};

/// Writes of this size let the kernel cache them in large pages.
const WRITE_BYTES: usize = 256 << 10;

/// Blocks that are appended, and then read from the front.
pub struct Run {
    context: Context,
    expected_bytes: Option<u64>,
    held: AtomicUsize,
    state: Mutex<State>,
}

/// The blocks are either all in memory or all in the file.
struct State {
    in_memory: VecDeque<Block>,
    reservation: Reservation,
    file: Option<SpillFile>,
    read_position: u64,
    largest_block: usize,
    is_registered: bool,
    /// Why an append failed. Blocks are missing from then on, so every read fails too.
    failure: Option<Error>,
}

impl Run {
    /// An empty run, which will come to about `expected_bytes` if that is known.
    pub fn new(context: &Context, expected_bytes: Option<u64>) -> Arc<Self> {
        let state = State {
            in_memory: VecDeque::new(),
            reservation: context.reservation(),
            file: None,
            read_position: 0,
            largest_block: 0,
            is_registered: false,
            failure: None,
        };
        Arc::new(Self { context: context.clone(), expected_bytes, held: 0.into(), state: state.into() })
    }

    /// About how many bytes it will come to, if that is known.
    pub fn expected_bytes(&self) -> Option<u64> {
        self.expected_bytes
    }

    /// The memory that its largest block takes.
    pub fn largest_block(&self) -> usize {
        self.state.lock().largest_block
    }

    /// Adds `blocks` at the end.
    pub fn append(self: &Arc<Self>, blocks: impl IntoIterator<Item = Block>) -> Result<()> {
        let state = &mut *self.state.lock();
        let appended = self.keep_or_write(state, &mut blocks.into_iter());
        self.held.store(state.reservation.bytes(), Relaxed);
        if !state.in_memory.is_empty() && !std::mem::replace(&mut state.is_registered, true) {
            self.context.register_spillable(Arc::downgrade(self) as _);
        }
        appended.inspect_err(|error| state.failure = Some(error.clone()))
    }

    fn keep_or_write(&self, state: &mut State, blocks: &mut dyn Iterator<Item = Block>) -> Result<()> {
        let mut unwritten = Vec::new();
        for block in blocks {
            state.largest_block = state.largest_block.max(block.bytes);
            if state.file.is_none()
                && self.context.has_room_to_cache(block.bytes)
                && state.reservation.resize_if_free(state.reservation.bytes() + block.bytes)
            {
                state.in_memory.push_back(block);
            } else {
                write(&block, &mut unwritten, self.move_to_file(state)?)?;
            }
        }
        state.file.as_mut().map_or(Ok(()), |file| file.append(&unwritten))
    }

    /// The blocks leave memory only once all are written, so a failure, which another operator may be the one to meet,
    /// loses none.
    fn move_to_file<'a>(&self, state: &'a mut State) -> Result<&'a mut SpillFile> {
        let file = match state.file.take() {
            Some(file) => file,
            None => {
                let mut file = SpillFile::new(&self.context, self.expected_bytes);
                let mut unwritten = Vec::new();
                state.in_memory.iter().try_for_each(|block| write(block, &mut unwritten, &mut file))?;
                file.append(&unwritten)?;
                state.in_memory = VecDeque::new();
                state.reservation.resize_if_free(0);
                self.held.store(0, Relaxed);
                file
            }
        };
        Ok(state.file.insert(file))
    }

    fn pop(&self) -> Result<Option<Block>> {
        let state = &mut *self.state.lock();
        state.failure.clone().map_or(Ok(()), Err)?;
        if let Some(file) = state.file.as_mut().filter(|file| state.read_position < file.end()) {
            let block = Block::read(file, &mut state.read_position)?;
            file.free_before(state.read_position);
            return Ok(Some(block));
        }
        state.file = None;
        let block = state.in_memory.pop_front();
        state.reservation.shrink(block.as_ref().map_or(0, |block| block.bytes));
        self.held.store(state.reservation.bytes(), Relaxed);
        Ok(block)
    }

    /// Its blocks, which it gives up. The run must be complete.
    pub fn into_stream(self: Arc<Self>) -> Stream<Block> {
        let numbering = Mutex::new(Numbering::default());
        Stream::new(&self.context.clone(), move || {
            let mut numbering = numbering.lock();
            if numbering.has_ended() {
                return Err(NotYet::Waiting);
            }
            Ok(numbering.next(self.pop().transpose().map_or(Content::End, Content::from)))
        })
    }

    /// Reads all the blocks without giving them up. The run must be complete, and must not be popped.
    pub fn replay(self: Arc<Self>) -> impl Iterator<Item = Result<Block>> + Send {
        let (mut given, mut position, mut passed) = (0, 0, 0);
        std::iter::from_fn(move || {
            let state = self.state.lock();
            given += 1;
            let file = match (&state.failure, &state.file) {
                (Some(error), _) => return Some(Err(error.clone())),
                (None, Some(file)) => file,
                (None, None) => return state.in_memory.get(given - 1).cloned().map(Ok),
            };
            // It may have spilled since the last block.
            while position < file.end() {
                let block = Block::read(file, &mut position);
                passed += 1;
                if passed == given || block.is_err() {
                    return Some(block);
                }
            }
            None
        })
    }
}

/// Adds `block` to the bytes that are `unwritten`, and writes as many whole pieces as that makes.
fn write(block: &Block, unwritten: &mut Vec<u8>, file: &mut SpillFile) -> Result<()> {
    block.write(unwritten);
    let whole = unwritten.len() / WRITE_BYTES * WRITE_BYTES;
    file.append(&unwritten[..whole])?;
    unwritten.drain(..whole);
    Ok(())
}

impl Spillable for Run {
    fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    fn spill(&self) -> Result<()> {
        self.move_to_file(&mut self.state.lock()).map(drop)
    }
}
