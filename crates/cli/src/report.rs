//! What goes to standard error: failures, plans and figures.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use console::{Term, measure_text_width, style};
use cursorx::{Context, Database};
use cursorx_script::Excerpt;
use indicatif::{HumanBytes, HumanCount};

use crate::table::printable;

/// The most characters of a cell that are shown where there is no terminal to measure.
const EXCERPT_WIDTH: usize = 160;
const INDENT: &str = "    ";

/// Shows `error`, unless it is only that the reader of our output has gone.
pub(crate) fn failure(error: &anyhow::Error) -> ExitCode {
    let in_script = error.downcast_ref::<cursorx_script::Error>();
    let cause = in_script.map(cursorx_script::Error::cause).or_else(|| error.downcast_ref());
    if cause.is_some_and(cursorx::Error::is_closed_pipe) {
        return ExitCode::SUCCESS;
    }
    // Our own errors hold their causes' words already.
    let is_ours = error.chain().next().is_some_and(|outermost| in_script.is_some() || outermost.is::<cursorx::Error>());
    let message = if is_ours { error.to_string() } else { format!("{error:#}") };
    say(&format!("{} {}", style("error:").red().bold().for_stderr(), printable(&Database::redact(&message))));
    let holds_no_password = |excerpt: &&Excerpt| Database::redact(&excerpt.text) == excerpt.text;
    if let Some(excerpt) = in_script.and_then(cursorx_script::Error::excerpt).filter(holds_no_password) {
        let screen = Term::stderr().size_checked().map(|(_, columns)| usize::from(columns));
        say(&underline(excerpt, screen.unwrap_or(EXCERPT_WIDTH).saturating_sub(INDENT.len() + 2)));
    }
    ExitCode::FAILURE
}

pub(crate) fn plan(plan: &str) {
    plan.lines().for_each(|line| say(&printable(&Database::redact(line))));
}

pub(crate) fn stats(job: &Context, time: Duration) {
    let stats = job.stats();
    say(&format!(
        "{} rows ({}) read in {:.3} s; peak memory {}, the program included, on a budget of {}; {} spilled; \
         {:.1}% of the work was serial",
        HumanCount(stats.rows_read),
        HumanBytes(stats.bytes_read),
        time.as_secs_f64(),
        HumanBytes(crate::resident::peak().unwrap_or(stats.peak_memory) as u64),
        HumanBytes(job.memory() as u64),
        HumanBytes(stats.bytes_spilled),
        100.0 * stats.serial_time.div_duration_f64(stats.work_time.max(stats.serial_time).max(Duration::from_nanos(1))),
    ));
}

/// The cell, or `room` characters of it around the fault, over a line of carets.
fn underline(Excerpt { text, range }: &Excerpt, room: usize) -> String {
    let [before, fault, after] = [&text[..range.start], &text[range.clone()], &text[range.end..]]
        .map(|part| printable(&part.replace(['\n', '\t'], " ")).chars().collect::<Vec<_>>());
    let fault_len = fault.len().min(room);
    let before_len = before.len().min((room - fault_len).saturating_sub(after.len().min(room / 4)));
    let rest_len = (fault.len() + after.len()).min(room - before_len);
    let dots = |is_cut: bool| if is_cut { "…" } else { "" };
    let lead =
        format!("{}{}", dots(before_len < before.len()), String::from_iter(&before[before.len() - before_len..]));
    let rest = String::from_iter(fault.iter().chain(&after).take(rest_len));
    let carets = "^".repeat(measure_text_width(&String::from_iter(&fault[..fault_len])).max(1));
    format!(
        "{INDENT}{lead}{rest}{}\n{INDENT}{}{}",
        dots(rest_len < fault.len() + after.len()),
        " ".repeat(measure_text_width(&lead)),
        style(carets).red().bold().for_stderr()
    )
}

/// If standard error is closed, there is nowhere left to say so.
fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}
