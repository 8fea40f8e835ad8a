//! The one gate that memory passes through.

use std::cmp::Reverse;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Context;
use super::shares::{Share, budget_for, set_aside};
use crate::error::{ErrorKind, Purpose, Result};

pub(crate) struct Budget {
    limit: usize,
    /// The threads that were asked for.
    threads: usize,
    used: AtomicUsize,
    peak: AtomicUsize,
    holders: Mutex<Vec<Weak<dyn Spillable>>>,
}

/// Holds memory that it can move to disk at any time.
pub trait Spillable: Send + Sync {
    /// The bytes that [`spill`](Self::spill) would free.
    fn held(&self) -> usize;

    /// Frees them. It is called from any thread, and must not reserve memory. If it fails it still holds all that it did.
    fn spill(&self) -> Result<()>;
}

/// Bytes of the budget, which return to it on drop.
pub struct Reservation {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub(crate) fn new(limit: usize, threads: usize) -> Arc<Self> {
        let used = set_aside(limit, threads);
        Arc::new(Self { limit, threads, used: used.into(), peak: used.into(), holders: Mutex::default() })
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit
    }

    pub(crate) fn peak(&self) -> usize {
        self.peak.load(Relaxed)
    }

    fn take(&self, bytes: usize) -> bool {
        let fits = |used: usize| used.checked_add(bytes).filter(|&sum| sum <= self.limit);
        self.used
            .fetch_update(Relaxed, Relaxed, fits)
            .map(|before| self.peak.fetch_max(before + bytes, Relaxed))
            .is_ok()
    }

    fn holders(&self) -> Vec<Arc<dyn Spillable>> {
        let mut holders = self.holders.lock();
        holders.retain(|holder| holder.strong_count() > 0);
        holders.iter().filter_map(Weak::upgrade).collect()
    }

    fn available(&self) -> usize {
        let spillable: usize = self.holders().iter().map(|holder| holder.held()).sum();
        self.limit - self.used.load(Relaxed).saturating_sub(spillable)
    }
}

impl Context {
    /// A reservation of no bytes yet.
    pub fn reservation(&self) -> Reservation {
        Reservation { budget: self.shared.budget.clone(), bytes: 0 }
    }

    /// Reserves `bytes`, making others spill if need be.
    pub fn reserve(&self, bytes: usize, purpose: Purpose) -> Result<Reservation> {
        let mut reservation = self.reservation();
        reservation.resize(bytes, purpose)?;
        Ok(reservation)
    }

    /// The bytes that nobody has reserved.
    pub fn free_memory(&self) -> usize {
        self.shared.budget.limit - self.shared.budget.used.load(Relaxed)
    }

    /// The bytes that could be reserved now if everything spilled.
    pub fn available_memory(&self) -> usize {
        self.shared.budget.available()
    }

    /// Lets the budget ask `holder` to spill when memory runs short.
    pub fn register_spillable(&self, holder: Weak<dyn Spillable>) {
        let mut holders = self.shared.budget.holders.lock();
        // Each file of a dataset brings its own, and they would pile up.
        if holders.len() == holders.capacity() {
            holders.retain(|holder| holder.strong_count() > 0);
        }
        holders.push(holder);
    }
}

impl Reservation {
    /// The bytes reserved.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Changes the size if that fits without anything spilling.
    pub fn resize_if_free(&mut self, bytes: usize) -> bool {
        if bytes <= self.bytes {
            self.budget.used.fetch_sub(self.bytes - bytes, Relaxed);
        } else if !self.budget.take(bytes - self.bytes) {
            return false;
        }
        self.bytes = bytes;
        true
    }

    /// Changes the size, making the largest holders spill until it fits. False if it never does.
    pub fn try_resize(&mut self, bytes: usize) -> Result<bool> {
        while !self.resize_if_free(bytes) {
            let largest = self.budget.holders().into_iter().min_by_key(|holder| Reverse(holder.held()));
            match largest {
                Some(holder) if holder.held() > 0 && bytes <= self.budget.limit => holder.spill()?,
                _ => return Ok(self.resize_if_free(bytes)),
            }
        }
        Ok(true)
    }

    /// As [`try_resize`](Self::try_resize), for a holder that could do with less but cannot be made to.
    ///
    /// It leaves four times what it takes, up to the shares of reading and writing, for those who cannot do without.
    pub fn try_resize_sparingly(&mut self, bytes: usize) -> Result<bool> {
        let Budget { limit, used, .. } = &*self.budget;
        let wanted = bytes.saturating_sub(self.bytes)
            + bytes.saturating_mul(4).min(Share::Reading.of(*limit) + Share::Writing.of(*limit));
        let has_room = limit - used.load(Relaxed) >= wanted || self.budget.available() >= wanted;
        Ok((has_room || bytes <= self.bytes) && self.try_resize(bytes)?)
    }

    /// As [`try_resize`](Self::try_resize), but not fitting is an error.
    pub fn resize(&mut self, bytes: usize, purpose: Purpose) -> Result<()> {
        if self.try_resize(bytes)? {
            return Ok(());
        }
        let Budget { limit, threads, .. } = *self.budget;
        let others = (limit - self.budget.available()).saturating_sub(set_aside(limit, threads) + self.bytes);
        let needed = budget_for(others.saturating_add(bytes), threads);
        Err(ErrorKind::OutOfMemory { budget: limit, needed, purpose }.into())
    }

    /// Returns `fewer` bytes.
    pub fn shrink(&mut self, fewer: usize) {
        self.resize_if_free(self.bytes.saturating_sub(fewer));
    }

    /// Reserves `more` bytes on top.
    pub fn grow(&mut self, more: usize, purpose: Purpose) -> Result<()> {
        self.resize(self.bytes.saturating_add(more), purpose)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize_if_free(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Holder(Mutex<Reservation>);

    impl Spillable for Holder {
        fn held(&self) -> usize {
            self.0.lock().bytes()
        }

        fn spill(&self) -> Result<()> {
            self.0.lock().resize_if_free(0);
            Ok(())
        }
    }

    #[test]
    fn the_largest_holder_spills_before_a_reservation_fails() {
        let purpose = Purpose::needed("the test");
        let context = Context::builder().memory(16 << 20).threads(1).build().unwrap();
        let holders = [2, 9].map(|mib| Arc::new(Holder(context.reserve(mib << 20, purpose).unwrap().into())));
        for holder in &holders {
            context.register_spillable(Arc::downgrade(holder) as _);
        }

        let _held = context.reserve(8 << 20, purpose).unwrap();
        assert_eq!(holders.each_ref().map(|holder| holder.held()), [2 << 20, 0]);

        let error = context.reserve(8 << 20, purpose).err().unwrap();
        assert!(error.to_string().contains("16 MiB") && error.to_string().contains("18 MiB"), "{error}");
        assert!(context.stats().peak_memory <= 16 << 20);
    }
}
