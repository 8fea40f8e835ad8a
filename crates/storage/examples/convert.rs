//! Converts a file to the format that the output's extension picks, keeping the rows that meet a condition.
//!
//! `cargo run --example convert -- fixtures/orders.csv large.jsonl 'Amount > 900'`

use cursorx_core::{Context, Verbs};
use cursorx_storage::{Export, Files};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, input, output, condition] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: convert INPUT OUTPUT CONDITION".into());
    };
    let job = Context::builder().build()?;
    Ok(job.file(input).cursor()?.select(condition.as_str())?.export(output)?)
}
