//! The progress bar of a long job, on a terminal.

use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use cursorx::{Context, Stats};
use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

/// A job that ends sooner shows no bar.
const DELAY: Duration = Duration::from_millis(700);
const TICK: Duration = Duration::from_millis(125);

const WITH_END: &str = "{wide_bar:.cyan/blue} {percent:>3}%  {msg}  {binary_bytes_per_sec}  {eta} left";
const WITHOUT_END: &str = "{spinner:.cyan} {msg}  {elapsed}";

/// Clones are the same bar. It is `None` once stopped, or if standard error is no terminal.
#[derive(Clone)]
pub(crate) struct Progress(Arc<Mutex<Option<ProgressBar>>>);

impl Progress {
    pub(crate) fn start(job: &Context) -> Self {
        let bar = io::stderr().is_terminal().then(|| ProgressBar::no_length().with_finish(ProgressFinish::AndClear));
        let (is_wanted, progress) = (bar.is_some(), Self(Arc::new(Mutex::new(bar))));
        if is_wanted {
            let (progress, job) = (progress.clone(), job.clone());
            // Without the thread there is no bar, which is no reason to fail.
            let _ = thread::Builder::new().spawn(move || {
                thread::sleep(DELAY);
                while progress.show(job.stats()) {
                    thread::sleep(TICK);
                }
            });
        }
        progress
    }

    /// Takes the bar off the screen for good.
    pub(crate) fn stop(&self) {
        self.bar().take();
    }

    /// Takes the bar off the screen while `write` runs.
    pub(crate) fn suspend(&self, write: impl FnOnce()) {
        match self.bar().as_ref().filter(|bar| !bar.message().is_empty()) {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    fn bar(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Tells whether there still is a bar.
    fn show(&self, stats: Stats) -> bool {
        let Some(bar) = &*self.bar() else { return false };
        // Someone may be typing the rows.
        if stats.rows_read == 0 {
            return true;
        }
        // A pipe has no known end, and a sort goes on after its input's.
        let template = if stats.bytes_read < stats.bytes_expected { WITH_END } else { WITHOUT_END };
        bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()));
        let mut message = format!("{} rows read", HumanCount(stats.rows_read));
        if stats.bytes_spilled > 0 {
            message += &format!(", {} spilled", HumanBytes(stats.bytes_spilled));
        }
        bar.update(|state| {
            state.set_len(stats.bytes_expected);
            state.set_pos(stats.bytes_read);
        });
        bar.set_message(message);
        true
    }
}
