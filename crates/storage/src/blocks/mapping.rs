//! Parts of a file, mapped into memory.
//!
//! Mapped pages count as the process's memory, and touching one can bring in megabytes around it. So rows are
//! copied out of a mapping, which is then [released](Mapping::release); nothing mapped travels down a plan.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::Buffer;
use cursorx_core::engine::InputFile;
use cursorx_core::{Error, IoOperation, Result};
use memmap2::{Mmap, MmapOptions, UncheckedAdvice};

#[derive(Clone)]
pub(crate) struct Mapping(Arc<Mmap>);

impl Mapping {
    pub fn new(file: &InputFile, bytes: Range<u64>) -> Result<Self> {
        let (context, handle) = (file.context(), file.handle()?);
        if bytes.end > context.io(IoOperation::Read, file.path(), || handle.metadata())?.len() {
            return Err(Error::bad_file(file.path(), "it is cut short"));
        }
        let mut options = MmapOptions::new();
        options.offset(bytes.start).len((bytes.end - bytes.start) as usize);
        // SAFETY: the range lies within the file, and we never change or cut committed bytes. That no other
        // program does so while they are read is a documented requirement.
        let map = context.io(IoOperation::Read, file.path(), || unsafe { options.map(&*handle) })?;
        Ok(Self(Arc::new(map)))
    }

    pub fn buffer(&self) -> Buffer {
        bytes::Bytes::from_owner(self.clone()).into()
    }

    /// Gives the pages back. They return from the file when they are next touched.
    pub fn release(&self) {
        // SAFETY: the mapping is shared and read-only, so the same bytes come back.
        // If the advice is refused, the pages only stay longer.
        let _ = unsafe { self.0.unchecked_advise(UncheckedAdvice::DontNeed) };
    }
}

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
