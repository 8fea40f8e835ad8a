//! Any bytes as esProc's btx: the rows must not depend on the batch size. The first byte picks where the input starts.

#![no_main]

use cursorx::prelude::*;
use cursorx_fuzz::{Scratch, check_batch_sizes_agree};

/// A plain file's magic, kind, version and unknown number of rows, and then the two fields `A` and `B`.
const HEADER: &[u8] = b"rqtbx\x50\0\0\0\0\0\0\0\0\0\0\0\0\x82\xAA\xAB";

/// After the magic, before the fields, and at the first row.
const STARTS: [usize; 3] = [5, HEADER.len() - 3, HEADER.len()];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, bytes)) = input.split_first() else { return };
    let start = STARTS[usize::from(choice) % STARTS.len()];
    let scratch = Scratch::new("input.btx", &[&HEADER[..start], bytes].concat());
    check_batch_sizes_agree(8, |job| job.file(&scratch).import());
    check_batch_sizes_agree(8, |job| job.file(&scratch).segment(2, 2).import());
});
