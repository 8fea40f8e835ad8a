//! Dealing rows into many lists at once.

use arrow::buffer::OffsetBuffer;

use super::{Bounds, PADDING, Rows, prefetch};

const CHOICES: usize = 1 << u8::BITS;

/// So many lists are written in turn that the processor does not foresee it. Each is asked for this far ahead.
const AHEAD: usize = 192;

impl Rows {
    /// Copies the rows of all `parts`, which have one width or none, into `count` lists. Each part comes with a list's
    /// number for each of its rows.
    ///
    /// The lists are measured first, so each is allocated once, and each row is copied once.
    pub fn deal(parts: &[(&Rows, &[u8])], count: usize) -> Vec<Rows> {
        let width = parts.first().and_then(|(rows, _)| rows.width());
        assert!(parts.iter().all(|(rows, choices)| rows.width() == width && rows.len() == choices.len()));
        let (mut lens, mut sizes) = ([0; CHOICES], [0; CHOICES]);
        for (rows, choices) in parts {
            choices.iter().for_each(|&choice| lens[usize::from(choice)] += 1);
            if let Some(offsets) = rows.offsets() {
                choices.iter().zip(offsets.lengths()).for_each(|(&choice, len)| sizes[usize::from(choice)] += len);
            }
        }
        let sizes = width.map_or(sizes, |width| lens.map(|len| len * width));
        assert!(lens[count..].iter().all(|&len| len == 0) && sizes.iter().all(|&size| size <= i32::MAX as usize));

        let mut bytes: Vec<Vec<u8>> =
            sizes[..count].iter().map(|size| Vec::with_capacity(rounded(size + PADDING))).collect();
        let mut ends = [std::ptr::null_mut(); CHOICES];
        ends.iter_mut().zip(&mut bytes).for_each(|(end, bytes)| *end = bytes.as_mut_ptr());
        for (rows, choices) in parts.iter().filter(|_| width != Some(0)) {
            // SAFETY: each list has room for the rows that were counted for it, and for padding.
            unsafe { rows.copy_each(choices, &mut ends) };
        }
        let mut offsets = offsets(parts, &lens[..if width.is_some() { 0 } else { count }]).into_iter();
        let list = |(at, mut bytes): (usize, Vec<u8>)| {
            // SAFETY: the rows have filled the list's size, and the offsets start at zero and never decrease.
            let offsets = unsafe {
                bytes.set_len(sizes[at]);
                offsets.next().map(|offsets| OffsetBuffer::new_unchecked(offsets.into()))
            };
            bytes.extend([0; PADDING]);
            let bounds = offsets.map_or(Bounds::Fixed { width: width.unwrap_or(0), len: lens[at] }, Bounds::Offsets);
            Rows { bytes: bytes.into(), bounds }
        };
        bytes.into_iter().enumerate().map(list).collect()
    }

    /// Copies each row to that of the `ends` which it has among the `choices`, and moves that on.
    ///
    /// # Safety
    /// There must be room at each end for its rows and [`PADDING`].
    unsafe fn copy_each(&self, choices: &[u8], ends: &mut [*mut u8; CHOICES]) {
        #[inline(always)]
        unsafe fn copy<const STEP: usize>(from: *const u8, len: usize, end: &mut *mut u8) {
            let (to, mut at) = (*end, 0);
            *end = to.wrapping_add(len);
            prefetch(to.wrapping_add(AHEAD));
            loop {
                // SAFETY: `at` is 0 or within the row, and both sides have `PADDING` bytes after it.
                unsafe { std::ptr::copy_nonoverlapping(from.add(at), to.add(at), STEP) };
                at += STEP;
                if at >= len {
                    return;
                }
            }
        }
        let start = self.bytes.as_ptr();
        let choices = choices.iter().map(|&choice| usize::from(choice));
        // SAFETY: the caller's promise. There are as many choices as rows.
        unsafe {
            match self.bounds {
                Bounds::Fixed { width: width @ ..=16, .. } => {
                    choices.enumerate().for_each(|(row, at)| copy::<16>(start.add(row * width), width, &mut ends[at]));
                }
                Bounds::Fixed { width, .. } => {
                    for (row, at) in choices.enumerate() {
                        copy::<PADDING>(start.add(row * width), width, &mut ends[at]);
                    }
                }
                Bounds::Offsets(ref offsets) => {
                    for (&[from, to], at) in offsets.array_windows().zip(choices) {
                        copy::<PADDING>(start.add(from as usize), (to - from) as usize, &mut ends[at]);
                    }
                }
            }
        }
    }
}

/// At most a sixteenth more than `len`. An allocator finds a free block sooner if they come in few sizes.
fn rounded(len: usize) -> usize {
    len.next_multiple_of(len.next_power_of_two().div_ceil(32))
}

/// The offsets of the rows of `parts` in lists of these `lens`, unless their width is fixed.
fn offsets(parts: &[(&Rows, &[u8])], lens: &[usize]) -> Vec<Vec<i32>> {
    let mut lists: Vec<Vec<i32>> = lens.iter().map(|len| Vec::with_capacity(rounded(len + 1))).collect();
    lists.iter_mut().for_each(|list| list.push(0));
    let mut ends = [0; CHOICES];
    for (offsets, choices) in parts.iter().filter_map(|(rows, choices)| Some((rows.offsets()?, choices))) {
        for (&[from, to], &choice) in offsets.array_windows().zip(*choices) {
            ends[usize::from(choice)] += to - from;
            lists[usize::from(choice)].push(ends[usize::from(choice)]);
        }
    }
    lists
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_list_gets_its_rows_in_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for width in [Some(0), Some(9), Some(16), Some(17), Some(70), None] {
            let mut expected = vec![Vec::new(); 5];
            let parts = [0, 1, 200].map(|len| {
                let mut row = || (0..width.unwrap_or(random.usize(..80))).map(|_| random.u8(..)).collect::<Vec<_>>();
                let rows: Vec<_> = (0..len).map(|_| row()).collect();
                let choices: Vec<_> = (0..len).map(|_| random.u8(..4)).collect();
                rows.iter().zip(&choices).for_each(|(row, &choice)| expected[usize::from(choice)].push(row.clone()));
                let varying =
                    || Rows::varying(rows.concat().into(), OffsetBuffer::from_lengths(rows.iter().map(Vec::len)));
                (width.map_or_else(varying, |width| Rows::fixed(rows.concat().into(), width, len)), choices)
            });
            let lists = Rows::deal(&parts.each_ref().map(|(rows, choices)| (rows, &choices[..])), 5);
            let found = lists.iter().map(|list| list.list().iter().map(|row| row.bytes().to_vec()).collect::<Vec<_>>());
            assert!(found.eq(expected));
        }
    }
}
