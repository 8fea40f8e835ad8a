//! The caller's limits and the counters of a job. There are no globals.

pub(crate) mod budget;
pub(crate) mod io;
mod local_file;
pub(crate) mod shares;
pub(crate) mod spill_file;

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use self::budget::Budget;
use self::io::IoHook;
use self::local_file::Handles;
use self::shares::{BATCH_BYTES, Leases, Share, WORKER_BYTES};
use self::spill_file::SpillSpace;
use crate::error::{Error, ErrorKind, IoOperation, Result};

/// The least budget that a job accepts.
pub const MIN_MEMORY: usize = 16 << 20;

/// One job's memory budget, threads, temp folder, cancel flag and counters.
///
/// Clones share all of these. Two contexts share nothing.
#[derive(Clone)]
pub struct Context {
    shared: Arc<Shared>,
    /// The bytes spilled by the plan node that this clone was given to.
    node_spill: Option<Arc<AtomicU64>>,
}

struct Shared {
    budget: Arc<Budget>,
    leases: Leases,
    threads: usize,
    /// As many of the threads as the longest rows so far leave room for.
    workers: AtomicUsize,
    batch_bytes: usize,
    seed: u64,
    random_calls: AtomicU64,
    /// Rises whenever a guessed type changes, which makes plans look at their fields again.
    types_version: AtomicU64,
    cancelled: AtomicBool,
    counters: Counters,
    on_progress: Option<ProgressHook>,
    on_profile: Option<ProfileHook>,
    io_hook: Option<IoHook>,
    handles: Handles,
    spill_space: SpillSpace,
    extensions: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

type ProgressHook = Box<dyn Fn(Stats) + Send + Sync>;
type ProfileHook = Box<dyn Fn(&str) + Send + Sync>;

#[derive(Default)]
struct Counters {
    rows_read: AtomicU64,
    bytes_read: AtomicU64,
    bytes_expected: AtomicU64,
    bytes_spilled: AtomicU64,
    work_nanos: AtomicU64,
    serial_nanos: AtomicU64,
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
    /// The time that all workers together have worked.
    pub work_time: Duration,
    /// The part of that time spent in sections that only one worker can be in.
    pub serial_time: Duration,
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
    on_profile: Option<ProfileHook>,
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

    /// Where spill files go. Default: the system's temp folder, or `/var/tmp` if that one is held in memory.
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

    /// Calls `report` when a cursor is done, with its plan and each node's rows, time and spill.
    pub fn on_profile(self, report: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_profile: Some(Box::new(report)), ..self }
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
        let wanted_threads =
            self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let threads = wanted_threads.clamp(1, Share::Morsels.of(memory) / WORKER_BYTES);
        let random_seed = || std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        let shared = Shared {
            budget: Budget::new(memory, wanted_threads.max(1)),
            leases: Leases::default(),
            threads,
            workers: threads.into(),
            batch_bytes: self.batch_bytes.map_or(BATCH_BYTES, |bytes| bytes.clamp(1, BATCH_BYTES)),
            seed: self.seed.unwrap_or_else(random_seed),
            random_calls: AtomicU64::new(0),
            types_version: AtomicU64::new(0),
            cancelled: AtomicBool::new(false),
            counters: Counters::default(),
            on_progress: self.on_progress,
            on_profile: self.on_profile,
            io_hook: self.io_hook,
            handles: Handles::default(),
            spill_space: SpillSpace::new(self.temp_dir),
            extensions: Mutex::default(),
        };
        Ok(Context { shared: Arc::new(shared), node_spill: None })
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
        self.shared.budget.limit()
    }

    /// How many threads work on a cursor.
    pub fn threads(&self) -> usize {
        self.shared.threads
    }

    /// How many of the threads may work now: fewer once rows have proved far longer than a batch should be.
    pub fn workers(&self) -> usize {
        self.shared.workers.load(Relaxed)
    }

    /// For sources: notes a row of about `bytes`, so that the workers together hold no more than their share.
    pub fn note_row(&self, bytes: usize) {
        if bytes > BATCH_BYTES {
            self.shared.workers.fetch_min(self.workers_for_rows_of(bytes), Relaxed);
        }
    }

    /// The size that batches aim for.
    pub fn batch_bytes(&self) -> usize {
        self.shared.batch_bytes
    }

    /// Where spill files go.
    pub fn temp_dir(&self) -> &Path {
        self.shared.spill_space.folder()
    }

    /// The seed of `rand()`.
    pub fn seed(&self) -> u64 {
        self.shared.seed
    }

    /// Makes all work in this context stop at its next batch with [`ErrorKind::Cancelled`].
    pub fn cancel(&self) {
        self.shared.cancelled.store(true, Relaxed);
    }

    /// Fails once [`cancel`](Self::cancel) has been called.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.shared.cancelled.load(Relaxed) { Err(ErrorKind::Cancelled.into()) } else { Ok(()) }
    }

    /// The counters, as of now.
    pub fn stats(&self) -> Stats {
        let counters = &self.shared.counters;
        Stats {
            rows_read: counters.rows_read.load(Relaxed),
            bytes_read: counters.bytes_read.load(Relaxed),
            bytes_expected: counters.bytes_expected.load(Relaxed),
            bytes_spilled: counters.bytes_spilled.load(Relaxed),
            peak_memory: self.shared.budget.peak(),
            work_time: Duration::from_nanos(counters.work_nanos.load(Relaxed)),
            serial_time: Duration::from_nanos(counters.serial_nanos.load(Relaxed)),
        }
    }

    /// For sources: announces a scan of `bytes`.
    pub fn count_expected(&self, bytes: u64) {
        self.shared.counters.bytes_expected.fetch_add(bytes, Relaxed);
    }

    /// For sources: counts a batch that was read, and reports progress.
    pub fn count_read(&self, rows: usize, bytes: u64) {
        self.shared.counters.rows_read.fetch_add(rows as u64, Relaxed);
        self.shared.counters.bytes_read.fetch_add(bytes, Relaxed);
        if let Some(report) = &self.shared.on_progress {
            report(self.stats());
        }
    }
}

/// For the engine itself.
impl Context {
    /// A number that no other call of `rand()` in this job has.
    pub(crate) fn next_random_call(&self) -> u64 {
        self.shared.random_calls.fetch_add(1, Relaxed)
    }

    pub(crate) fn types_version(&self) -> u64 {
        self.shared.types_version.load(Relaxed)
    }

    pub(crate) fn note_changed_types(&self) {
        self.shared.types_version.fetch_add(1, Relaxed);
    }

    pub(crate) fn profile_hook(&self) -> Option<&ProfileHook> {
        self.shared.on_profile.as_ref()
    }

    /// A clone that also adds what it spills to `counter`.
    pub(crate) fn counting_spill_in(&self, counter: &Arc<AtomicU64>) -> Self {
        Self { shared: self.shared.clone(), node_spill: Some(counter.clone()) }
    }

    pub(crate) fn count_work(&self, time: Duration) {
        self.shared.counters.work_nanos.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    /// The job's one `T`, in which another crate keeps its state. It must not hold the context.
    #[doc(hidden)]
    pub fn extension<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut all = self.shared.extensions.lock();
        all.iter().find_map(|known| known.clone().downcast().ok()).unwrap_or_else(|| {
            let new = Arc::<T>::default();
            all.push(new.clone());
            new
        })
    }

    /// Runs a `section` that only one worker can be in, and counts its time.
    #[doc(hidden)]
    pub fn serially<T>(&self, section: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = section();
        self.shared.counters.serial_nanos.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        outcome
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context").field("memory", &self.memory()).field("threads", &self.threads()).finish()
    }
}
