//! The buffers that pages are read and decompressed into. A scan uses the same few over and over, so they are neither
//! zeroed nor faulted in again, and each is reserved before it is allocated.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use cursorx_core::internal::{Purpose, Reservation, Spillable};
use cursorx_core::{Context, Result};
use parking_lot::Mutex;

/// The bytes of no meaning after those of a page, which let decoders load whole vectors at any value.
pub(super) const PADDING: usize = 128;

pub(super) const PAGES: Purpose =
    Purpose { what: "a page of each Parquet column", advice: "read fewer fields, or give the job more memory" };

pub(super) struct Pool {
    context: Context,
    /// By their length.
    idle: Mutex<BTreeMap<usize, Vec<Allocation>>>,
}

struct Allocation {
    bytes: Box<[u8]>,
    _reservation: Reservation,
}

/// Bytes that return to their pool on drop.
pub(super) struct Buffer {
    allocation: Option<Allocation>,
    len: usize,
    pool: Arc<Pool>,
}

impl Pool {
    pub fn new(context: &Context) -> Arc<Self> {
        let pool = Arc::new(Self { context: context.clone(), idle: Mutex::default() });
        context.register_spillable(Arc::downgrade(&pool) as _);
        pool
    }

    /// A buffer of `len` bytes and then [`PADDING`], which hold whatever they held before.
    pub fn take(self: &Arc<Self>, len: usize) -> Result<Buffer> {
        let len = len + PADDING;
        let allocation = match self.reuse(len) {
            Some(allocation) => allocation,
            None => {
                // The pages of a column differ a little in size. Rounding up lets one buffer serve them all.
                let rounded = len.next_multiple_of(len.next_power_of_two() / 16);
                let reservation = self.context.reserve(rounded, PAGES)?;
                Allocation { bytes: vec![0; rounded].into(), _reservation: reservation }
            }
        };
        Ok(Buffer { allocation: Some(allocation), len, pool: self.clone() })
    }

    /// An idle buffer of about `len` bytes. Failing that, one that is a little too short is freed for its successor.
    fn reuse(&self, len: usize) -> Option<Allocation> {
        let mut idle = self.idle.lock();
        let fitting = idle.range(len..=2 * len).next();
        let size = *fitting.or_else(|| idle.range(len / 2..len).next_back())?.0;
        let allocation = idle.get_mut(&size)?.pop();
        if idle[&size].is_empty() {
            idle.remove(&size);
        }
        allocation.filter(|_| size >= len)
    }
}

impl Spillable for Pool {
    fn held(&self) -> usize {
        self.idle.lock().iter().map(|(size, allocations)| size * allocations.len()).sum()
    }

    fn spill(&self) -> Result<()> {
        self.idle.lock().clear();
        Ok(())
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.allocation.as_ref().map_or(&[], |allocation| &allocation.bytes[..self.len])
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.allocation.as_mut().map_or(&mut [], |allocation| &mut allocation.bytes[..self.len])
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(allocation) = self.allocation.take() {
            self.pool.idle.lock().entry(allocation.bytes.len()).or_default().push(allocation);
        }
    }
}

/// Some bytes of a page, followed by [`PADDING`].
#[derive(Clone, Copy)]
pub(super) struct Padded<'a>(&'a [u8]);

impl<'a> Padded<'a> {
    /// All but the last [`PADDING`] of `bytes`.
    pub fn new(bytes: &'a [u8]) -> Self {
        assert!(bytes.len() >= PADDING);
        Self(bytes)
    }

    pub fn len(self) -> usize {
        self.0.len() - PADDING
    }

    pub fn bytes(self) -> &'a [u8] {
        &self.0[..self.len()]
    }

    pub fn with_padding(self) -> &'a [u8] {
        self.0
    }

    /// The first `len` bytes, of which there must be so many.
    pub fn first(self, len: usize) -> Self {
        Self(&self.0[..len + PADDING])
    }
}
