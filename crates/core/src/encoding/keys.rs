//! The one key encoding: bytes that compare as their values do, for sorting, hashing and merging.
//!
//! No key is a prefix of another, so keys can be padded with zeros or followed by more bytes.
//!
//! | Type | Bytes |
//! |---|---|
//! | fixed width | a marker, then the value big-endian with its sign flipped; zeros for a null |
//! | text | each byte plus 2, which UTF-8 leaves room for, then 1; a null is its marker alone |
//! | anything else | its `arrow-row` form, a nibble to a character, as text |
//!
//! The marker is 1 for a value, and 0 or 255 for a null that goes first or last. Descending parts
//! are inverted, markers aside.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, NullArray, StringArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use arrow::row::{RowConverter, SortField};
use cursorx_expr::types;

use super::layout::{Layout, copy_padded, gather_texts};
use super::numbers::{MIXED_WIDTH, float_of_rank, float_rank, mixed_exact, mixed_float};
use super::{PADDING, Row, Rows, Texts, native_values, primitive_array, text_array};
use crate::error::{Error, Result};

const VALUE: u8 = 1;
const TEXT_END: u8 = 1;
const TEXT_SHIFT: u64 = 0x0202_0202_0202_0202;

/// What one part of a key holds.
#[derive(Clone, Debug, PartialEq)]
pub enum KeyType {
    /// Values of this type, or of one that widens to it.
    Of(DataType),
    /// Integers, floats and decimals of at most this scale, compared exactly. They cannot be decoded.
    Number {
        /// The widest scale.
        scale: i8,
    },
}

/// One column of a key.
#[derive(Clone, Debug)]
pub struct KeyPart {
    /// What it holds.
    pub key_type: KeyType,
    /// Whether larger values come first.
    pub descending: bool,
    /// Whether nulls come after all values.
    pub nulls_last: bool,
}

impl KeyPart {
    /// A rising part with nulls first.
    pub fn rising(data_type: &DataType) -> Self {
        Self { key_type: KeyType::Of(types::logical(data_type)), descending: false, nulls_last: false }
    }
}

/// Turns columns into keys and back.
pub struct KeyCodec {
    parts: Vec<Part>,
}

struct Part {
    form: Form,
    data_type: DataType,
    /// XORed onto every byte of a value.
    flip: u8,
    null: u8,
}

enum Form {
    Null,
    Bool,
    Int32,
    Int64,
    Int128,
    Float,
    Mixed(i8),
    Text,
    Nested(RowConverter),
}

impl KeyCodec {
    /// A codec for keys with these parts.
    pub fn new(parts: impl IntoIterator<Item = KeyPart>) -> Result<Self> {
        Ok(Self { parts: parts.into_iter().map(Part::new).collect::<Result<_>>()? })
    }

    /// The length of every key, unless it varies.
    pub fn width(&self) -> Option<usize> {
        self.parts.iter().map(Part::width).sum()
    }

    /// Whether the key is one value of `data_type`.
    pub fn is_single(&self, data_type: &DataType) -> bool {
        matches!(&self.parts[..], [part] if part.data_type == *data_type)
    }

    /// Whether decoding the part at `index` gives exactly what was encoded, and quickly.
    pub fn is_lossless(&self, index: usize) -> bool {
        !matches!(self.parts[index].form, Form::Float | Form::Mixed(_) | Form::Nested(_))
    }

    /// The keys of `rows` rows, given one column for each part.
    pub fn encode(&self, columns: &[ArrayRef], rows: usize) -> Result<Rows> {
        let columns = self.parts.iter().zip(columns).map(|(part, column)| part.prepare(column));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        if let ([part], [column]) = (&self.parts[..], &columns[..])
            && let Some(texts) = column.as_string_opt::<i32>().filter(|texts| texts.null_count() == 0)
            && texts.values().len() + rows <= i32::MAX as usize
        {
            return Ok(part.encode_alone(texts));
        }
        let (mut texts, mut gap) = (Vec::new(), 0);
        for (part, column) in self.parts.iter().zip(&columns) {
            texts.extend(Texts::of(column).map(|own| (std::mem::take(&mut gap), own, part.word_flip())));
            gap += part.width().unwrap_or(1);
        }
        let fixed = self.parts.iter().map(|part| part.width().unwrap_or(1)).sum();
        let mut layout = Layout::new(rows, fixed, texts.iter().map(|&(_, texts, _)| texts))?;
        layout.copy_texts(&texts, |word, flip| word.wrapping_add(TEXT_SHIFT) ^ flip);
        self.parts.iter().zip(&columns).for_each(|(part, column)| part.encode(column, &mut layout));
        Ok(layout.finish())
    }

    /// The eight bytes after each key's marker, as a number. There must be one part, and those of nulls mean nothing.
    pub fn words(&self, column: &ArrayRef) -> Result<Vec<u64>> {
        let (part, mut words) = (&self.parts[0], Vec::new());
        let word = |rank: i64| (rank ^ i64::MIN) as u64;
        match part.form {
            Form::Int64 if part.flip == 0 => {
                words.extend(native_values(&part.prepare(column)?).iter().copied().map(word))
            }
            Form::Float if part.flip == 0 => {
                words.extend(native_values(&part.prepare(column)?).iter().map(|&value| word(float_rank(value))));
            }
            _ => {
                self.encode(std::slice::from_ref(column), column.len())?
                    .map_into(0..column.len(), &mut words, |key| key.word(1))
            }
        }
        Ok(words)
    }

    /// The length of the first `parts` parts of `key`.
    #[inline]
    pub fn prefix_len(&self, key: Row<'_>, parts: usize) -> usize {
        self.parts[..parts].iter().fold(0, |at, part| at + part.len(key.after(at)))
    }

    /// The columns of the parts that are `wanted`, which may stop short of the last part.
    pub fn decode(&self, keys: &[Row<'_>], wanted: &[bool]) -> Result<Vec<ArrayRef>> {
        let mut rest = Cow::Borrowed(keys);
        let mut columns = Vec::new();
        let reached = wanted.iter().rposition(|&wanted| wanted).map_or(0, |last| last + 1);
        for (index, part) in self.parts[..reached].iter().enumerate() {
            let ends_key = index + 1 == self.parts.len();
            if wanted[index] {
                columns.push(part.decode(&rest, ends_key)?);
            }
            if index + 1 < reached {
                let rest = rest.to_mut();
                match (
                    part.width(),
                    columns.last().filter(|_| wanted[index]).and_then(|last| last.as_string_opt::<i32>()),
                ) {
                    (Some(width), _) => rest.iter_mut().for_each(|key| *key = key.after(width)),
                    (_, Some(texts)) => {
                        rest.iter_mut().zip(texts.offsets().lengths()).for_each(|(key, len)| *key = key.after(len + 1));
                    }
                    _ => rest.iter_mut().for_each(|key| *key = key.after(part.len(*key))),
                }
            }
        }
        Ok(columns)
    }
}

impl Part {
    fn new(part: KeyPart) -> Result<Self> {
        let (form, data_type) = match part.key_type {
            KeyType::Number { scale } => (Form::Mixed(scale), DataType::Null),
            KeyType::Of(data_type) => (Form::of(&data_type)?, data_type),
        };
        let byte = |set: bool| if set { 0xFF } else { 0 };
        Ok(Self { form, data_type, flip: byte(part.descending), null: byte(part.nulls_last) })
    }

    fn width(&self) -> Option<usize> {
        match self.form {
            Form::Null => Some(1),
            Form::Bool => Some(2),
            Form::Int32 => Some(5),
            Form::Int64 | Form::Float => Some(9),
            Form::Int128 => Some(17),
            Form::Mixed(_) => Some(1 + MIXED_WIDTH),
            Form::Text | Form::Nested(_) => None,
        }
    }

    fn word_flip(&self) -> u64 {
        u64::from_le_bytes([self.flip; 8])
    }

    /// The length of this part at the start of `key`.
    #[inline]
    fn len(&self, key: Row<'_>) -> usize {
        self.width().unwrap_or_else(|| if self.is_null(key) { 1 } else { find(TEXT_END ^ self.flip, key) + 1 })
    }

    #[inline(always)]
    fn is_null(&self, key: Row<'_>) -> bool {
        key.padded()[0] == self.null
    }

    fn prepare(&self, column: &ArrayRef) -> Result<ArrayRef> {
        let cast = || types::cast_exact(&types::plain(column)?, &self.data_type);
        Ok(match &self.form {
            Form::Mixed(_) => column.clone(),
            Form::Text if types::is_text(column.data_type()) => column.clone(),
            Form::Nested(converter) => {
                let (rows, nulls) = (converter.convert_columns(&[cast()?])?, column.logical_nulls());
                let nibbles =
                    |row: usize| rows.row(row).as_ref().iter().flat_map(|byte| [byte >> 4, byte & 15]).collect();
                let is_valid = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
                let values = (0..column.len()).map(|row| is_valid(row).then(|| -> Vec<u8> { nibbles(row) }));
                Arc::new(values.collect::<BinaryArray>())
            }
            _ if *column.data_type() == self.data_type => column.clone(),
            _ => cast()?,
        })
    }

    fn encode(&self, column: &dyn Array, layout: &mut Layout) {
        let rows = column.len();
        match (&self.form, Texts::of(column)) {
            (_, Some(texts)) => {
                layout.skip(&texts);
                let end = TEXT_END ^ self.flip;
                match column.nulls() {
                    None => layout.put(std::iter::repeat([end])),
                    Some(nulls) => layout.put(nulls.iter().map(|is_valid| [if is_valid { end } else { self.null }])),
                }
            }
            (Form::Bool, _) => self.put(column, layout, column.as_boolean().values().iter().map(|bit| [bit.into()])),
            (Form::Int32, _) => {
                self.put(column, layout, native_values::<i32>(column).iter().map(|v| (v ^ i32::MIN).to_be_bytes()));
            }
            (Form::Int64, _) => {
                self.put(column, layout, native_values::<i64>(column).iter().map(|v| (v ^ i64::MIN).to_be_bytes()));
            }
            (Form::Int128, _) => {
                let values = column.as_primitive::<Decimal128Type>().values();
                self.put(column, layout, values.iter().map(|v| (v ^ i128::MIN).to_be_bytes()));
            }
            (Form::Float, _) => {
                let values = column.as_primitive::<Float64Type>().values();
                self.put(column, layout, values.iter().map(|&v| (float_rank(v) ^ i64::MIN).to_be_bytes()));
            }
            (&Form::Mixed(widest), _) => {
                let key = |row| match column.data_type() {
                    DataType::Float64 => mixed_float(column.as_primitive::<Float64Type>().value(row)),
                    DataType::Int64 => mixed_exact(column.as_primitive::<Int64Type>().value(row).into(), 0, widest),
                    DataType::Decimal128(_, scale) => {
                        mixed_exact(column.as_primitive::<Decimal128Type>().value(row), *scale, widest)
                    }
                    _ => [0; MIXED_WIDTH],
                };
                self.put(column, layout, (0..rows).map(key));
            }
            _ => layout.put((0..rows).map(|_| [self.null])),
        }
    }

    /// Keys that are one text, which is never null. Their places follow from those of the `texts`, so one pass will do.
    fn encode_alone(&self, texts: &StringArray) -> Rows {
        let (flip, from, places) = (self.word_flip(), texts.value_data(), texts.value_offsets());
        let offsets: Vec<i32> = places.iter().enumerate().map(|(row, place)| place - places[0] + row as i32).collect();
        let mut bytes = vec![0; offsets[texts.len()] as usize + PADDING];
        for (&[start, end], &at) in places.array_windows().zip(&offsets) {
            let (len, to) = ((end - start) as usize, &mut bytes[at as usize..]);
            copy_padded(&from[start as usize..], len, to, move |word| word.wrapping_add(TEXT_SHIFT) ^ flip);
            to[len] = TEXT_END ^ self.flip;
        }
        Rows::varying(bytes.into(), OffsetBuffer::new(offsets.into()))
    }

    /// Writes values of `N` bytes after their markers.
    #[inline(always)]
    fn put<const N: usize>(&self, column: &dyn Array, layout: &mut Layout, values: impl Iterator<Item = [u8; N]>) {
        let flipped = |value: [u8; N]| ([VALUE], value.map(|byte| byte ^ self.flip));
        match column.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
            None if self.flip == 0 => layout.put_pairs(values.map(|value| ([VALUE], value))),
            None => layout.put_pairs(values.map(flipped)),
            Some(nulls) => {
                let or_null = |(value, is_valid)| if is_valid { flipped(value) } else { ([self.null], [0; N]) };
                layout.put_pairs(values.zip(&nulls).map(or_null));
            }
        }
    }

    fn decode(&self, keys: &[Row<'_>], ends_key: bool) -> Result<ArrayRef> {
        let has_nulls = keys.iter().fold(false, |any, &key| any | self.is_null(key));
        let nulls =
            has_nulls.then(|| NullBuffer::new(BooleanBuffer::collect_bool(keys.len(), |row| !self.is_null(keys[row]))));
        let data_type = &self.data_type;
        match &self.form {
            Form::Null | Form::Mixed(_) => Ok(Arc::new(NullArray::new(keys.len()))),
            Form::Bool => Ok(Arc::new(BooleanArray::new(self.values(keys, |[bit]| bit != 0).into(), nulls))),
            Form::Int32 => primitive_array(data_type, self.values(keys, |v| i32::from_be_bytes(v) ^ i32::MIN), nulls),
            Form::Int64 => primitive_array(data_type, self.values(keys, |v| i64::from_be_bytes(v) ^ i64::MIN), nulls),
            Form::Int128 => {
                primitive_array(data_type, self.values(keys, |v| i128::from_be_bytes(v) ^ i128::MIN), nulls)
            }
            Form::Float => primitive_array(
                data_type,
                self.values(keys, |v| float_of_rank(i64::from_be_bytes(v) ^ i64::MIN)),
                nulls,
            ),
            Form::Text => {
                let (offsets, bytes) = self.texts(keys, ends_key);
                Ok(Arc::new(text_array(offsets, bytes, nulls)?))
            }
            Form::Nested(converter) => {
                let (offsets, nibbles) = self.texts(keys, ends_key);
                let bytes: Vec<u8> = nibbles.chunks_exact(2).map(|pair| pair[0] << 4 | pair[1]).collect();
                let (parser, null) =
                    (converter.parser(), converter.convert_columns(&[arrow::array::new_null_array(data_type, 1)])?);
                let row = |pair: &[i32]| &bytes[pair[0] as usize / 2..pair[1] as usize / 2];
                let rows =
                    offsets.windows(2).map(row).map(|row| if row.is_empty() { null.row(0) } else { parser.parse(row) });
                Ok(converter.convert_rows(rows)?.remove(0))
            }
        }
    }

    #[inline(always)]
    fn values<const N: usize, T>(&self, keys: &[Row<'_>], read: impl Fn([u8; N]) -> T) -> Vec<T> {
        let bytes = |key: &Row<'_>| *key.padded()[1..].first_chunk::<N>().expect("the key holds this part");
        match self.flip {
            0 => keys.iter().map(|key| read(bytes(key))).collect(),
            _ => keys.iter().map(|key| read(bytes(key).map(|byte| !byte))).collect(),
        }
    }

    fn texts(&self, keys: &[Row<'_>], ends_key: bool) -> (Vec<i32>, Vec<u8>) {
        let mut end = 0;
        let ends = keys.iter().map(|key| {
            end += if ends_key { key.len() } else { self.len(*key) } - 1;
            end as i32
        });
        let offsets: Vec<i32> = std::iter::once(0).chain(ends).collect();
        let flip = self.word_flip();
        let bytes =
            gather_texts(&offsets, |row, _| keys[row].padded(), move |word| (word ^ flip).wrapping_sub(TEXT_SHIFT));
        (offsets, bytes)
    }
}

/// Where `byte` first is in `key`, which has it. Most texts end within two words, which is sooner than a call would return.
#[inline(always)]
fn find(byte: u8, key: Row<'_>) -> usize {
    const ONES: u128 = u128::MAX / 0xFF;
    let zeros = key.padded().first_chunk().map_or(0, |&start| {
        let others = u128::from_le_bytes(start) ^ (ONES * u128::from(byte));
        others.wrapping_sub(ONES) & !others & ONES << 7
    });
    if zeros == 0 { memchr::memchr(byte, key.bytes()).unwrap_or(0) } else { zeros.trailing_zeros() as usize / 8 }
}

impl Form {
    fn of(data_type: &DataType) -> Result<Self> {
        Ok(match data_type {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Bool,
            DataType::Date32 | DataType::Int32 => Self::Int32,
            DataType::Int64 | DataType::Timestamp(..) | DataType::Time64(_) => Self::Int64,
            DataType::Decimal128(..) => Self::Int128,
            DataType::Float64 => Self::Float,
            DataType::Utf8 => Self::Text,
            other => {
                let unfit = |_| Error::usage(format!("a value of type {} cannot be a key", types::name(other)));
                Self::Nested(RowConverter::new(vec![SortField::new(other.clone())]).map_err(unfit)?)
            }
        })
    }
}
