//! Finding the two middle words of groups that lie scattered over many batches, without copying them all at once.
//!
//! Consecutive groups are divided into *pieces* of few enough words. Each batch is ordered by piece, so that a worker
//! can collect one piece's words by group and select among them in cache. A group that is too large for that is first
//! narrowed, by histograms, to the words around its middle.

use std::ops::Range;

use cursorx_core::Context;
use cursorx_core::internal::on_workers;
use parking_lot::Mutex;

/// Workers together copy at most one word in so many at a time.
pub(super) const COPIED_ONE_IN: usize = 32;

const HISTOGRAM_BITS: u32 = 14;

/// Some words, and the group of each. Without `ids`, all are of group 0.
pub(super) struct Words {
    pub ids: Vec<u32>,
    pub words: Vec<u64>,
}

/// Of one group. The middles mean nothing if it has no words.
#[derive(Clone, Copy, Default)]
pub(super) struct Middles {
    pub count: usize,
    pub lower: u64,
    pub upper: u64,
}

/// The middles of each of so many `groups`.
pub(super) fn middles(context: &Context, batches: &mut [Words], groups: usize) -> Vec<Middles> {
    let mut all = vec![Middles::default(); groups];
    for Words { ids, words } in &*batches {
        match &mut all[..] {
            [only] => only.count += words.len(),
            all => ids.iter().for_each(|&id| all[id as usize].count += 1),
        }
    }
    let total: usize = all.iter().map(|group| group.count).sum();
    let most = (total / COPIED_ONE_IN / context.threads()).max(context.batch_bytes() / size_of::<u64>());
    let pieces = divide(&all, most);
    if pieces.len() > 1 {
        let numbered = pieces.iter().zip(0..);
        let piece_of: Vec<u32> = numbered.flat_map(|(piece, at)| piece.clone().map(move |_| at)).collect();
        in_parallel(context.workers(), batches.iter_mut(), |batch| batch.order_by(&piece_of, pieces.len()));
    }
    let mut rest = &mut all[..];
    let work: Vec<_> = pieces.iter().filter_map(|piece| Some((piece, rest.split_off_mut(..piece.len())?))).collect();
    in_parallel(context.workers(), work.into_iter(), |(piece, groups)| {
        let parts: Vec<_> = batches.iter().map(|batch| batch.of_piece(piece)).collect();
        match groups {
            [only] => {
                let parts: Vec<_> = parts.iter().map(|(_, words)| *words).collect();
                only.narrow_down(&parts, most, (context.workers() / pieces.len()).max(1));
            }
            groups => select_each(groups, piece.start, &parts),
        }
    });
    all
}

fn in_parallel<T>(workers: usize, items: impl ExactSizeIterator<Item = T> + Send, work: impl Fn(T) + Sync) {
    let workers = workers.min(items.len()).max(1);
    let items = Mutex::new(items);
    let next = || items.lock().next();
    on_workers(workers, || std::iter::from_fn(next).for_each(&work));
}

/// What each of so many `workers` makes of its share of `parts`.
fn by_share<T: Send>(workers: usize, parts: &[&[u64]], make: impl Fn(&[&[u64]]) -> T + Sync) -> Vec<T> {
    let made = Mutex::new(Vec::new());
    in_parallel(workers, parts.chunks(parts.len().div_ceil(workers).max(1)), |share| {
        let own = make(share);
        made.lock().push(own);
    });
    made.into_inner()
}

fn words<'a>(parts: &'a [&[u64]]) -> impl Iterator<Item = u64> + 'a {
    parts.iter().copied().flatten().copied()
}

/// Ranges of `groups` that have at `most` so many words, or are one group.
fn divide(groups: &[Middles], most: usize) -> Vec<Range<usize>> {
    let mut pieces: Vec<Range<usize>> = Vec::new();
    let mut words = 0;
    for (id, group) in groups.iter().enumerate() {
        words += group.count;
        match pieces.last_mut().filter(|_| words <= most) {
            Some(piece) => piece.end += 1,
            None => {
                pieces.push(id..id + 1);
                words = group.count;
            }
        }
    }
    pieces
}

/// Where each of some lists starts, if they lie end to end.
fn starts(lengths: impl Iterator<Item = usize>) -> Vec<usize> {
    lengths.scan(0, |end, length| Some(std::mem::replace(end, *end + length))).collect()
}

impl Words {
    /// A counting sort by piece.
    fn order_by(&mut self, piece_of: &[u32], pieces: usize) {
        let mut counts = vec![0; pieces];
        self.ids.iter().for_each(|&id| counts[piece_of[id as usize] as usize] += 1);
        let mut places = starts(counts.into_iter());
        for (id, word) in self.ids.clone().into_iter().zip(self.words.clone()) {
            let place = &mut places[piece_of[id as usize] as usize];
            self.ids[*place] = id;
            self.words[*place] = word;
            *place += 1;
        }
    }

    /// The ids and words of the groups in `piece`, once it is ordered by piece.
    fn of_piece(&self, piece: &Range<usize>) -> (&[u32], &[u64]) {
        if self.ids.is_empty() {
            return (&[], &self.words);
        }
        let place = |group: usize| self.ids.partition_point(|&id| (id as usize) < group);
        let range = place(piece.start)..place(piece.end);
        (&self.ids[range.clone()], &self.words[range])
    }
}

/// Sets the middles of `groups`, which are numbered from `first`.
fn select_each(groups: &mut [Middles], first: usize, parts: &[(&[u32], &[u64])]) {
    let mut places = starts(groups.iter().map(|group| group.count));
    let mut by_group = vec![0; groups.iter().map(|group| group.count).sum()];
    for (ids, words) in parts {
        for (&id, &word) in ids.iter().zip(*words) {
            let place = &mut places[id as usize - first];
            by_group[*place] = word;
            *place += 1;
        }
    }
    for (group, end) in groups.iter_mut().zip(places) {
        group.select(&mut by_group[end - group.count..end], 0, u64::MAX);
    }
}

impl Middles {
    /// Selects among `words`, which include the lower middle. So many others are `below` them, and `next` is the least above.
    fn select(&mut self, words: &mut [u64], below: usize, next: u64) {
        let Some(last) = self.count.checked_sub(1) else { return };
        let (_, &mut lower, above) = words.select_nth_unstable(last / 2 - below);
        self.lower = lower;
        self.upper = if last % 2 == 0 { lower } else { above.iter().copied().fold(next, u64::min) };
    }

    /// Selects among all words of `parts`, copying at `most` so many.
    fn narrow_down(&mut self, parts: &[&[u64]], most: usize, workers: usize) {
        let Some(last) = self.count.checked_sub(1) else { return };
        let widen = |(low, high): (u64, u64), (least, most): (u64, u64)| (low.min(least), high.max(most));
        let bounds = by_share(workers, parts, |share| words(share).map(|word| (word, word)).fold((u64::MAX, 0), widen));
        let (mut low, mut high) = bounds.into_iter().fold((u64::MAX, 0), widen);
        // The lower middle is among the `within` words from `low` to `high`.
        let (mut below, mut within) = (0, self.count);
        while within > most && low < high {
            let shift = ((high - low).ilog2() + 1).saturating_sub(HISTOGRAM_BITS);
            let histograms = by_share(workers, parts, move |share| {
                let mut counts = vec![0usize; ((high - low) >> shift) as usize + 1];
                let offsets = words(share).map(|word| word.wrapping_sub(low)).filter(|&offset| offset <= high - low);
                offsets.for_each(|offset| counts[(offset >> shift) as usize] += 1);
                counts
            });
            let count = |bucket: usize| histograms.iter().map(|counts| counts[bucket]).sum::<usize>();
            let mut bucket = 0;
            while below + count(bucket) <= last / 2 {
                below += count(bucket);
                bucket += 1;
            }
            within = count(bucket);
            low += (bucket as u64) << shift;
            high = high.min(low.saturating_add((1 << shift) - 1));
        }
        // The upper middle lies beyond them only if the lower one is their last.
        let ends_them = below + within == last / 2 + 1;
        let next = ends_them.then(|| words(parts).filter(|&word| word > high).min()).flatten().unwrap_or(u64::MAX);
        if low == high {
            self.lower = low;
            self.upper = if ends_them && last % 2 == 1 { next } else { low };
        } else {
            let near = by_share(workers, parts, move |share| {
                let mut near = Vec::new();
                words(share).filter(|word| word.wrapping_sub(low) <= high - low).for_each(|word| near.push(word));
                near
            });
            self.select(&mut near.concat(), below, next);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_sorting_each_group_would() {
        let context = Context::builder().threads(2).batch_bytes(64).build().unwrap();
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let groups = *random.choice(&[1, 2, 7, 90]).unwrap();
            let mask = *random.choice(&[0, 1, 0xFF, 1 << 63 | 7, u64::MAX]).unwrap();
            let mut sorted = vec![Vec::new(); groups];
            let mut batch = |_| {
                let row = |_| (random.usize(..groups).min(random.usize(..groups)) as u32, !(random.u64(..) & mask));
                let (ids, words): (Vec<_>, Vec<_>) = (0..seed as usize % 67).map(row).unzip();
                ids.iter().zip(&words).for_each(|(&id, &word)| sorted[id as usize].push(word));
                Words { ids, words }
            };
            let mut batches: Vec<_> = (0..5).map(&mut batch).collect();
            for (found, mut words) in middles(&context, &mut batches, groups).into_iter().zip(sorted) {
                words.sort_unstable();
                assert_eq!(found.count, words.len());
                if let Some(last) = words.len().checked_sub(1) {
                    assert_eq!([found.lower, found.upper], [words[last / 2], words[words.len() / 2]], "seed {seed}");
                }
            }
        }
    }
}
