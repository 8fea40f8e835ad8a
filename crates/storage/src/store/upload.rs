//! Putting a finished file in a store. The object appears whole, or not at all.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use cursorx_core::internal::{Purpose, Reservation};
use cursorx_core::{Context, Result};
use object_store::{MultipartUpload, ObjectStoreExt, PutPayload};

use super::{Address, Stores};

// The limits of S3.
const MIN_PART: u64 = 5 << 20;
const MAX_PARTS: u64 = 10_000;

const PARTS_AT_ONCE: usize = 8;

const PART: Purpose = Purpose::needed("a part of an upload");

pub(crate) struct Upload {
    context: Context,
    address: Address,
}

impl Upload {
    /// Sends nothing yet.
    pub fn new(context: &Context, path: &Path) -> Result<Self> {
        Ok(Self { context: context.clone(), address: Stores::of(context).address(path)? })
    }

    pub fn send(&self, file: &File) -> io::Result<()> {
        let Address { client, key, network } = self.address.clone();
        let len = file.metadata()?.len();
        if len <= MIN_PART {
            let (payload, _held) = self.read(file, 0, len)?;
            return network.spawn(async move { Ok(client.put(&key, payload).await.map(drop)?) }).finish(&self.context);
        }
        let mut upload = network.spawn(async move { Ok(client.put_multipart(&key).await?) }).finish_regardless()?;
        let sent = self.send_parts(file, len, &mut *upload);
        let are_all_sent = sent.is_ok();
        let conclusion = network.spawn(async move {
            let completed = if are_all_sent { upload.complete().await.map(drop) } else { Ok(()) };
            if !are_all_sent || completed.is_err() {
                // The parts are of no object, but a store would keep them and charge for them.
                _ = upload.abort().await;
            }
            Ok(completed?)
        });
        sent.and(conclusion.finish_regardless())
    }

    fn send_parts(&self, file: &File, len: u64, upload: &mut dyn MultipartUpload) -> io::Result<()> {
        let part_len = len.div_ceil(MAX_PARTS).max(MIN_PART);
        let at_once = (self.context.available_memory() / 2 / part_len as usize).clamp(1, PARTS_AT_ONCE);
        let mut under_way = VecDeque::new();
        for start in (0..len).step_by(part_len as usize) {
            let (payload, held) = self.read(file, start, part_len.min(len - start))?;
            let part = upload.put_part(payload);
            under_way.push_back((self.address.network.spawn(async { Ok(part.await?) }), held));
            let most = if start + part_len < len { at_once - 1 } else { 0 };
            for (request, _held) in under_way.drain(..under_way.len().saturating_sub(most)) {
                request.finish(&self.context)?;
            }
        }
        Ok(())
    }

    fn read(&self, file: &File, start: u64, len: u64) -> io::Result<(PutPayload, Reservation)> {
        let held = self.context.reserve(len as usize, PART).map_err(io::Error::other)?;
        let mut bytes = vec![0; len as usize];
        file.read_exact_at(&mut bytes, start)?;
        Ok((bytes.into(), held))
    }
}
