//! How the budget is divided. Every fraction of it is named here.
//!
//! | Share | Eighths | Holds |
//! |---|---|---|
//! | [`Morsels`](Share::Morsels) | 2 | the batches in workers' hands |
//! | [`Operators`](Share::Operators) | 4 | sorts, groupings and the dimensions of joins |
//! | [`Reading`](Share::Reading) | 1 | pages, blocks and rows that are read ahead |
//! | [`Writing`](Share::Writing) | 1 | blocks of outputs |
//!
//! A share tells its holders what size to aim for, and only what they hold is reserved. Past it they spill or work in
//! smaller pieces. What cannot do so, such as a table, may take whatever is free.

use std::sync::Arc;

use super::Context;

/// A batch this size, its index and its columns fit a 1 MiB second-level cache together.
pub(super) const BATCH_BYTES: usize = 256 << 10;

/// A batch may grow to so many times the size that it aims for before it is cut.
const BATCH_SLACK: usize = 4;

/// How many forms a batch may have at once on its way through a plan.
const BATCH_FORMS: usize = 8;

/// Set aside for each worker.
pub(super) const WORKER_BYTES: usize = BATCH_FORMS * BATCH_BYTES;

/// Keeps every buffer of a batch far from Arrow's limit of 2 GiB.
const LONGEST_ROW: usize = 256 << 20;

/// About what an open file costs while it is being read, whatever its format.
const OPEN_INPUT_BYTES: usize = 2 << 20;

/// So many inputs are always read side by side.
const FEW_INPUTS: usize = 8;

/// A part of the budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Share {
    /// The batches in workers' hands.
    Morsels,
    /// Sorts, groupings and the dimensions of joins.
    Operators,
    /// Pages, blocks and rows that are read ahead.
    Reading,
    /// Blocks of outputs.
    Writing,
}

/// By [`Share`].
const EIGHTHS: [usize; 4] = [2, 4, 1, 1];

const _: () = assert!(EIGHTHS[0] + EIGHTHS[1] + EIGHTHS[2] + EIGHTHS[3] == 8);

impl Share {
    pub(super) fn of(self, budget: usize) -> usize {
        budget / 8 * EIGHTHS[self as usize]
    }
}

/// One holder's claim to an equal part of a share, for as long as it lives.
pub struct Lease {
    share_bytes: usize,
    holders: Arc<()>,
}

impl Lease {
    /// The holder's part as of now. It shrinks as others join.
    pub fn bytes(&self) -> usize {
        self.share_bytes / (Arc::strong_count(&self.holders) - 1).max(1)
    }
}

/// Counts the leases of each share.
#[derive(Default)]
pub(super) struct Leases([Arc<()>; EIGHTHS.len()]);

/// What is reserved for `threads` workers from the start. It never grows faster than the budget does, so a larger
/// budget always leaves more.
pub(super) fn set_aside(budget: usize, threads: usize) -> usize {
    Share::Morsels.of(budget).min(threads.saturating_mul(WORKER_BYTES))
}

/// The least budget that leaves `bytes` beside what is set aside for `threads` workers.
pub(super) fn budget_for(bytes: usize, threads: usize) -> usize {
    let morsels = EIGHTHS[Share::Morsels as usize];
    let at_most_share = bytes.div_ceil(8 - morsels).saturating_mul(8);
    at_most_share.min(bytes.saturating_add(threads.saturating_mul(WORKER_BYTES)))
}

impl Context {
    /// The size of a whole share.
    pub fn share(&self, share: Share) -> usize {
        share.of(self.memory())
    }

    /// Joins the holders that divide `share` among themselves.
    pub fn lease(&self, share: Share) -> Lease {
        Lease { share_bytes: self.share(share), holders: self.shared.leases.0[share as usize].clone() }
    }

    /// The most that a batch of several rows may take.
    pub fn max_batch_bytes(&self) -> usize {
        BATCH_SLACK * self.batch_bytes()
    }

    /// The most that one row may take: half of what all morsels may, since a row is copied on its way.
    pub fn max_row_bytes(&self) -> usize {
        (self.share(Share::Morsels) / 2).min(LONGEST_ROW)
    }

    /// The error for `what`, a single row or value that takes `bytes`, more than [`max_row_bytes`](Self::max_row_bytes).
    pub fn row_too_large(&self, what: &'static str, bytes: usize) -> crate::error::Error {
        let advice = "a row may take an eighth of the budget, and 256 MiB at most";
        let needed = bytes.saturating_mul(self.memory() / (self.share(Share::Morsels) / 2));
        let purpose = crate::error::Purpose { what, advice };
        crate::error::ErrorKind::OutOfMemory { budget: self.memory(), needed, purpose }.into()
    }

    /// How many workers can hold rows of `bytes` at once.
    pub(super) fn workers_for_rows_of(&self, bytes: usize) -> usize {
        (self.share(Share::Morsels) / BATCH_FORMS / bytes.max(BATCH_BYTES)).max(1)
    }

    /// Whether `bytes` that could be on disk may stay in memory.
    ///
    /// As much as the morsels and the readers may take stays free, since an allocator does not return all that
    /// spilling frees.
    pub fn has_room_to_cache(&self, bytes: usize) -> bool {
        self.free_memory() > self.share(Share::Morsels) + self.share(Share::Reading) + bytes
    }

    /// How many files can be read side by side.
    pub fn max_open_inputs(&self) -> usize {
        (self.share(Share::Operators) / OPEN_INPUT_BYTES).max(FEW_INPUTS)
    }

    /// The size for the batches of so many `inputs` that are read side by side, a few of each being held.
    pub fn batch_bytes_among(&self, inputs: usize) -> usize {
        (self.share(Share::Reading) / 2 / inputs).clamp(1, self.batch_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_larger_budget_never_leaves_less_and_the_one_named_suffices() {
        for threads in [1, 3, 64] {
            let left = |budget: usize| budget - set_aside(budget, threads);
            for mib in 16..600 {
                assert!(left((mib + 1) << 20) > left(mib << 20));
                assert!(left(budget_for(mib << 20, threads)) >= mib << 20);
            }
        }
    }
}
