//! A column chunk: what the readers of a row group's splits have in common.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use cursorx_core::Context;
use cursorx_core::internal::InputFile;
use parking_lot::Mutex;
use parquet::basic::Type;
use parquet::file::metadata::ColumnChunkMetaData;

use super::body::{Body, Codec, StoredPage, WINDOW};
use super::buffers::{Buffer, Pool};
use super::column::Decoder;
use super::dictionary::Dictionary;
use super::header::{Directory, Encoding, Header};
use crate::parquet::fault::{Decoded, Fault};

type SharedPage = Arc<OnceLock<Decoded<Arc<Buffer>>>>;

pub(super) struct Chunk {
    file: InputFile,
    pool: Arc<Pool>,
    /// `None` unless we can decode every page.
    codec: Option<Codec>,
    pub directory: Directory,
    dictionary: OnceLock<Decoded<Arc<Dictionary>>>,
    /// The pages that lie in several splits, by their index, so that each is decompressed once.
    shared: Mutex<BTreeMap<usize, SharedPage>>,
}

impl Chunk {
    /// Reads the headers of its pages.
    pub fn open(file: &InputFile, pool: &Arc<Pool>, metadata: &ColumnChunkMetaData) -> Decoded<Self> {
        let directory = Directory::read(file, metadata)?;
        let has_levels = metadata.column_descr().max_def_level() > 0;
        let usual = if metadata.column_type() == Type::BOOLEAN { Encoding::Runs } else { Encoding::Keys };
        let is_known =
            |page: &Header| [Encoding::Plain, usual].contains(&page.encoding) && !(has_levels && page.has_old_levels);
        Ok(Self {
            file: file.clone(),
            pool: pool.clone(),
            codec: Codec::of(metadata.compression()).filter(|_| directory.pages.iter().all(is_known)),
            directory,
            dictionary: OnceLock::new(),
            shared: Mutex::default(),
        })
    }

    pub fn context(&self) -> &Context {
        self.file.context()
    }

    /// Whether we know its codec and all its encodings.
    pub fn is_decodable(&self) -> bool {
        self.codec.is_some()
    }

    /// Whether all its values are in its dictionary.
    pub fn is_all_keys(&self) -> bool {
        self.directory.pages.iter().all(|page| page.encoding == Encoding::Keys)
    }

    /// About what the values of a `page` take in memory, if they vary in length.
    pub fn decoded_bytes(&self, page: &Header) -> usize {
        match self.directory.dictionary.as_ref().filter(|_| page.encoding == Encoding::Keys) {
            Some(dictionary) => page.rows.len().saturating_mul(dictionary.len / dictionary.rows.len().max(1)),
            None => page.len,
        }
    }

    pub fn dictionary(&self, decoder: &Decoder) -> Decoded<Arc<Dictionary>> {
        let read = || {
            let header = self.directory.dictionary.as_ref().ok_or(Fault::Damaged("its dictionary is missing"))?;
            Ok(Arc::new(Dictionary::read(self.stored(header), decoder.as_fixed(), self.directory.values())?))
        };
        self.dictionary.get_or_init(read).clone()
    }

    /// The body of the page at `index`, for the reader of the rows in `split`.
    pub fn body(&self, index: usize, split: &Range<usize>, decoder: &Decoder) -> Decoded<Body> {
        let header = &self.directory.pages[index];
        let page = self.stored(header);
        let is_shared = header.rows.start < split.start || header.rows.end > split.end;
        let is_read_in_part = header.encoding == Encoding::Plain || matches!(decoder, Decoder::Nulls(_));
        let bytes = if is_shared {
            let shared = self.shared.lock().entry(index).or_default().clone();
            shared.get_or_init(|| page.whole().map(Arc::new)).clone()?
        } else if is_read_in_part && header.len > WINDOW && page.can_stream() {
            return Body::streamed(page);
        } else {
            Arc::new(page.whole()?)
        };
        Ok(Body::Whole { bytes, len: header.len })
    }

    /// Lets go of the shared pages whose rows are no longer wanted.
    pub fn release(&self, is_wanted: impl Fn(&Range<usize>) -> bool) {
        self.shared.lock().retain(|&index, _| is_wanted(&self.directory.pages[index].rows));
    }

    fn stored(&self, header: &Header) -> StoredPage {
        let codec = self.codec.unwrap_or(Codec::None);
        StoredPage { file: self.file.clone(), pool: self.pool.clone(), codec, header: header.clone() }
    }
}
