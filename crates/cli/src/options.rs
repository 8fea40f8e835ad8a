//! The command line's words, and its help.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use cursorx::{Context, Database, MIN_MEMORY};

const EXAMPLES: &str = r#"Examples:
  See a file's fields, types and first rows
    cursorx info orders.csv

  Group it
    cursorx query orders.csv 'groups(Seller;sum(Amount):Sum)'

  Sort a file of any size within 256 MiB, and write it as Parquet
    cursorx query orders.csv 'sortx(Date,-Amount)' -m 256MiB -o sorted.parquet

  Filter a pipe of tab-separated rows with no header
    cat *.log | cursorx query - 'select(_3>=500)' --with header=false -f jsonl

  Load a file into a database (@t: it has a header, @c: it has commas)
    cursorx eval 'shop.export(file("orders.csv").cursor@tc(),"orders")' \
      --db shop=shop.sqlite

  Run a script with a parameter and a database
    cursorx run report.spl year=2024 --db shop=shop.sqlite

Exit status: 1 for an error in a script or its data, 2 for wrong usage."#;

/// Filter, sort, group and join files far larger than memory
#[derive(Parser)]
#[command(name = "cursorx", version, after_help = EXAMPLES)]
pub(crate) struct Options {
    #[command(subcommand)]
    pub command: Command,

    /// How to print rows [default: table on a terminal, else tsv]
    #[arg(long, short, global = true)]
    pub format: Option<OutputFormat>,

    /// The job's budget, such as 512MiB or 4G [default: a quarter of the memory]
    #[arg(long, short, global = true, env = "CURSORX_MEMORY", value_name = "SIZE", value_parser = budget)]
    memory: Option<usize>,

    /// The most threads to use [default: one for each core]
    #[arg(long, short = 'j', global = true, env = "CURSORX_THREADS", value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// Where what does not fit in memory goes [default: the system's temp folder]
    #[arg(long, global = true, env = "CURSORX_TEMP_DIR", value_name = "FOLDER")]
    temp_dir: Option<PathBuf>,

    /// Name a SQLite file, a postgres:// URL or libpq's key=value pairs; may be repeated
    #[arg(long = "db", global = true, value_name = "NAME=PATH_OR_URL", value_parser = NamedDatabase)]
    pub databases: Vec<(String, String)>,

    /// Make rand() repeatable
    #[arg(long, global = true, value_name = "N")]
    seed: Option<u64>,

    /// Show each cursor's plan as it starts to be read
    #[arg(long, global = true)]
    pub explain: bool,

    /// Show rows read, time, peak memory and bytes spilled
    #[arg(long, global = true)]
    pub stats: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a chain of verbs on a file
    #[command(after_help = EXAMPLES)]
    Query {
        #[command(flatten)]
        input: Input,
        /// Such as 'select(Amount>100).sortx(Date)' [default: all the rows]
        verbs: Option<String>,
        /// Values for the names in them
        #[arg(value_name = "NAME=VALUE", value_parser = parameter)]
        parameters: Vec<(String, String)>,
        /// Write this file, in the format that its name says
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Print the value of one expression
    #[command(after_help = EXAMPLES)]
    Eval {
        /// Such as 'file("orders.csv").cursor@tc().limit(5)'
        #[arg(allow_hyphen_values = true, value_parser = expression)]
        expression: String,
        /// Values for the names in it
        #[arg(value_name = "NAME=VALUE", value_parser = parameter)]
        parameters: Vec<(String, String)>,
    },
    /// Run a script: one line a row, with tabs between the cells
    Run {
        /// The script's file, or - for standard input
        script: PathBuf,
        /// Values for the names in it
        #[arg(value_name = "NAME=VALUE", value_parser = parameter)]
        parameters: Vec<(String, String)>,
    },
    /// Show a file's fields, their types, its order and its first rows
    ///
    /// With --format, it prints only the fields and their types, as rows.
    Info {
        #[command(flatten)]
        input: Input,
    },
}

#[derive(Args)]
pub(crate) struct Input {
    /// Text with a header, JSON, Parquet, Arrow, xlsx, btx or ctx; a folder or a glob; or - for standard input
    pub file: PathBuf,
    /// An option of the file, such as skip=2, header=false, separator=';' or sheet=Q1; may be repeated
    #[arg(long = "with", value_name = "NAME=VALUE", value_parser = parameter)]
    pub options: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum OutputFormat {
    Table,
    Tsv,
    Csv,
    Json,
    Jsonl,
    Arrow,
}

impl Options {
    /// Exits on wrong usage, whose message may quote any argument.
    pub(crate) fn from_command_line() -> Self {
        Self::try_parse().unwrap_or_else(|error| {
            if !error.use_stderr() {
                error.exit();
            }
            // Parsed again without the passwords, the same mistake is reported in clap's own way.
            let redacted = std::env::args_os().map(|word| Database::redact(&word.to_string_lossy()));
            Self::try_parse_from(redacted).err().unwrap_or_else(|| clap::Error::new(error.kind())).exit()
        })
    }

    pub(crate) fn job(&self) -> cursorx::Result<Context> {
        let job = Context::builder();
        let job = self.memory.into_iter().fold(job, |job, bytes| job.memory(bytes));
        let job = self.threads.into_iter().fold(job, |job, threads| job.threads(threads.get()));
        let job = self.temp_dir.iter().fold(job, |job, folder| job.temp_dir(folder));
        let job = if self.explain && self.stats { job.on_profile(crate::report::plan) } else { job };
        self.seed.into_iter().fold(job, |job, seed| job.seed(seed)).build()
    }
}

/// Every unit is a power of 1024, as for `sort -S`.
fn budget(text: &str) -> Result<usize, String> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text);
    match bytes.ok().and_then(|bytes| usize::try_from(bytes).ok()) {
        Some(bytes) if bytes >= MIN_MEMORY => Ok(bytes),
        Some(_) => Err(format!("the least budget is {}MiB", MIN_MEMORY >> 20)),
        None => Err("expected a size such as 512MiB or 4G".into()),
    }
}

/// An expression may start with a minus, but not look like a flag.
fn expression(text: &str) -> Result<String, &'static str> {
    if text.starts_with("--") { Err("there is no such flag") } else { Ok(text.into()) }
}

fn parameter(text: &str) -> Result<(String, String), &'static str> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let pair = text.split_once('=').filter(|(name, _)| is_name(name));
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=VALUE")
}

/// Parses `--db` without echoing a wrong value, which may hold a password.
#[derive(Clone)]
struct NamedDatabase;

impl clap::builder::TypedValueParser for NamedDatabase {
    type Value = (String, String);

    fn parse_ref(
        &self,
        command: &clap::Command,
        _: Option<&clap::Arg>,
        text: &std::ffi::OsStr,
    ) -> Result<Self::Value, clap::Error> {
        let wrong = || command.clone().error(clap::error::ErrorKind::InvalidValue, "--db takes NAME=PATH_OR_URL");
        text.to_str().and_then(|text| parameter(text).ok()).ok_or_else(wrong)
    }
}
