//! Any bytes as a Parquet file, with a filter: the rows must not depend on the batch size.
//!
//! It needs some small files as its corpus, since no mutation finds a footer by itself.

#![no_main]

use cursorx::prelude::*;
use cursorx_fuzz::{Scratch, check_batch_sizes_agree};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let scratch = Scratch::new("input.parquet", input);
    check_batch_sizes_agree(64, |job| job.file(&scratch).cursor()?.select("#1 != null")?.collect());
});
