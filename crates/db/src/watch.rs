//! How a run learns that nobody wants its rows any more.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cursorx_core::{Context, ErrorKind, Result};

/// How long anything waits before it looks at its [`Watch`] again.
pub(crate) const POLL: Duration = Duration::from_millis(50);

/// Clones watch the same run.
#[derive(Clone)]
pub(crate) struct Watch {
    pub context: Context,
    is_stopped: Arc<AtomicBool>,
}

impl Watch {
    pub(crate) fn new(context: &Context) -> Self {
        Self { context: context.clone(), is_stopped: Arc::default() }
    }

    pub(crate) fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
    }

    /// Fails once the run has been stopped or its job cancelled.
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_stopped.load(Relaxed) { Err(ErrorKind::Cancelled.into()) } else { self.context.check_cancelled() }
    }
}
