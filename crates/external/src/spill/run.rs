//! A sequence of blocks that stays in memory for as long as nobody else needs the room.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use cursorx_core::engine::{Morsel, Reservation, Spillable, Tape};
use cursorx_core::{Context, Result};
use parking_lot::Mutex;

use super::Block;
use crate::align::Feed;

/// Writes of this size let the kernel cache them in large pages.
const WRITE_BYTES: usize = 256 << 10;

/// Blocks that are appended, and then read once from the front.
pub(crate) struct Run {
    context: Context,
    /// About how many bytes it will come to, if that is known.
    pub expected_bytes: Option<u64>,
    held: AtomicUsize,
    state: Mutex<State>,
}

/// The blocks on the tape come before those in memory.
struct State {
    tape: Option<Tape>,
    read_position: u64,
    in_memory: VecDeque<Block>,
    reservation: Reservation,
    appended: u64,
    read: u64,
    largest_block: usize,
    is_registered: bool,
}

impl Run {
    pub fn new(context: &Context, expected_bytes: Option<u64>) -> Arc<Self> {
        let state = State {
            tape: None,
            read_position: 0,
            in_memory: VecDeque::new(),
            reservation: context.reservation(),
            appended: 0,
            read: 0,
            largest_block: 0,
            is_registered: false,
        };
        Arc::new(Self { context: context.clone(), expected_bytes, held: 0.into(), state: state.into() })
    }

    pub fn append(self: &Arc<Self>, blocks: impl IntoIterator<Item = Block>) -> Result<()> {
        let state = &mut *self.state.lock();
        let mut unwritten = Vec::new();
        for block in blocks {
            state.appended += 1;
            state.largest_block = state.largest_block.max(block.bytes);
            // Well over a third stays free, since an allocator does not return all that spilling frees.
            let has_room = self.context.free_memory() > self.context.memory() / 8 * 3 + block.bytes;
            let is_kept = state.tape.is_none()
                && has_room
                && state.reservation.resize_if_free(state.reservation.bytes() + block.bytes);
            state.in_memory.push_back(block);
            if !is_kept {
                self.write_out(state, &mut unwritten)?;
            }
        }
        self.held.store(state.reservation.bytes(), Relaxed);
        if !state.in_memory.is_empty() && !std::mem::replace(&mut state.is_registered, true) {
            self.context.register_spillable(Arc::downgrade(self) as _);
        }
        state.tape.as_mut().map_or(Ok(()), |tape| tape.append(&unwritten))
    }

    /// Moves the blocks in memory to the tape, but for a last piece that is left in `unwritten`.
    fn write_out(&self, state: &mut State, unwritten: &mut Vec<u8>) -> Result<()> {
        let tape = state.tape.get_or_insert_with(|| Tape::new(&self.context, self.expected_bytes));
        for block in state.in_memory.drain(..) {
            unwritten.reserve((WRITE_BYTES + block.bytes + 256).saturating_sub(unwritten.len()));
            block.write(unwritten);
            let whole = unwritten.len() / WRITE_BYTES * WRITE_BYTES;
            tape.append(&unwritten[..whole])?;
            unwritten.drain(..whole);
        }
        state.reservation.resize_if_free(0);
        Ok(())
    }

    /// The memory that its largest block takes.
    pub fn largest_block(&self) -> usize {
        self.state.lock().largest_block
    }

    /// The next block, which it gives up.
    pub fn pop(&self) -> Result<Option<Block>> {
        self.pop_from(&mut self.state.lock())
    }

    fn pop_from(&self, state: &mut State) -> Result<Option<Block>> {
        if let Some(tape) = state.tape.as_mut().filter(|tape| state.read_position < tape.end()) {
            let block = Block::read(tape, &mut state.read_position)?;
            tape.free_before(state.read_position);
            return Ok(Some(block));
        }
        let block = state.in_memory.pop_front();
        state
            .reservation
            .resize_if_free(state.reservation.bytes().saturating_sub(block.as_ref().map_or(0, |block| block.bytes)));
        self.held.store(state.reservation.bytes(), Relaxed);
        Ok(block)
    }

    /// Reads all the blocks without giving them up. The run must be complete, and must not be popped.
    pub fn replay(self: Arc<Self>) -> impl Iterator<Item = Result<Block>> + Send {
        let (mut index, mut position, mut passed) = (0, 0, 0);
        std::iter::from_fn(move || {
            let state = self.state.lock();
            index += 1;
            let Some(tape) = &state.tape else { return state.in_memory.get(index - 1).cloned().map(Ok) };
            // It may have spilled since the last block.
            while position < tape.end() {
                let block = Block::read(tape, &mut position);
                passed += 1;
                if passed == index || block.is_err() {
                    return Some(block);
                }
            }
            None
        })
    }
}

impl Spillable for Run {
    fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    fn spill(&self) -> Result<()> {
        let (state, mut unwritten) = (&mut *self.state.lock(), Vec::new());
        self.held.store(0, Relaxed);
        self.write_out(state, &mut unwritten)?;
        state.tape.as_mut().map_or(Ok(()), |tape| tape.append(&unwritten))
    }
}

impl Feed<cursorx_core::encoding::Rows> for Arc<Run> {
    fn pull(&self) -> Option<Morsel<Block>> {
        let state = &mut *self.state.lock();
        let number = state.read;
        state.read += 1;
        let rows = (number < state.appended).then(|| self.pop_from(state).transpose()).flatten()?;
        let last = state.read == state.appended;
        if last {
            state.tape = None;
        }
        Some(Morsel { number, last, rows })
    }
}
