//! Per-worker state.

use std::thread::{self, ThreadId};

use parking_lot::Mutex;

/// Values that workers borrow one at a time, such as buffers and partial results.
///
/// A worker gets the value it had before if it can, since that one is in its cache.
pub struct Pool<T>(Mutex<Vec<(ThreadId, T)>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Pool<T> {
    /// Lends `work` a value, which `create` makes if none is free.
    pub fn with<R>(&self, create: impl FnOnce() -> T, work: impl FnOnce(&mut T) -> R) -> R {
        let worker = thread::current().id();
        let free = {
            let mut values = self.0.lock();
            let own = values.iter().position(|(owner, _)| *owner == worker);
            own.or(values.len().checked_sub(1)).map(|index| values.swap_remove(index).1)
        };
        let mut value = free.unwrap_or_else(create);
        let result = work(&mut value);
        self.0.lock().push((worker, value));
        result
    }

    /// Takes out the values that are not lent.
    pub fn take_all(&self) -> Vec<T> {
        self.0.lock().drain(..).map(|(_, value)| value).collect()
    }
}
