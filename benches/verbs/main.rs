//! Every verb and format through the public API: `cargo bench -- [FILTER]`.
//!
//! Each is timed on a small input, on a large one with memory to spare, and on the large one within
//! 16 MiB, where whatever can spill does.

mod combining;
mod formats;
mod inputs;
mod single;

use std::time::Duration;

use criterion::Criterion;

fn main() {
    let quick = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2));
    let mut criterion = quick.configure_from_args();
    for (name, rows, memory) in
        [("small", 1000, 1 << 30), ("large", 2_000_000, 1 << 30), ("spilling", 2_000_000, 16 << 20)]
    {
        let mut bench = inputs::Bench::new(&mut criterion, name, rows, memory);
        single::streaming(&mut bench);
        single::sorting_and_grouping(&mut bench);
        single::channels(&mut bench);
        combining::merges(&mut bench);
        combining::joins(&mut bench);
        formats::each(&mut bench);
    }
    criterion.final_summary();
}
