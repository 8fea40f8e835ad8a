//! Adding to the end of a text file, all or nothing.
//!
//! Text has no place for a committed length, so while an append runs the file carries a [`Mark`] in an extended
//! attribute. Removing it commits the append. If a kill leaves it there, readers stop at the length that it gives
//! and the next append cuts the file back to that.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use cursorx_core::internal::InputFile;
use cursorx_core::{Context, Error, IoOperation, Result};
use rustix::fs::{OFlags, XattrFlags, fcntl_setfl, fgetxattr, fremovexattr, fsetxattr};
use rustix::io::Errno;
use twox_hash::XxHash3_64;

use super::{Durability, Output, WriteLock};

pub(super) const MARK: &str = "user.cursorx.append";

/// Our writes end at multiples of this, and the system cuts a write short only at one.
const SECTOR: u64 = 512;

/// So much is copied at a time.
const STEP: u64 = 256 << 10;

/// How often a reader looks for a moment at which the file is not growing.
const LOOKS: usize = 16;

/// An append that has begun. As text, it is its three numbers with spaces between.
struct Mark {
    start: u64,
    end: u64,
    /// Of the bytes at the [`seam`](Self::seam). An attribute outlives `>` in a shell, and must not then hide the new rows.
    hash: u64,
}

impl Mark {
    fn read(file: &File) -> Option<Self> {
        let mut text = [0; 64];
        let len = fgetxattr(file, MARK, &mut text[..]).ok()?;
        let mut numbers = str::from_utf8(&text[..len]).ok()?.split(' ').map(|number| number.parse().ok());
        let mark = Self { start: numbers.next()??, end: numbers.next()??, hash: numbers.next()?? };
        (mark.start < mark.end && mark.end <= i64::MAX as u64).then_some(mark)
    }

    fn write(&self, file: &File) -> rustix::io::Result<()> {
        fsetxattr(file, MARK, format!("{} {} {}", self.start, self.end, self.hash).as_bytes(), XattrFlags::empty())
    }

    /// The last old bytes, and as many new ones as any append has written that wrote at all.
    fn seam(&self) -> Range<u64> {
        self.start.saturating_sub(SECTOR)..(self.start + 1).next_multiple_of(SECTOR).min(self.end)
    }

    /// How much of the marked `file`, which has `size` bytes, is committed.
    fn committed(&self, file: &File, size: u64) -> io::Result<u64> {
        if size < self.seam().end || XxHash3_64::oneshot(&read(file, self.seam())?) != self.hash {
            Ok(size)
        } else if size == self.end || size < self.end && size.is_multiple_of(SECTOR) {
            Ok(self.start)
        } else {
            Err(io::Error::other(format!(
                "an append was cut short after byte {}, and another program has written after it; \
                 mend the rows there, and then remove the file's attribute {MARK}",
                self.start
            )))
        }
    }
}

fn read(file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.read_exact_at(&mut bytes, range.start).map(|()| bytes)
}

/// The length of `file`, which had `size` bytes a moment ago, without any append that is running or was killed.
fn committed_len(file: &File, mut size: u64) -> io::Result<u64> {
    for _ in 0..LOOKS {
        let mark = Mark::read(file);
        let earlier = std::mem::replace(&mut size, file.metadata()?.len());
        match mark {
            Some(mark) if size == earlier || size <= mark.end => return mark.committed(file, size),
            None if size == earlier => break,
            // An append may have been committed between the two looks.
            _ => {}
        }
    }
    Ok(size)
}

/// Opens a text file, as far as it is committed.
pub(crate) fn open_committed(context: &Context, path: &Path) -> Result<InputFile> {
    InputFile::open_part(context, path, committed_len)
}

/// A text file that is locked, and rid of what a killed append left.
pub(crate) struct Appender<'a> {
    context: &'a Context,
    path: &'a Path,
    lock: WriteLock,
    len: u64,
    durability: Durability,
}

/// The bytes to add: `lead`, and then a part of a file.
struct Addition<'a> {
    lead: &'a [u8],
    file: &'a File,
    part: Range<u64>,
}

impl Addition<'_> {
    fn len(&self) -> u64 {
        self.lead.len() as u64 + self.part.end - self.part.start
    }

    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let lead = self.lead.len() as u64;
        let in_file = |offset: u64| self.part.start + offset.saturating_sub(lead);
        let mut bytes = read(self.file, in_file(range.start)..in_file(range.end))?;
        bytes.splice(..0, self.lead[range.start.min(lead) as usize..range.end.min(lead) as usize].iter().copied());
        Ok(bytes)
    }
}

/// `range`, cut at the multiples of [`STEP`].
fn steps(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    (range.start / STEP..range.end.div_ceil(STEP))
        .map(move |step| (step * STEP).max(range.start)..((step + 1) * STEP).min(range.end))
}

impl<'a> Appender<'a> {
    pub fn open(context: &'a Context, path: &'a Path, durability: Durability) -> Result<Self> {
        let lock = WriteLock::take(context, path)?;
        let lock = lock.ok_or_else(|| Error::bad_file(path, "it was removed before the rows could be appended"))?;
        let len = context.io(IoOperation::Open, path, || {
            let file = lock.file();
            // Other programs may be logging to it too, without the lock.
            fcntl_setfl(file, OFlags::APPEND)?;
            let size = file.metadata()?.len();
            let Some(mark) = Mark::read(file) else { return Ok(size) };
            let len = mark.committed(file, size)?;
            take_back(file, len, durability).map(|()| len)
        })?;
        Ok(Self { context, path, lock, len, durability })
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The file's last `count` bytes, or all if it has fewer.
    pub fn last_bytes(&self, count: usize) -> Result<Vec<u8>> {
        self.io(IoOperation::Read, |file| read(file, self.len.saturating_sub(count as u64)..self.len))
    }

    /// Adds `lead`, and then what `staged` holds from `offset` on.
    pub fn append(self, lead: &[u8], staged: &Output, offset: u64) -> Result<()> {
        let addition = Addition { lead, file: staged.file(), part: offset..staged.len() };
        if addition.part.is_empty() {
            return Ok(());
        } else if !self.io(IoOperation::Write, |file| self.mark(file, &addition))? {
            return self.replace(&addition);
        }
        // If this fails too the mark stays, and the first error is still the one to report.
        self.extend(&addition).inspect_err(|_| drop(take_back(self.lock.file(), self.len, self.durability)))
    }

    /// False if the file system has no extended attributes.
    fn mark(&self, file: &File, addition: &Addition<'_>) -> io::Result<bool> {
        let mut mark = Mark { start: self.len, end: self.len + addition.len(), hash: 0 };
        let seam = mark.seam();
        mark.hash =
            XxHash3_64::oneshot(&[read(file, seam.start..self.len)?, addition.read(0..seam.end - self.len)?].concat());
        match mark.write(file) {
            Err(Errno::NOTSUP) => Ok(false),
            written => Ok(written.map(|()| true)?),
        }
    }

    fn extend(&self, addition: &Addition<'_>) -> Result<()> {
        let sync = |file: &File| self.durability.sync(file);
        self.io(IoOperation::Flush, sync)?;
        let mut write_back = self.durability.write_back(self.len);
        for step in steps(self.len..self.len + addition.len()) {
            self.context.check_cancelled()?;
            let added = step.start - self.len..step.end - self.len;
            self.io(IoOperation::Write, |mut file| file.write_all(&addition.read(added)?))?;
            write_back.advance(self.lock.file(), step.end);
        }
        self.io(IoOperation::Flush, |file| {
            sync(file)?;
            fremovexattr(file, MARK)?;
            sync(file)
        })
    }

    /// Without a mark, only a new file can be complete or absent.
    fn replace(&self, addition: &Addition<'_>) -> Result<()> {
        let mut output = Output::create(self.context, self.path, self.durability)?;
        for step in steps(0..self.len) {
            output.write(&self.io(IoOperation::Read, |file| read(file, step))?)?;
        }
        for step in steps(0..addition.len()) {
            output.write(&self.io(IoOperation::Read, |_| addition.read(step))?)?;
        }
        output.commit()
    }

    fn io<T>(&self, operation: IoOperation, run: impl FnOnce(&File) -> io::Result<T>) -> Result<T> {
        self.context.io(operation, self.path, || run(self.lock.file()))
    }
}

/// Cuts a marked file back to `len`. The mark may go only once that is on the disk.
fn take_back(file: &File, len: u64, durability: Durability) -> io::Result<()> {
    file.set_len(len)?;
    durability.sync(file)?;
    Ok(fremovexattr(file, MARK)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_attributes_the_file_is_replaced_by_a_longer_one() -> Result<()> {
        let job = Context::builder().build()?;
        let file = tempfile::NamedTempFile::new().unwrap();
        let old = "old\n".repeat(100_000);
        std::fs::write(&file, &old).unwrap();
        let mut staged = Output::for_append(&job, file.path())?;
        staged.write(b"header\nnew\n")?;
        let addition = Addition { lead: b"lead\n", file: staged.file(), part: 7..11 };
        Appender::open(&job, file.path(), Durability::Synced)?.replace(&addition)?;
        assert!(std::fs::read_to_string(&file).unwrap() == old + "lead\nnew\n");
        Ok(())
    }
}
