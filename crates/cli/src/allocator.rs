//! Fitting glibc's allocator to the job: what it holds back stays in proportion to the budget, and its heaps get huge
//! pages.
#![allow(unsafe_code)]

use std::hint::black_box;
use std::thread;
use std::time::Instant;

use crate::resident;

/// glibc gives each thread an arena, and what is freed in one is no use to another. With many threads and a small
/// budget, that alone can double the process's memory.
const BYTES_PER_ARENA: usize = 128 << 20;

/// The most that glibc will take from a heap at once. Two such blocks nearly fill one.
const LARGEST_BLOCK: usize = 31 << 20;

/// To be called before any thread starts. The job's `threads` do not include the caller.
pub(crate) fn fit(budget: usize, threads: usize) {
    let arenas = if budget < BYTES_PER_ARENA { 0 } else { (budget / BYTES_PER_ARENA).max(2) };
    set(libc::M_ARENA_MAX, 1 + arenas);
    set(libc::M_MMAP_THRESHOLD, LARGEST_BLOCK + (1 << 20));
    ready_for_huge_pages(arenas.min(threads));
    // Left to itself, glibc raises these to 32 and 64 MiB as large blocks are freed.
    let mapped = (budget / 32).clamp(4 << 20, 32 << 20);
    set(libc::M_MMAP_THRESHOLD, mapped);
    set(libc::M_TRIM_THRESHOLD, mapped);
}

fn set(setting: libc::c_int, value: usize) {
    // SAFETY: `mallopt` takes no pointer, and no other thread is allocating. A refused setting changes nothing.
    unsafe { libc::mallopt(setting, value.try_into().unwrap_or(libc::c_int::MAX)) };
}

/// Makes so many `arenas`, which later threads take over. Page faults are otherwise a tenth of most jobs.
///
/// A heap grows by small steps, which the kernel can only fill with small pages. So each is grown to its full size once,
/// without being touched. It keeps that mapping, and the advice, when it shrinks.
fn ready_for_huge_pages(arenas: usize) {
    const PAGE: usize = 64 << 10;
    let ready = move || {
        let mut blocks = [Vec::<u8>::new(), Vec::new()];
        for block in &mut blocks {
            if black_box(&mut *block).try_reserve_exact(LARGEST_BLOCK).is_ok() {
                let start = block.as_mut_ptr().map_addr(|address| address.next_multiple_of(PAGE));
                // SAFETY: the range lies within the block, and this advice does not change its bytes.
                unsafe { libc::madvise(start.cast(), LARGEST_BLOCK - PAGE, libc::MADV_HUGEPAGE) };
            }
        }
        drop(blocks);
        // While this thread lives, the next cannot have its arena.
        ready_for_huge_pages(arenas - 1);
    };
    if arenas > 0 {
        _ = thread::Builder::new().spawn(ready).map(thread::JoinHandle::join);
    }
}

/// Gives free pages in the middle of the heaps back, whenever the process nears its budget.
///
/// What a spill frees lies between what it keeps, in gaps that are too small for the tables and sorts that follow.
pub(crate) struct Trimmer {
    budget: usize,
    next: Instant,
}

impl Trimmer {
    pub fn new(budget: usize) -> Self {
        Self { budget, next: Instant::now() }
    }

    pub fn tick(&mut self) {
        let start = Instant::now();
        if start >= self.next && resident::allocated().is_some_and(|bytes| bytes > self.budget - self.budget / 16) {
            // SAFETY: it takes no pointer, and locks each arena.
            unsafe { libc::malloc_trim(0) };
            // Other threads wait meanwhile, so it may take only a small part of the time.
            self.next = start + 20 * start.elapsed();
        }
    }
}
