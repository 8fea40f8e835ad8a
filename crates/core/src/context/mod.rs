//! The caller's limits and the counters of a job. There are no globals.

pub(crate) mod budget;
pub(crate) mod io;
pub(crate) mod tape;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use self::budget::Budget;
use self::io::{Handles, IoHook, IoOperation};
use crate::{Error, ErrorKind, Result};

/// The least budget that a job accepts.
pub const MIN_MEMORY: usize = 16 << 20;

/// A batch this size, its index and its columns fit a 1 MiB second-level cache together.
const BATCH_BYTES: usize = 256 << 10;

/// How many forms a batch may have at once on its way through a plan.
const BATCH_FORMS: usize = 8;

/// Set aside for each worker.
const WORKER_BYTES: usize = BATCH_FORMS * BATCH_BYTES;

/// One job's memory budget, threads, temp folder, cancel flag and counters.
///
/// Clones share all of these. Two contexts share nothing.
#[derive(Clone)]
pub struct Context(Arc<Shared>);

struct Shared {
    budget: Arc<Budget>,
    threads: usize,
    /// As many of the threads as the longest rows so far leave room for.
    workers: AtomicUsize,
    batch_bytes: usize,
    temp_dir: PathBuf,
    seed: u64,
    cancelled: AtomicBool,
    counters: Counters,
    on_progress: Option<ProgressHook>,
    io_hook: Option<IoHook>,
    handles: Handles,
    spill_files: tape::SpillFiles,
}

type ProgressHook = Box<dyn Fn(Stats) + Send + Sync>;

#[derive(Default)]
struct Counters {
    rows_read: AtomicU64,
    bytes_read: AtomicU64,
    bytes_expected: AtomicU64,
    bytes_spilled: AtomicU64,
}

/// What a job has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Rows read from files and databases.
    pub rows_read: u64,
    /// Bytes read from input files.
    pub bytes_read: u64,
    /// Bytes that the scans begun so far will read if they run to their ends.
    pub bytes_expected: u64,
    /// Bytes written to spill files.
    pub bytes_spilled: u64,
    /// The most memory reserved at one time.
    pub peak_memory: usize,
}

/// Sets up a [`Context`].
#[derive(Default)]
#[must_use]
pub struct ContextBuilder {
    memory: Option<usize>,
    threads: Option<usize>,
    batch_bytes: Option<usize>,
    temp_dir: Option<PathBuf>,
    seed: Option<u64>,
    on_progress: Option<ProgressHook>,
    io_hook: Option<IoHook>,
}

impl ContextBuilder {
    /// The budget in bytes, at least [`MIN_MEMORY`]. Default: a quarter of what the process may use.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// The most threads to use; fewer are used if the budget is small. Default: one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// The size that batches aim for, at most 256 KiB, which is the default. No result depends on it.
    pub fn batch_bytes(self, bytes: usize) -> Self {
        Self { batch_bytes: Some(bytes), ..self }
    }

    /// Where spill files go. Default: the system's temp folder.
    pub fn temp_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { temp_dir: Some(folder.into()), ..self }
    }

    /// The seed of `rand()`. Default: a new one for each context.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Calls `report` on a worker after each batch that is read, so it should be quick.
    pub fn on_progress(self, report: impl Fn(Stats) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Box::new(report)), ..self }
    }

    /// Calls `hook` before each file operation; an error from it becomes that operation's error.
    pub fn on_io(self, hook: impl Fn(IoOperation, &Path) -> std::io::Result<()> + Send + Sync + 'static) -> Self {
        Self { io_hook: Some(Box::new(hook)), ..self }
    }

    /// Checks the settings and makes the context.
    pub fn build(self) -> Result<Context> {
        let memory = self.memory.unwrap_or_else(|| (usable_memory() / 4).max(MIN_MEMORY));
        if memory < MIN_MEMORY {
            return Err(Error::usage(format!("a memory budget of {memory} bytes is too small: the least is 16 MiB")));
        }
        // glibc returns freed memory to the system, only to fault it in again for the next batch, until it has seen
        // one larger block freed. Other allocators ignore this; under glibc it takes a third off a join.
        drop(std::hint::black_box(Vec::<u8>::with_capacity(2 * WORKER_BYTES)));
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = self.threads.unwrap_or_else(cores).clamp(1, memory / 4 / WORKER_BYTES);
        let random_seed = || std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        Ok(Context(Arc::new(Shared {
            budget: Budget::new(memory, threads * WORKER_BYTES),
            threads,
            workers: threads.into(),
            batch_bytes: self.batch_bytes.map_or(BATCH_BYTES, |bytes| bytes.clamp(1, BATCH_BYTES)),
            temp_dir: self.temp_dir.unwrap_or_else(std::env::temp_dir),
            seed: self.seed.unwrap_or_else(random_seed),
            cancelled: AtomicBool::new(false),
            counters: Counters::default(),
            on_progress: self.on_progress,
            io_hook: self.io_hook,
            handles: Handles::default(),
            spill_files: tape::SpillFiles::default(),
        })))
    }
}

/// The machine's memory, or the limit of this process's control group if that is less.
fn usable_memory() -> usize {
    use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
    let Ok(mut system) = System::new() else { return 0 };
    system.refresh_memory();
    let limit = sysinfo::get_current_pid().ok().and_then(|pid| {
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
        system.process(pid)?.cgroup_limits()
    });
    let bytes = limit.map_or(u64::MAX, |limit| limit.total_memory).min(system.total_memory());
    usize::try_from(bytes).unwrap_or(usize::MAX)
}

impl Context {
    /// Starts from the defaults.
    pub fn builder() -> ContextBuilder {
        ContextBuilder::default()
    }

    /// The budget, in bytes.
    pub fn memory(&self) -> usize {
        self.0.budget.limit()
    }

    /// How many threads work on a cursor.
    pub fn threads(&self) -> usize {
        self.0.threads
    }

    /// How many of the threads may work now: fewer once rows have proved far longer than a batch should be.
    pub fn workers(&self) -> usize {
        self.0.workers.load(Relaxed)
    }

    /// For sources: notes a row of about `bytes`, so that the workers together hold no more than their quarter of the budget.
    pub fn note_row(&self, bytes: usize) {
        if bytes > BATCH_BYTES {
            self.0.workers.fetch_min((self.memory() / 4 / BATCH_FORMS / bytes).max(1), Relaxed);
        }
    }

    /// The size that batches aim for.
    pub fn batch_bytes(&self) -> usize {
        self.0.batch_bytes
    }

    /// Where spill files go.
    pub fn temp_dir(&self) -> &Path {
        &self.0.temp_dir
    }

    /// The seed of `rand()`.
    pub fn seed(&self) -> u64 {
        self.0.seed
    }

    /// Makes all work in this context stop at its next batch with [`ErrorKind::Cancelled`].
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Relaxed);
    }

    /// Fails once [`cancel`](Self::cancel) has been called.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.0.cancelled.load(Relaxed) { Err(ErrorKind::Cancelled.into()) } else { Ok(()) }
    }

    /// The counters, as of now.
    pub fn stats(&self) -> Stats {
        let counters = &self.0.counters;
        Stats {
            rows_read: counters.rows_read.load(Relaxed),
            bytes_read: counters.bytes_read.load(Relaxed),
            bytes_expected: counters.bytes_expected.load(Relaxed),
            bytes_spilled: counters.bytes_spilled.load(Relaxed),
            peak_memory: self.0.budget.peak(),
        }
    }

    /// For sources: announces a scan of `bytes`.
    pub fn count_expected(&self, bytes: u64) {
        self.0.counters.bytes_expected.fetch_add(bytes, Relaxed);
    }

    /// For sources: counts a batch that was read, and reports progress.
    pub fn count_read(&self, rows: usize, bytes: u64) {
        self.0.counters.rows_read.fetch_add(rows as u64, Relaxed);
        self.0.counters.bytes_read.fetch_add(bytes, Relaxed);
        if let Some(report) = &self.0.on_progress {
            report(self.stats());
        }
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context").field("memory", &self.memory()).field("threads", &self.threads()).finish()
    }
}
