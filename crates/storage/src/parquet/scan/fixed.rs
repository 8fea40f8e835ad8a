//! Plain values of a fixed width, decoded straight to the types that we compute on.
//!
//! A short dictionary is widened once. A long one stays as it is stored and is widened as it is looked up, which keeps
//! it small in the cache and spends nothing on entries that no wanted row uses.

use arrow::array::ArrayRef;
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, TimeUnit};
use cursorx_core::internal::{gather, primitive_array};
use cursorx_expr::types;
use fearless_simd::{Level, dispatch};
use parquet::basic::Type;
use parquet::schema::types::ColumnDescriptor;

use super::body::Body;
use super::buffers::Padded;
use super::levels::spread;
use super::selection::Selection;
use crate::parquet::fault::Decoded;

/// The entries of a short dictionary. Any byte is a key into so many, so none needs a check.
pub(super) const TABLE_LEN: usize = 256;

/// How a value is stored, and what it becomes.
#[derive(Clone, Copy)]
enum Conversion {
    Same32,
    Same64,
    I32ToI64,
    U32ToI64,
    F32ToF64,
    Int96ToMicroseconds,
    I32ToDecimal,
    I64ToDecimal,
    U64ToDecimal,
    /// From big-endian bytes, so many.
    BytesToDecimal(usize),
}

/// The decoder of one column's values.
#[derive(Clone)]
pub(super) struct Fixed {
    conversion: Conversion,
    data_type: DataType,
}

/// Calls `$function` with the [`Load`] of a conversion, which makes a loop of its own for each.
macro_rules! with_load {
    ($conversion:expr, $function:ident($($argument:expr),*)) => {
        match $conversion {
            Conversion::Same32 => $function(Whole(i32::from_le_bytes), $($argument),*),
            Conversion::Same64 => $function(Whole(i64::from_le_bytes), $($argument),*),
            Conversion::I32ToI64 => $function(Whole(|bytes| i64::from(i32::from_le_bytes(bytes))), $($argument),*),
            Conversion::U32ToI64 => $function(Whole(|bytes| i64::from(u32::from_le_bytes(bytes))), $($argument),*),
            Conversion::F32ToF64 => $function(Whole(|bytes| f64::from(f32::from_le_bytes(bytes))), $($argument),*),
            Conversion::Int96ToMicroseconds => $function(Whole(int96_microseconds), $($argument),*),
            Conversion::I32ToDecimal => $function(Whole(|bytes| i128::from(i32::from_le_bytes(bytes))), $($argument),*),
            Conversion::I64ToDecimal => $function(Whole(|bytes| i128::from(i64::from_le_bytes(bytes))), $($argument),*),
            Conversion::U64ToDecimal => $function(Whole(|bytes| i128::from(u64::from_le_bytes(bytes))), $($argument),*),
            Conversion::BytesToDecimal(width) => $function(BigEndian(width), $($argument),*),
        }
    };
}

impl Fixed {
    /// For a `column` that the `parquet` crate would read as `stored`, unless we leave it to that.
    pub fn of(column: &ColumnDescriptor, stored: &DataType) -> Option<Self> {
        use DataType::*;
        let canonical = types::canonical(stored);
        let is_decimal = matches!(canonical, Decimal128(38, _)) && !matches!(stored, Dictionary(..));
        let has_same_scale = canonical == types::decimal(column.type_scale() as i8);
        let (conversion, data_type) = match (column.physical_type(), stored) {
            (Type::INT32, Int8 | Int16 | Int32) => (Conversion::I32ToI64, canonical),
            (Type::INT32, UInt8 | UInt16 | UInt32) => (Conversion::U32ToI64, canonical),
            (Type::INT32, Date32) => (Conversion::Same32, canonical),
            (Type::INT64, UInt64) => (Conversion::U64ToDecimal, canonical),
            // Times keep their unit, since a value may have no equal in ours.
            (Type::INT64, Int64 | Timestamp(..) | Time64(_)) => (Conversion::Same64, stored.clone()),
            (Type::INT96, Timestamp(TimeUnit::Microsecond, _)) => (Conversion::Int96ToMicroseconds, stored.clone()),
            (Type::FLOAT, Float32) => (Conversion::F32ToF64, canonical),
            (Type::DOUBLE, Float64) => (Conversion::Same64, canonical),
            _ if !(is_decimal && has_same_scale) => return None,
            (Type::INT32, _) => (Conversion::I32ToDecimal, canonical),
            (Type::INT64, _) => (Conversion::I64ToDecimal, canonical),
            (Type::FIXED_LEN_BYTE_ARRAY, _) if (1..=16).contains(&column.type_length()) => {
                (Conversion::BytesToDecimal(column.type_length() as usize), canonical)
            }
            _ => return None,
        };
        Some(Self { conversion, data_type })
    }

    /// The bytes of a stored value.
    pub fn width(&self) -> usize {
        fn width(load: impl Load) -> usize {
            load.width()
        }
        with_load!(self.conversion, width())
    }

    /// The `wanted` ones among the values that start at byte `start` of a page, spread over rows with these `nulls`.
    pub fn read(
        &self,
        body: &mut Body,
        start: usize,
        wanted: &Selection,
        nulls: Option<NullBuffer>,
    ) -> Decoded<ArrayRef> {
        with_load!(self.conversion, read(&self.data_type, body, start, wanted, nulls))
    }

    /// The entry of a `dictionary` for each of the `keys`, which must all be within it.
    pub fn look_up(&self, dictionary: Padded<'_>, keys: &[u32], nulls: Option<NullBuffer>) -> Decoded<ArrayRef> {
        with_load!(self.conversion, look_up(&self.data_type, dictionary, keys, nulls))
    }

    /// The first `len` entries of a `dictionary`, widened and filled up to [`TABLE_LEN`].
    pub fn table(&self, dictionary: Padded<'_>, len: usize) -> Buffer {
        fn table<L: Load>(load: L, dictionary: Padded<'_>, len: usize) -> Buffer {
            let mut entries = Vec::with_capacity(TABLE_LEN);
            load.extend(dictionary, len, &mut entries);
            entries.resize(TABLE_LEN, L::Value::default());
            Buffer::from_vec(entries)
        }
        with_load!(self.conversion, table(dictionary, len))
    }

    /// As [`look_up`](Self::look_up), in a [`table`](Self::table).
    pub fn look_up_in_table(&self, table: &Buffer, keys: &[u32], nulls: Option<NullBuffer>) -> Decoded<ArrayRef> {
        fn look_up<T: ArrowNativeType>(table: &Buffer, keys: &[u32]) -> Vec<T> {
            let table = &table.typed_data::<T>()[..TABLE_LEN];
            gather(keys, move |key| table[key as usize % TABLE_LEN])
        }
        Ok(match table.len() / TABLE_LEN {
            4 => primitive_array(&self.data_type, look_up::<i32>(table, keys), nulls),
            8 => primitive_array(&self.data_type, look_up::<i64>(table, keys), nulls),
            _ => primitive_array(&self.data_type, look_up::<i128>(table, keys), nulls),
        }?)
    }
}

/// Nanoseconds within a day, and then its Julian day number. Spark lets its own arithmetic wrap, which this undoes.
#[inline(always)]
fn int96_microseconds([nanoseconds @ .., a, b, c, d]: [u8; 12]) -> i64 {
    const DAY_OF_EPOCH: i64 = 2_440_588;
    const DAY_MICROSECONDS: i64 = 86_400_000_000;
    let day = i64::from(i32::from_le_bytes([a, b, c, d])) - DAY_OF_EPOCH;
    day.wrapping_mul(DAY_MICROSECONDS).wrapping_add(i64::from_le_bytes(nanoseconds) / 1000)
}

fn read<L: Load>(
    load: L,
    data_type: &DataType,
    body: &mut Body,
    start: usize,
    wanted: &Selection,
    nulls: Option<NullBuffer>,
) -> Decoded<ArrayRef> {
    let mut values = Vec::with_capacity(wanted.len());
    let mut rest = wanted.clone();
    while !rest.is_empty() {
        let first = rest.span().start;
        let stored = body.at(start + first * load.width(), load.width())?;
        match rest.take_front(rest.count_before(first + stored.len() / load.width())) {
            Selection::Range(range) => dispatch!(Level::new(), _ => load.extend(stored, range.len(), &mut values)),
            Selection::Sparse(places) => {
                let value = load.by_place(stored);
                values.extend(places.iter().map(move |place| value(place - first as u32)));
            }
        }
    }
    Ok(primitive_array(data_type, spread(values, nulls.as_ref()), nulls)?)
}

fn look_up<L: Load>(
    load: L,
    data_type: &DataType,
    dictionary: Padded<'_>,
    keys: &[u32],
    nulls: Option<NullBuffer>,
) -> Decoded<ArrayRef> {
    let values = gather(keys, load.by_place(dictionary));
    Ok(primitive_array(data_type, values, nulls)?)
}

trait Load: Copy {
    type Value: ArrowNativeType;

    fn width(self) -> usize;

    /// Appends the first `len` of the `stored` values.
    fn extend(self, stored: Padded<'_>, len: usize, out: &mut Vec<Self::Value>);

    /// A function from a place among the `stored` values to the value.
    fn by_place(self, stored: Padded<'_>) -> impl Fn(u32) -> Self::Value + Copy;
}

/// Values of `N` bytes, and the function that decodes one.
#[derive(Clone, Copy)]
struct Whole<const N: usize, T, F: Fn([u8; N]) -> T>(F);

impl<const N: usize, T: ArrowNativeType, F: Fn([u8; N]) -> T + Copy> Load for Whole<N, T, F> {
    type Value = T;

    fn width(self) -> usize {
        N
    }

    #[inline(always)]
    fn extend(self, stored: Padded<'_>, len: usize, out: &mut Vec<T>) {
        out.extend(stored.bytes().as_chunks().0[..len].iter().map(move |&bytes| self.0(bytes)));
    }

    fn by_place(self, stored: Padded<'_>) -> impl Fn(u32) -> T + Copy {
        let stored = stored.with_padding().as_chunks().0;
        move |place| self.0(stored[place as usize])
    }
}

/// Signed big-endian numbers of so many bytes.
#[derive(Clone, Copy)]
struct BigEndian(usize);

impl BigEndian {
    /// Loads the value with whatever follows it, and shifts that out.
    #[inline(always)]
    fn load(self, stored: Padded<'_>, place: usize) -> i128 {
        let bytes = &stored.with_padding()[place * self.0..];
        match self.0 {
            ..=8 => bytes.first_chunk().map_or(0, |&word| i64::from_be_bytes(word) >> (64 - 8 * self.0)).into(),
            _ => bytes.first_chunk().map_or(0, |&word| i128::from_be_bytes(word) >> (128 - 8 * self.0)),
        }
    }
}

impl Load for BigEndian {
    type Value = i128;

    fn width(self) -> usize {
        self.0
    }

    #[inline(always)]
    fn extend(self, stored: Padded<'_>, len: usize, out: &mut Vec<i128>) {
        out.extend((0..len).map(move |place| self.load(stored, place)));
    }

    fn by_place(self, stored: Padded<'_>) -> impl Fn(u32) -> i128 + Copy {
        move |place| self.load(stored, place as usize)
    }
}
