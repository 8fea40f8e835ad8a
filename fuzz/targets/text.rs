//! Any bytes as a text file: the rows must not depend on the batch size. The first byte picks the options.

#![no_main]

use cursorx::prelude::*;
use cursorx_fuzz::{Scratch, contents, job};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((options, bytes)) = input.split_first() else { return };
    let has = |bit: u8| options >> bit & 1 == 1;
    let scratch = Scratch::new("input.txt", bytes);
    let read = |batch_bytes| {
        let file = job().batch_bytes(batch_bytes).build()?.file(&scratch).header(has(0)).csv(has(1));
        let file = if has(2) { file.all_text() } else { file };
        let file = if has(3) { file.separator("||") } else { file };
        file.import().map(|table| contents(&table))
    };
    match (read(usize::MAX), read(1 + 5 * usize::from(options >> 4))) {
        (Ok(whole), Ok(cut)) => assert_eq!(whole, cut),
        // Of several faults, either may be met first.
        (Err(_), Err(_)) => {}
        differing => panic!("{differing:?}"),
    }
});
