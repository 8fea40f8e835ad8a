//! Any bytes as a text file: the rows must not depend on the batch size. The first two bytes pick the options.

#![no_main]

use cursorx::prelude::*;
use cursorx_fuzz::{Scratch, check_batch_sizes_agree};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [options, stated, bytes @ ..] = input else { return };
    let has = |bit: u8| options >> bit & 1 == 1;
    let scratch = Scratch::new("input.txt", bytes);
    check_batch_sizes_agree(1 + 5 * usize::from(options >> 4), |job| {
        let file = job.file(&scratch).header(has(0)).csv(has(1));
        let file = if has(2) { file.all_text() } else { file };
        let file = match stated % 8 {
            0 => file.quote(None),
            1 => file.quote(Some('\'')).escape('\\'),
            2 => file.comment("#").skip_lines(1),
            3 => file.separator(" ").decimal_comma(true),
            _ => file,
        };
        if has(3) { file.separator("||") } else { file }.import()
    });
});
