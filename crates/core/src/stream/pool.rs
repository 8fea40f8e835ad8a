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
        let mut value = self.take().unwrap_or_else(create);
        let result = work(&mut value);
        self.put(value);
        result
    }

    /// Takes out a value, if one is free.
    pub fn take(&self) -> Option<T> {
        let worker = thread::current().id();
        let mut values = self.0.lock();
        let own = values.iter().rposition(|(owner, _)| *owner == worker);
        own.or(values.len().checked_sub(1)).map(|index| values.swap_remove(index).1)
    }

    /// Puts a value in.
    pub fn put(&self, value: T) {
        self.0.lock().push((thread::current().id(), value));
    }

    /// Puts a value in, unless it holds so many already.
    pub fn put_up_to(&self, value: T, most: usize) {
        if self.0.lock().len() < most {
            self.put(value);
        }
    }

    /// Takes out the values that are not lent.
    pub fn take_all(&self) -> Vec<T> {
        self.0.lock().drain(..).map(|(_, value)| value).collect()
    }
}
