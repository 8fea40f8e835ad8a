//! The progress bar of a long job, on a terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use console::{Term, style, truncate_str};
use cursorx::{Context, Stats};
use indicatif::{HumanBytes, HumanCount, HumanDuration};

/// A job that ends sooner shows no bar.
const DELAY: Duration = Duration::from_millis(700);
const TICK: Duration = Duration::from_millis(200);

const BAR_WIDTH: usize = 12;

/// The line stops this short of the screen's edge, so that an echoed `^C` does not wrap and strand it.
const MARGIN: usize = 3;

/// Clones are the same bar.
#[derive(Clone)]
pub(crate) struct Progress(Arc<Mutex<State>>);

#[derive(PartialEq)]
enum State {
    Hidden,
    Shown,
    Stopped,
}

impl Progress {
    pub(crate) fn start(job: &Context) -> Self {
        let progress = Self(Arc::new(Mutex::new(State::Hidden)));
        if io::stderr().is_terminal() && !std::env::var("TERM").is_ok_and(|name| name == "dumb") {
            let (progress, job, started) = (progress.clone(), job.clone(), Instant::now());
            // Without the thread there is no bar, which is no reason to fail.
            let _ = thread::Builder::new().spawn(move || {
                thread::sleep(DELAY);
                while progress.show(job.stats(), started.elapsed()) {
                    thread::sleep(TICK);
                }
            });
        }
        progress
    }

    /// Takes the bar off the screen for good.
    pub(crate) fn stop(&self) {
        *self.hide() = State::Stopped;
    }

    /// Takes the bar off the screen while `write` runs.
    pub(crate) fn suspend(&self, write: impl FnOnce()) {
        let _hidden = self.hide();
        write();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn hide(&self) -> MutexGuard<'_, State> {
        let mut state = self.state();
        if *state == State::Shown {
            overwrite_line("");
            *state = State::Hidden;
        }
        state
    }

    /// Tells whether there still is a bar. There is none before the first row, which someone may be typing.
    fn show(&self, stats: Stats, elapsed: Duration) -> bool {
        let mut state = self.state();
        if *state != State::Stopped && stats.rows_read > 0 {
            let width = usize::from(Term::stderr().size().1).saturating_sub(MARGIN);
            overwrite_line(&truncate_str(&line(stats, elapsed), width, ""));
            *state = State::Shown;
        }
        *state != State::Stopped
    }
}

fn overwrite_line(text: &str) {
    let _ = io::stderr().write_all(format!("\r{text}\x1b[K").as_bytes());
}

fn line(stats: Stats, elapsed: Duration) -> String {
    let rows = HumanCount(stats.rows_read);
    let spilled =
        if stats.bytes_spilled > 0 { format!(", {} spilled", HumanBytes(stats.bytes_spilled)) } else { "".into() };
    // A pipe has no known end, and a sort goes on after its input's.
    if !(1..stats.bytes_expected).contains(&stats.bytes_read) {
        return format!("working for {:#}: {rows} rows read{spilled}", HumanDuration(elapsed));
    }
    let (done, rate) =
        (stats.bytes_read as f64 / stats.bytes_expected as f64, stats.bytes_read as f64 / elapsed.as_secs_f64());
    let left = Duration::try_from_secs_f64(elapsed.as_secs_f64() * (1.0 / done - 1.0)).unwrap_or_default();
    let bar = format!("{:░<BAR_WIDTH$}", "█".repeat((done * BAR_WIDTH as f64) as usize));
    let (bar, rate) = (style(bar).cyan().for_stderr(), HumanBytes(rate as u64));
    format!("{bar} {:.0}%, {:#} left, {rate}/s: {rows} rows{spilled}", done * 100.0, HumanDuration(left))
}
