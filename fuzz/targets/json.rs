//! Any bytes as JSON: the rows must not depend on the batch size, which the first byte picks.

#![no_main]

use cursorx::prelude::*;
use cursorx_fuzz::{Scratch, check_batch_sizes_agree};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((batch_bytes, bytes)) = input.split_first() else { return };
    let scratch = Scratch::new("input.jsonl", bytes);
    check_batch_sizes_agree(1 + usize::from(*batch_bytes), |job| job.file(&scratch).import());
});
