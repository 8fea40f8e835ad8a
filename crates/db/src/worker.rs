//! A cursor's thread. It owns the prepared query, and serves each of its runs one batch ahead of the reader.
//!
//! One thread serves them all because SQLite shares a snapshot only within one connection.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use cursorx_core::{Context, Error, Result, Value};

use crate::batches::{Batcher, Chunk, Task};
use crate::column::Column;
use crate::driver::{Driver, Prepared, Run};
use crate::watch::{POLL, Watch};

/// How long a closing cursor waits for its thread, which may have to reach a server to cancel the query.
const CLOSING: Duration = Duration::from_secs(3);

/// Counted for the whole process, since it is the process's exit that would cut a cancellation short.
static LIVE_THREADS: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct Statement {
    pub driver: Arc<dyn Driver>,
    pub sql: String,
    pub args: Vec<Value>,
}

impl Statement {
    pub(crate) fn name(&self) -> String {
        format!("a query of {}", self.driver.name())
    }
}

/// The handle of the thread, which ends when this is dropped or the job is cancelled.
pub(crate) struct Worker {
    pub context: Context,
    pub statement: Arc<Statement>,
    requests: Sender<Request>,
    is_live: Arc<AtomicBool>,
}

enum Request {
    Start(Task, Client),
    /// A client wants a batch, or has stopped.
    Wake,
    Quit,
}

/// A reader, as the thread sees it.
struct Client {
    watch: Watch,
    wants_batch: Arc<AtomicBool>,
    replies: Sender<Result<Chunk>>,
}

impl Worker {
    pub(crate) fn spawn(context: &Context, statement: Statement) -> Result<Arc<Self>> {
        let (requests, inbox) = channel();
        let life = Life::new();
        let worker =
            Self { context: context.clone(), statement: Arc::new(statement), requests, is_live: life.0.clone() };
        let statement = worker.statement.clone();
        let work = move || {
            let _life = life;
            serve(&statement, &inbox);
        };
        thread::Builder::new().name("cursorx-db".into()).spawn(work).map_err(Error::external)?;
        Ok(Arc::new(worker))
    }

    /// Starts the first run, and gives the columns with the types that its first batch suggests.
    pub(crate) fn sample(self: &Arc<Self>) -> Result<(Vec<Column>, Batches)> {
        let mut batches = self.start(Task::Sample);
        let first = batches.receive()?;
        let columns = first.columns.clone();
        batches.received = Some(first);
        Ok((columns, batches))
    }

    /// Runs the query again, for rows of these types.
    pub(crate) fn read(self: &Arc<Self>, columns: Vec<Column>) -> Batches {
        self.start(Task::Read(columns))
    }

    /// Runs the query again, to find the types that hold every row.
    pub(crate) fn survey(self: &Arc<Self>, columns: Vec<Column>) -> Result<Vec<Column>> {
        Ok(self.start(Task::Survey(columns)).receive()?.columns)
    }

    fn start(self: &Arc<Self>, task: Task) -> Batches {
        let watch = Watch::new(&self.context);
        let wants_batch = Arc::new(AtomicBool::new(true));
        let (replies, chunks) = channel();
        self.send(Request::Start(task, Client { watch: watch.clone(), wants_batch: wants_batch.clone(), replies }));
        Batches { watch, wants_batch, chunks, received: None, has_ended: false, worker: self.clone() }
    }

    /// If the thread has gone, readers learn that from their own channels.
    fn send(&self, request: Request) {
        let _ = self.requests.send(request);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.send(Request::Quit);
        wait_while(|| self.is_live.load(SeqCst));
    }
}

/// Waits a short while for the threads of all cursors to end.
pub(crate) fn wait_for_all() {
    wait_while(|| LIVE_THREADS.load(SeqCst) > 0);
}

fn wait_while(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while condition() && start.elapsed() < CLOSING {
        // Most threads end within microseconds, and a script may close thousands.
        thread::sleep((start.elapsed() / 4).min(POLL));
    }
}

/// Marks a thread as live until it ends, even by a panic.
struct Life(Arc<AtomicBool>);

impl Life {
    fn new() -> Self {
        LIVE_THREADS.fetch_add(1, SeqCst);
        Self(Arc::new(AtomicBool::new(true)))
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        self.0.store(false, SeqCst);
        LIVE_THREADS.fetch_sub(1, SeqCst);
    }
}

/// The reader's end of a run. Dropping it cancels the run.
pub(crate) struct Batches {
    watch: Watch,
    wants_batch: Arc<AtomicBool>,
    chunks: Receiver<Result<Chunk>>,
    received: Option<Chunk>,
    has_ended: bool,
    worker: Arc<Worker>,
}

impl Batches {
    fn receive(&mut self) -> Result<Chunk> {
        loop {
            let reply = self.chunks.recv_timeout(POLL);
            self.watch.check()?;
            match reply {
                Ok(chunk) => return chunk,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(Error::external("the query stopped before its end")),
            }
        }
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        let chunk = self.received.take().map_or_else(|| self.receive(), Ok);
        self.has_ended = chunk.as_ref().map_or(true, Chunk::is_last);
        if !self.has_ended {
            self.wants_batch.store(true, SeqCst);
            self.worker.send(Request::Wake);
        }
        Some(chunk.map(|chunk| chunk.batch).inspect(|batch| self.watch.context.count_read(batch.num_rows(), 0)))
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        self.watch.stop();
        self.worker.send(Request::Wake);
    }
}

fn serve(statement: &Statement, requests: &Receiver<Request>) {
    let Ok(Request::Start(task, client)) = requests.recv() else { return };
    let context = client.watch.context.clone();
    let prepared = match statement.driver.prepare(&statement.sql, &statement.args, &client.watch) {
        Ok(prepared) => prepared,
        Err(error) => return client.reply(Err(error)),
    };
    let start = |task, client| Served::start(statement, &*prepared, task, client);
    let mut runs = Vec::from_iter(start(task, client));
    while context.check_cancelled().is_ok() {
        runs.retain_mut(Served::advance);
        match requests.recv_timeout(POLL) {
            Ok(Request::Start(task, client)) => runs.extend(start(task, client)),
            Ok(Request::Wake) | Err(RecvTimeoutError::Timeout) => {}
            Ok(Request::Quit) | Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

impl Client {
    /// If that fails, nobody is reading any more.
    fn reply(&self, chunk: Result<Chunk>) {
        let _ = self.replies.send(chunk);
    }
}

/// The thread's end of a run.
struct Served<'a> {
    run: Box<dyn Run + 'a>,
    batcher: Batcher,
    client: Client,
}

impl<'a> Served<'a> {
    fn start(statement: &Statement, prepared: &'a dyn Prepared, task: Task, client: Client) -> Option<Self> {
        let batcher = Batcher::new(&client.watch.context, statement.name(), task, prepared);
        match batcher.and_then(|batcher| Ok((batcher, prepared.run(&client.watch)?))) {
            Ok((batcher, run)) => Some(Self { run, batcher, client }),
            Err(error) => {
                client.reply(Err(error));
                None
            }
        }
    }

    /// Makes a batch if one is wanted, and tells whether the run goes on.
    fn advance(&mut self) -> bool {
        if self.client.watch.check().is_err() {
            return false;
        }
        if !self.client.wants_batch.swap(false, SeqCst) {
            return true;
        }
        let chunk = self.batcher.next_chunk(&mut *self.run);
        let goes_on = chunk.as_ref().is_ok_and(|chunk| !chunk.is_last());
        self.client.reply(chunk);
        goes_on
    }
}
