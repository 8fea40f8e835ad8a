//! The `cursorx` command: runs scripts, and queries and describes files.
//!
//! ```console
//! cursorx query fixtures/orders.csv 'groups(Product;sum(Amount):Total)'
//! ```

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod allocator;
mod info;
mod options;
mod print;
mod progress;
mod report;
mod resident;
mod table;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::Context as _;
use cursorx::{Context, Database};
use cursorx_script::{FileOptions, Script, Session};
use signal_hook::consts::SIGINT;

use crate::options::{Command, Options};
use crate::print::Printer;
use crate::progress::Progress;

/// After Ctrl-C the job has this long to stop by itself. One that waits for a pipe does not.
const GRACE: Duration = Duration::from_millis(200);

/// How often the job is looked at.
const TICK: Duration = Duration::from_millis(10);

/// As much as a process's first thread usually has.
const STACK_BYTES: usize = 8 << 20;

/// The name of the cursor that a query's verbs apply to.
const QUERIED: &str = "input";

fn main() -> ExitCode {
    let (started, options) = (Instant::now(), Options::from_command_line());
    let job = match options.job() {
        Ok(job) => job,
        Err(error) => return report::failure(&error.into()),
    };
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    allocator::fit(job.memory(), job.threads());
    let progress = Progress::start(&job);
    let outcome = watched(&job, &progress, || run(&options, &job, &progress));
    progress.stop();
    if options.stats {
        report::stats(&job, started.elapsed());
    }
    outcome.map_or_else(|error| report::failure(&error), |()| ExitCode::SUCCESS)
}

fn run(options: &Options, job: &Context, progress: &Progress) -> anyhow::Result<()> {
    let mut printer = Printer::new(job, options.format, progress);
    let mut session = Session::new(job);
    let (script, parameters) = match &options.command {
        Command::Run { script, parameters } => (Script::parse(&read_script(script)?)?, parameters),
        Command::Eval { expression, parameters } => (Script::parse_expression(expression)?, parameters),
        Command::Query { input, verbs, parameters, output } => {
            let script = Script::parse_expression(&chain(verbs.as_deref().unwrap_or_default()))?;
            let (file, destination) = FileOptions::parse(job, &input.options)?.apply(&input.file, output.as_deref())?;
            if let Some(destination) = destination {
                printer.redirect(destination, options.format)?;
            }
            session.set_cursor(QUERIED, file.cursor()?);
            (script, parameters)
        }
        Command::Info { input } => {
            let (file, _) = FileOptions::parse(job, &input.options)?.apply(&input.file, None)?;
            return Ok(info::show(job, &file, options.format, printer)?);
        }
    };
    parameters.iter().for_each(|(name, value)| session.set_parameter(name, value));
    for (name, location) in &options.databases {
        session.add_database(name, Database::open(job, location).with_context(|| format!("--db {name}"))?);
    }
    // With `--stats`, each plan is shown once it has run.
    if options.explain && !options.stats {
        let progress = progress.clone();
        session.on_plan(move |plan| progress.suspend(|| report::plan(plan)));
    }
    session.run(&script, |answer| printer.print(answer))?;
    Ok(printer.flush()?)
}

/// The expression that applies `verbs` to the queried file.
fn chain(verbs: &str) -> String {
    match verbs.trim().trim_start_matches('.') {
        "" => QUERIED.into(),
        verbs => format!("{QUERIED}.{verbs}"),
    }
}

fn read_script(path: &Path) -> anyhow::Result<String> {
    let text = if path == "-" { io::read_to_string(io::stdin()) } else { fs::read_to_string(path) };
    text.with_context(|| format!("cannot read the script {}", path.display()))
}

/// Runs `work` on a thread of its own, while this one watches for Ctrl-C and over the process's memory.
///
/// It is this way round because glibc gives the first thread a heap that cannot be readied for huge pages.
fn watched(job: &Context, progress: &Progress, work: impl FnOnce() -> anyhow::Result<()> + Send) -> anyhow::Result<()> {
    let is_interrupted = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGINT, is_interrupted.clone())?;
    let (running, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || {
            let _running = running;
            work()
        })?;
        let is_running = |wait| ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        let mut trimmer = allocator::Trimmer::new(job.memory());
        while is_running(TICK) && !is_interrupted.load(Relaxed) {
            #[cfg(all(target_os = "linux", target_env = "gnu"))]
            trimmer.tick();
        }
        if is_interrupted.load(Relaxed) {
            job.cancel();
            progress.stop();
            is_running(GRACE);
            die_of_interrupt();
        }
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Dying of the signal, and not just exiting, tells a calling shell to stop too. Outputs have no name until they
/// are complete, so nothing is left behind.
fn die_of_interrupt() {
    Database::wait_for_cancellations();
    let _ = signal_hook::low_level::emulate_default_handler(SIGINT);
}
