//! Running requests for workers that block. The library is asynchronous, so a job that uses a store has a runtime.

use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use cursorx_core::Context;
use futures_util::FutureExt;
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

use super::failure::Failure;

/// Requests under way at once. Each takes a socket, and `ulimit -n 64` must do.
pub(super) const REQUESTS: usize = 24;

/// They only move bytes, and decrypt about a gigabyte a second each.
const THREADS: usize = 2;

/// How often a worker that waits looks whether the job was cancelled.
const CANCEL_CHECK: Duration = Duration::from_millis(20);

pub(super) struct Network {
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
    handle: Handle,
    permits: Arc<Semaphore>,
}

/// A request that is under way. Dropping it gives the request up.
pub(super) struct Request<T> {
    answer: Arc<Answer<T>>,
    task: AbortHandle,
}

struct Answer<T> {
    outcome: Mutex<Option<Result<T, Failure>>>,
    has_come: Condvar,
}

impl Network {
    pub fn start() -> io::Result<Self> {
        let runtime =
            Builder::new_multi_thread().worker_threads(THREADS).thread_name("cursorx-net").enable_all().build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime), permits: Semaphore::new(REQUESTS).into() })
    }

    /// Starts `request` once those before it leave room.
    pub fn spawn<T: Send + 'static>(
        &self,
        request: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> Request<T> {
        let answer = Arc::new(Answer { outcome: Mutex::new(None), has_come: Condvar::new() });
        let (permits, shared) = (self.permits.clone(), answer.clone());
        let task = self.handle.spawn(async move {
            let _permit = permits.acquire().await;
            let outcome = AssertUnwindSafe(request).catch_unwind().await;
            *shared.outcome.lock() = Some(outcome.unwrap_or_else(|_| Err(Failure::new("the client panicked"))));
            shared.has_come.notify_all();
        });
        Request { answer, task: task.abort_handle() }
    }
}

impl Drop for Network {
    /// A plain drop would wait, which panics within a caller's own runtime.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl<T> Request<T> {
    /// Waits for its outcome, unless the job is cancelled first.
    pub fn finish(self, context: &Context) -> io::Result<T> {
        Ok(self.outcome(Some(context))?.take().expect("it has come")?)
    }

    /// The same, for a request that must not be given up.
    pub fn finish_regardless(self) -> io::Result<T> {
        Ok(self.outcome(None)?.take().expect("it has come")?)
    }

    /// As [`finish`](Self::finish), for a request that several workers wait for.
    pub fn wait(&self, context: &Context) -> io::Result<T>
    where
        T: Clone,
    {
        Ok(self.outcome(Some(context))?.clone().expect("it has come")?)
    }

    fn outcome(&self, context: Option<&Context>) -> io::Result<MutexGuard<'_, Option<Result<T, Failure>>>> {
        let mut outcome = self.answer.outcome.lock();
        while outcome.is_none() {
            context.map_or(Ok(()), Context::check_cancelled).map_err(io::Error::other)?;
            self.answer.has_come.wait_for(&mut outcome, CANCEL_CHECK);
        }
        Ok(outcome)
    }
}

impl<T> Drop for Request<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}
