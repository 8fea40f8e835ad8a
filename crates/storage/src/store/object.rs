//! One version of one object, and the ranges of it that have been asked for.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use cursorx_core::Context;
use cursorx_core::internal::{Purpose, Reservation, SpillFile};
use futures_util::TryStreamExt;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt};
use parking_lot::Mutex;

use super::Address;
use super::cache::{Fetch, MAX_FETCH, MIN_FETCH, Recent};
use super::failure::Failure;
use super::network::REQUESTS;
use crate::Format;

const FETCHED: Purpose = Purpose::needed("a part of a file in a store");

const CHANGED: &str = "it changed while it was being read";

const RANGE_NOT_SATISFIABLE: u16 = 416;

/// What is read of the start of a binary file, to recognise it.
const BINARY_HEAD: u64 = 1 << 10;

/// A footer takes about a thousandth of its file, so such a part of the end is fetched, within these bounds.
const TAIL: Range<u64> = 32 << 10..512 << 10;

pub(crate) struct Object {
    pub(super) context: Context,
    address: Address,
    version: Version,
    /// How much of its start is read when it is opened.
    head: u64,
    fetches: Mutex<Vec<(Range<u64>, Weak<Fetch>)>>,
    pub(super) recent: Arc<Recent>,
    /// The file of its dataset that will be read after it.
    next: Mutex<Weak<Object>>,
    /// All of it, if its server gives no ranges.
    pub(super) copy: Option<SpillFile>,
}

/// What tells an object from one that has taken its name.
#[derive(Clone)]
struct Version {
    size: u64,
    tag: Option<String>,
    /// In seconds, which is all that a header has.
    modified: i64,
}

impl Version {
    fn of(found: &ObjectMeta) -> Self {
        // Azure lists tags without the quotes that its headers have.
        let tag = found.e_tag.as_ref().map(|tag| tag.trim_matches('"').into());
        Self { size: found.size, tag, modified: found.last_modified.timestamp() }
    }

    fn is(&self, other: &Self) -> bool {
        let tags = self.tag.as_ref().zip(other.tag.as_ref());
        self.size == other.size && tags.map_or(self.modified == other.modified, |(own, other)| own == other)
    }
}

impl Object {
    /// The object that a listing of `folder` has `found`.
    pub(super) fn listed(context: &Context, path: &Path, folder: &Address, found: ObjectMeta) -> Self {
        let version = Version::of(&found);
        Self::new(context, path, Address { key: found.location, ..folder.clone() }, version)
    }

    /// Asks for its first bytes, with which its size comes. A signed URL would allow no `HEAD`.
    pub(super) fn look_up(context: &Context, path: &Path, address: Address) -> io::Result<Self> {
        let reservation = context.reserve(MIN_FETCH as usize, FETCHED).map_err(io::Error::other)?;
        let Address { client, key, .. } = address.clone();
        let start = address.network.spawn(async move {
            match client.get_opts(&key, GetOptions::new().with_range(Some(0..MIN_FETCH))).await {
                Ok(got) => Ok(Some((Version::of(&got.meta), got.bytes().await?))),
                Err(object_store::Error::NotSupported { .. }) => Ok(None),
                Err(error) => match Failure::from(error) {
                    empty if empty.status == Some(RANGE_NOT_SATISFIABLE) => Ok(None),
                    failure => Err(failure),
                },
            }
        });
        let Some((version, bytes)) = start.finish(context)? else { return Self::download(context, path, address) };
        let this = Self::new(context, path, address, version);
        this.recent.keep(this.enter(0..bytes.len() as u64, reservation, async { Ok(bytes) }));
        Ok(this)
    }

    fn download(context: &Context, path: &Path, address: Address) -> io::Result<Self> {
        let Address { client, key, network } = address.clone();
        let got = network.spawn(async move { Ok(client.get(&key).await?) }).finish(context)?;
        let version = Version::of(&got.meta);
        let mut copy = SpillFile::new(context, None);
        let mut rest = got.into_stream();
        loop {
            let bytes;
            (bytes, rest) = network.spawn(async move { Ok((rest.try_next().await?, rest)) }).finish(context)?;
            let Some(bytes) = bytes else { break };
            copy.append(&bytes).map_err(io::Error::other)?;
        }
        Ok(Self { copy: Some(copy), ..Self::new(context, path, address, version) })
    }

    fn new(context: &Context, path: &Path, address: Address, version: Version) -> Self {
        let is_text = matches!(Format::of(path), Format::Text | Format::JsonLines);
        Self {
            context: context.clone(),
            address,
            head: if is_text || version.size <= MIN_FETCH { version.size.min(MIN_FETCH) } else { BINARY_HEAD },
            version,
            fetches: Mutex::default(),
            recent: Recent::of(context),
            next: Mutex::default(),
            copy: None,
        }
    }

    pub fn size(&self) -> u64 {
        self.version.size
    }

    /// Says that `objects` will be opened in this order.
    pub fn read_in_turn<'a>(objects: impl DoubleEndedIterator<Item = &'a Arc<Self>>) {
        objects.rfold(Weak::new(), |next, object| {
            *object.next.lock() = next;
            Arc::downgrade(object)
        });
    }

    /// A fetch that holds all of `range`, if there is one.
    pub(super) fn fetched(&self, range: &Range<u64>) -> Option<Arc<Fetch>> {
        let fetches = self.fetches.lock();
        let holding = fetches.iter().filter(|(held, _)| held.start <= range.start && range.end <= held.end);
        holding.into_iter().find_map(|(_, fetch)| fetch.upgrade())
    }

    /// Fetches the start of `range`, which someone waits for.
    pub(super) fn fetch_now(&self, range: Range<u64>) -> io::Result<Arc<Fetch>> {
        let len = (range.end - range.start).min(self.recent.capacity / 2).clamp(MIN_FETCH, MAX_FETCH);
        let range = range.start..self.size().min(range.start + len);
        let reservation =
            self.context.reserve((range.end - range.start) as usize, FETCHED).map_err(io::Error::other)?;
        let fetch = self.request(range, reservation);
        self.recent.keep(fetch.clone());
        Ok(fetch)
    }

    /// Fetches `range` ahead of its use, if memory is to spare.
    pub(super) fn fetch_ahead(&self, range: Range<u64>) -> Option<Arc<Fetch>> {
        let len = (range.end - range.start) as usize;
        let mut reservation = self.context.reservation();
        let has_room = self.context.has_room_to_cache(len) && reservation.resize_if_free(len);
        has_room.then(|| self.request(range, reservation))
    }

    /// If a read at `offset` is of its start, fetches what opening it and the files after it will take.
    pub(super) fn note_opening(self: &Arc<Self>, offset: u64) {
        let files = std::iter::successors(Some(self.clone()), |object| object.next.lock().upgrade());
        let mut room = self.recent.capacity / 2;
        for object in files.take(if offset < self.head { REQUESTS } else { 0 }) {
            for range in object.ends().into_iter().filter(|range| !range.is_empty()) {
                let Some(left) = room.checked_sub(range.end - range.start) else { return };
                room = left;
                if object.fetched(&range).is_none() {
                    object.fetch_ahead(range).into_iter().for_each(|fetch| self.recent.keep(fetch));
                }
            }
        }
    }

    fn ends(&self) -> [Range<u64>; 2] {
        let tail = (self.size() / 1024).clamp(TAIL.start, TAIL.end);
        [0..self.head, self.size().saturating_sub(tail).max(self.head)..self.size()]
    }

    fn request(&self, range: Range<u64>, reservation: Reservation) -> Arc<Fetch> {
        let Address { client, key, .. } = self.address.clone();
        let version = self.version.clone();
        self.enter(range.clone(), reservation, async move {
            let len = range.end - range.start;
            // The version is compared here and not by `If-Match`, which no weak tag passes.
            let got = client.get_opts(&key, GetOptions::new().with_range(Some(range))).await.map_err(|error| {
                let failure = Failure::from(error);
                if matches!(failure.status, Some(404 | RANGE_NOT_SATISFIABLE)) {
                    Failure::new(CHANGED)
                } else {
                    failure
                }
            })?;
            if !version.is(&Version::of(&got.meta)) {
                return Err(Failure::new(CHANGED));
            }
            let bytes = got.bytes().await?;
            if bytes.len() as u64 == len { Ok(bytes) } else { Err(Failure::new("the server's answer is cut short")) }
        })
    }

    fn enter(
        &self,
        range: Range<u64>,
        reservation: Reservation,
        bytes: impl Future<Output = Result<Bytes, Failure>> + Send + 'static,
    ) -> Arc<Fetch> {
        let fetch = Arc::new(Fetch { range: range.clone(), request: self.address.network.spawn(bytes), reservation });
        let mut fetches = self.fetches.lock();
        fetches.retain(|(_, fetch)| fetch.strong_count() > 0);
        fetches.push((range, Arc::downgrade(&fetch)));
        fetch
    }
}
