//! Keeping what glibc's allocator holds back in proportion to the budget.
#![allow(unsafe_code)]

/// glibc gives each thread an arena, and what is freed in one is no use to another. With many threads and a small
/// budget, that alone can double the process's memory.
const BYTES_PER_ARENA: usize = 128 << 20;

/// To be called before any thread starts.
pub(crate) fn fit(budget: usize) {
    // The thread that waits for signals takes an arena too.
    let arenas = if budget < BYTES_PER_ARENA { 1 } else { 1 + budget / BYTES_PER_ARENA };
    // Left to itself, glibc raises these to 32 and 64 MiB as large blocks are freed.
    let mapped = (budget / 32).clamp(4 << 20, 32 << 20);
    for (setting, value) in
        [(libc::M_ARENA_MAX, arenas), (libc::M_MMAP_THRESHOLD, mapped), (libc::M_TRIM_THRESHOLD, mapped)]
    {
        // SAFETY: `mallopt` takes no pointer, and no other thread is allocating. A refused setting changes nothing.
        unsafe { libc::mallopt(setting, value.try_into().unwrap_or(libc::c_int::MAX)) };
    }
}
