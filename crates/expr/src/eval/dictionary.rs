//! Evaluates an expression of one text column once for each entry of its dictionary.
//!
//! Any batch may bring its text plain or as a dictionary, and a run of batches shares one dictionary. So the choice
//! is made for each batch, and the results for the latest dictionaries are kept.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, ThreadId};

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, Int32Type};

use super::operand::Values;
use super::{Cost, Frame, Limit, Node, Operand, Slot, booleans, loops, utf8};
use crate::Result;

/// How many batches are expected to share a dictionary: about those of one row group.
const EXPECTED_BATCHES: usize = 16;

/// The results for more entries than this would take too much room to keep.
const MAX_ENTRIES: usize = 1 << 20;

/// Each thread may be reading a run of batches of its own, so none pushes out the dictionaries of another.
const KEPT_PER_THREAD: usize = 2;
const KEPT: usize = 256;

/// `node`, which reads only the text in `slot`, run on the entries of a dictionary whenever that pays.
pub(super) fn once_per_entry(node: Node, slot: Slot) -> Node {
    let recent = Mutex::<Recent>::default();
    let mut per_entry = Node::computed(Cost::Low, [&node.clone()], node.data_type().clone(), move |frame| {
        let Some(texts) = frame.get(slot).as_dictionary_opt::<Int32Type>() else { return node.array(frame) };
        let entries = texts.values().as_string();
        let shared = recent.lock().unwrap_or_else(PoisonError::into_inner).results_if_worthwhile(entries, frame.len);
        let Some(shared) = shared else { return node.array(frame) };
        // An error may come from an entry that no row uses, so only the rows themselves can confirm it.
        match shared.get_or_init(|| Results::compute(&node, slot, entries, frame.limit()).ok()) {
            Some(results) => results.for_rows(texts.keys(), frame.limit()),
            None => node.array(frame),
        }
    });
    per_entry.per_entry_of = Some(slot);
    per_entry
}

/// Whether `texts` is a dictionary whose entries are worth evaluating for batches of `rows`.
pub(super) fn is_short(texts: &dyn Array, rows: usize) -> bool {
    texts.as_any_dictionary_opt().is_some_and(|texts| texts.values().len() <= MAX_ENTRIES.min(rows * EXPECTED_BATCHES))
}

#[derive(Default)]
struct Recent {
    /// The dictionaries that were met last, the latest at the end.
    met: Vec<Met>,
    /// Whether the one that was dropped last had fewer rows than entries, as those after it then may.
    is_sparse: bool,
}

struct Met {
    /// Holding the buffers keeps their addresses from being used for another dictionary.
    entries: StringArray,
    thread: ThreadId,
    rows: usize,
    results: SharedResults,
}

/// Computed by the first thread that wants them, and `None` if that failed.
type SharedResults = Arc<OnceLock<Option<Results>>>;

impl Recent {
    /// Notes a batch of `rows`. The entries are worth evaluating if they are fewer than the rows that are expected,
    /// or than those that have come already, which at most doubles the work.
    fn results_if_worthwhile(&mut self, entries: &StringArray, rows: usize) -> Option<SharedResults> {
        if entries.len() > MAX_ENTRIES {
            return None;
        }
        let thread = thread::current().id();
        let recent = &mut self.met;
        let mut met = match recent.iter().rposition(|met| is_same(&met.entries, entries)) {
            Some(index) => Met { thread, ..recent.remove(index) },
            None => Met { entries: entries.clone(), thread, rows: 0, results: Arc::default() },
        };
        met.rows += rows;
        let expected = if self.is_sparse { 0 } else { rows * EXPECTED_BATCHES };
        let pays = entries.len() <= met.rows.max(expected) || met.results.get().is_some();
        let results = pays.then(|| met.results.clone());
        recent.push(met);

        let own: Vec<_> = (0..recent.len()).filter(|index| recent[*index].thread == thread).collect();
        if own.len() > KEPT_PER_THREAD {
            let dropped = recent.remove(own[0]);
            self.is_sparse = dropped.rows < dropped.entries.len();
        } else if recent.len() > KEPT {
            recent.remove(0);
        }
        results
    }
}

fn is_same(a: &StringArray, b: &StringArray) -> bool {
    a.offsets().ptr_eq(b.offsets()) && a.values().ptr_eq(b.values()) && a.nulls() == b.nulls()
}

/// The result for each entry, and after them the result for null, which need not be null.
enum Results {
    Flags(Flags),
    /// Texts without nulls, and which of them stand for a value.
    Texts(ArrayRef, Flags),
    Other(ArrayRef),
}

impl Results {
    fn compute(node: &Node, slot: Slot, entries: &StringArray, limit: Limit) -> Result<Self> {
        let mut frame = Frame::new(entries.len() + 1, limit);
        frame.set(slot, Arc::new(utf8::with_null(entries)));
        let array = node.plain_array(&frame)?;
        Ok(match array.data_type() {
            DataType::Boolean if array.null_count() == 0 => Self::Flags(Flags::new(array.as_boolean().values())),
            DataType::Utf8 => {
                let (offsets, bytes, _) = array.as_string::<i32>().clone().into_parts();
                let texts = StringArray::try_new(offsets, bytes, None)?;
                Self::Texts(Arc::new(texts), Flags::new(&Operand::column(array).validity(frame.len)))
            }
            _ => Self::Other(array),
        })
    }

    fn for_rows(&self, keys: &Int32Array, limit: Limit) -> Result<ArrayRef> {
        match self {
            Self::Flags(flags) => Ok(booleans(flags.for_rows(keys))),
            Self::Texts(texts, is_valid) => {
                let nulls = Some(NullBuffer::new(is_valid.for_rows(keys))).filter(|nulls| nulls.null_count() > 0);
                let keys = Int32Array::new(with_null_as_last(keys, texts.len()).values().clone(), nulls);
                Ok(Arc::new(DictionaryArray::try_new(keys, texts.clone())?))
            }
            // Without the result for null, there may be no nulls to take.
            Self::Other(results) if keys.null_count() == 0 => limit.take(&results.slice(0, results.len() - 1), keys),
            Self::Other(results) => limit.take(results, &with_null_as_last(keys, results.len())),
        }
    }
}

/// The keys, with the last of `len` places for null.
fn with_null_as_last(keys: &Int32Array, len: usize) -> Int32Array {
    let Some(nulls) = keys.nulls().filter(|nulls| nulls.null_count() > 0) else { return keys.clone() };
    let mut places = keys.values().to_vec();
    loops::blend(&mut places, &!nulls.inner(), Values::Scalar(len as i32 - 1));
    places.into()
}

/// A bit for each entry and one for null, in the form that is the quickest to look up.
struct Flags {
    entries: EntryFlags,
    for_null: bool,
}

enum EntryFlags {
    All(bool),
    /// The one key whose flag differs from the rest, and that flag.
    Only(i32, bool),
    /// Up to 32 entries, which a vector shifts by its keys.
    Word(u32),
    Table(Vec<bool>),
}

impl Flags {
    fn new(bits: &BooleanBuffer) -> Self {
        let len = bits.len() - 1;
        let of_entries = bits.slice(0, len);
        let only = |flag| EntryFlags::Only(of_entries.iter().take_while(|bit| *bit != flag).count() as i32, flag);
        let entries = match of_entries.count_set_bits() {
            0 => EntryFlags::All(false),
            set if set == len => EntryFlags::All(true),
            1 => only(true),
            set if set == len - 1 => only(false),
            _ if len <= 32 => EntryFlags::Word(of_entries.set_indices().map(|key| 1 << key).sum()),
            _ => EntryFlags::Table(of_entries.iter().collect()),
        };
        Self { entries, for_null: bits.value(len) }
    }

    /// The key under a null may be any number.
    fn for_rows(&self, keys: &Int32Array) -> BooleanBuffer {
        let codes = keys.values();
        let bits = match self.entries {
            EntryFlags::All(true) => BooleanBuffer::new_set(keys.len()),
            EntryFlags::All(false) => BooleanBuffer::new_unset(keys.len()),
            EntryFlags::Only(only, flag) => loops::bitmap_of(codes, |key| (key == only) == flag),
            EntryFlags::Word(word) => loops::bitmap_of(codes, |key| word.wrapping_shr(key as u32) & 1 == 1),
            EntryFlags::Table(ref table) => loops::bitmap_of(codes, |key| table.get(key as usize) == Some(&true)),
        };
        match keys.nulls() {
            Some(nulls) if self.for_null => &bits | &!nulls.inner(),
            Some(nulls) => &bits & nulls.inner(),
            None => bits,
        }
    }
}
