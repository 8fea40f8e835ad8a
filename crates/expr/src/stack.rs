//! Recursion over trees, whatever the size of the thread's stack.

/// More than one level of any walk, and the kernel at its leaf, use in a debug build.
const RED_ZONE: usize = 256 << 10;
const SEGMENT: usize = 2 << 20;

/// Runs one level of a recursion, on a new stack segment if the current one is nearly full.
#[inline]
pub(crate) fn deeper<R>(level: impl FnOnce() -> R) -> R {
    stacker::maybe_grow(RED_ZONE, SEGMENT, level)
}
