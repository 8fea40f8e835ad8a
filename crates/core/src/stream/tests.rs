use std::ops::Range;
use std::time::Duration;

use super::*;
use crate::error::{Error, ErrorKind};

fn job(threads: usize) -> Context {
    Context::builder().memory(64 << 20).threads(threads).build().unwrap()
}

fn all<T: Send + 'static>(stream: Stream<T>) -> Result<Vec<T>> {
    let mut all = Vec::new();
    stream.for_each(|item| {
        all.push(item);
        Ok(())
    })?;
    Ok(all)
}

/// Some numbers, each made at a pace of its own.
fn jittery(job: &Context, numbers: Range<u64>) -> Stream<u64> {
    Stream::from_iter(job, numbers.map(Ok)).map_items(|number| {
        std::thread::sleep(Duration::from_micros(fastrand::Rng::with_seed(number).u64(..100)));
        Ok(number)
    })
}

impl Divisible for Range<u64> {
    fn rows(&self) -> usize {
        (self.end - self.start) as usize
    }

    fn bytes(&self) -> usize {
        0
    }

    fn cut(&self, rows: Range<usize>) -> Self {
        self.start + rows.start as u64..self.start + rows.end as u64
    }
}

#[test]
fn order_survives_cutting_fanning_out_and_chaining() {
    for threads in 1..6 {
        let job = job(threads);
        let cut = jittery(&job, 0..40).map_items(|tens| Ok(100 * tens..100 * tens + 100)).map(|range, task| {
            let bytes = range.rows() * (1 + range.start as usize % 7) * 30_000;
            if bytes > task.max_bytes { Err(Error::too_large(bytes)) } else { Ok(items(range.clone())) }
        });
        let chained = Stream::chain(&job, vec![cut.flatten(), jittery(&job, 0..0), jittery(&job, 4000..4100)], threads);
        assert_eq!(all(chained).unwrap(), (0..4100).collect::<Vec<_>>());
    }
}

#[test]
fn the_earliest_error_is_the_one_reported() {
    for threads in 1..6 {
        let fail = |number| if number >= 20 { Err(Error::usage(format!("at {number}"))) } else { Ok(()) };
        let job = job(threads);
        let stream = jittery(&job, 0..u64::MAX).map_items(fail).then(move || Ok(jittery(&job, 0..1)));
        assert_eq!(all(stream).unwrap_err().to_string(), "at 20");
    }
}

#[test]
fn a_lost_morsel_fails_the_stream() {
    for threads in 1..6 {
        let lossy = jittery(&job(threads), 0..50).through(|input| {
            move || {
                input.pull().and_then(|morsel| match morsel.content {
                    Content::Item(17) => Err(NotYet::Working),
                    _ => Ok(morsel),
                })
            }
        });
        assert!(matches!(all(lossy.in_order(Ok)).unwrap_err().kind(), ErrorKind::Stalled));
    }
}
