//! Bytes that wait for the end of an output, such as its index. All but the latest are on disk.

use std::ops::Range;

use cursorx_core::internal::SpillFile;
use cursorx_core::{Context, Result};

/// Enough for the index of about 100 MB of rows.
const IN_MEMORY: usize = if cfg!(test) { 100 } else { 128 << 10 };

pub(crate) struct Backlog {
    earlier: SpillFile,
    latest: Vec<u8>,
}

impl Backlog {
    pub fn new(context: &Context) -> Self {
        Self { earlier: SpillFile::new(context, None), latest: Vec::new() }
    }

    pub fn len(&self) -> u64 {
        self.earlier.end() + self.latest.len() as u64
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if self.latest.len() + bytes.len() <= IN_MEMORY {
            self.latest.extend_from_slice(bytes);
            return Ok(());
        }
        self.earlier.append(&std::mem::take(&mut self.latest))?;
        self.earlier.append(bytes)
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let border = self.earlier.end();
        let mut bytes = vec![0; (range.end.min(border) - range.start.min(border)) as usize];
        self.earlier.read_at(&mut bytes, range.start)?;
        let [start, end] = [range.start, range.end].map(|position| position.saturating_sub(border) as usize);
        bytes.extend_from_slice(&self.latest[start..end]);
        Ok(bytes)
    }

    /// Gives `take` all the bytes, a few at a time.
    pub fn replay(&self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut starts = (0..self.len()).step_by(IN_MEMORY);
        starts.try_for_each(|start| take(&self.read(start..self.len().min(start + IN_MEMORY as u64))?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_range_reads_back_wherever_it_lies() {
        let (mut random, mut all) = (fastrand::Rng::with_seed(1), Vec::new());
        let mut backlog = Backlog::new(&Context::builder().build().unwrap());
        for _ in 0..200 {
            let bytes: Vec<_> = (0..random.usize(..130)).map(|_| random.u8(..)).collect();
            backlog.append(&bytes).unwrap();
            all.extend(bytes);
            let start = random.usize(all.len().saturating_sub(300)..=all.len());
            let end = random.usize(start..=all.len());
            assert_eq!(backlog.read(start as u64..end as u64).unwrap(), all[start..end]);
        }
    }
}
