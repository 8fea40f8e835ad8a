//! Whole rows as bytes, so that reordering one costs one cache miss however many fields it has.
//!
//! A row is a validity byte for each eight columns, then each column: a fixed-width value as it lies
//! in memory, or a 32-bit length and that many bytes. A lone raw line is its own payload.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, NullArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Fields, i256};
use arrow::row::{RowConverter, SortField};
use cursorx_expr::{bitmap_of, types};

use super::layout::{Layout, gather_texts};
use super::{Rows, Texts, native_values, primitive_array, text_array};
use crate::error::Result;

/// The name of the hidden column that holds each row's raw text.
pub const LINE: &str = "\0line";

/// Turns columns into rows of bytes and back. Dictionaries come back as plain text.
pub struct PayloadCodec {
    /// A record is its members and then itself, which holds only its nulls.
    columns: Vec<(DataType, Form)>,
    is_line: bool,
}

enum Form {
    Null,
    Record(Fields),
    Bool,
    Fixed(usize),
    Bytes,
    Nested(RowConverter),
}

impl Form {
    fn fixed_bytes(&self) -> usize {
        match self {
            Self::Null | Self::Record(_) => 0,
            Self::Bool => 1,
            Self::Fixed(width) => *width,
            Self::Bytes | Self::Nested(_) => size_of::<u32>(),
        }
    }
}

/// Calls `$function::<T, N>` for the native type `T` of `N = $width` bytes.
macro_rules! by_width {
    ($width:expr, $function:ident($($argument:expr),*)) => {
        match $width {
            1 => $function::<i8, 1>($($argument),*),
            2 => $function::<i16, 2>($($argument),*),
            4 => $function::<i32, 4>($($argument),*),
            8 => $function::<i64, 8>($($argument),*),
            16 => $function::<i128, 16>($($argument),*),
            _ => $function::<i256, 32>($($argument),*),
        }
    };
}

trait Native<const N: usize>: ArrowNativeType {
    fn to_bytes(self) -> [u8; N];
    fn from_bytes(bytes: [u8; N]) -> Self;
}

macro_rules! native {
    ($($type:ty: $width:literal),*) => {$(
        impl Native<$width> for $type {
            fn to_bytes(self) -> [u8; $width] {
                self.to_le_bytes()
            }

            fn from_bytes(bytes: [u8; $width]) -> Self {
                Self::from_le_bytes(bytes)
            }
        }
    )*};
}

native!(i8: 1, i16: 2, i32: 4, i64: 8, i128: 16, i256: 32);

impl PayloadCodec {
    /// A codec for columns with these fields.
    pub fn new(fields: &Fields) -> Result<Self> {
        fn add(data_type: DataType, columns: &mut Vec<(DataType, Form)>) -> Result<()> {
            let form = match (&data_type, data_type.primitive_width()) {
                (DataType::Null, _) => Form::Null,
                (DataType::Struct(members), _) => {
                    members.iter().try_for_each(|member| add(member.data_type().clone(), columns))?;
                    Form::Record(members.clone())
                }
                (DataType::Boolean, _) => Form::Bool,
                (DataType::Utf8 | DataType::Binary, _) => Form::Bytes,
                (DataType::Interval(_), _) | (_, None) => {
                    Form::Nested(RowConverter::new(vec![SortField::new(data_type.clone())])?)
                }
                (_, Some(width)) => Form::Fixed(width),
            };
            columns.push((data_type, form));
            Ok(())
        }
        let mut columns = Vec::new();
        fields.iter().try_for_each(|field| add(types::logical(field.data_type()), &mut columns))?;
        Ok(Self { columns, is_line: fields.len() == 1 && fields[0].name() == LINE })
    }

    /// The length of every row, unless it varies.
    pub fn width(&self) -> Option<usize> {
        let varies = self.columns.iter().any(|(_, form)| matches!(form, Form::Bytes | Form::Nested(_)));
        (!varies).then(|| self.fixed_bytes())
    }

    fn fixed_bytes(&self) -> usize {
        self.columns.len().div_ceil(8) + self.columns.iter().map(|(_, form)| form.fixed_bytes()).sum::<usize>()
    }

    /// The payloads of `rows` rows.
    pub fn encode(&self, columns: &[ArrayRef], rows: usize) -> Result<Rows> {
        if self.is_line {
            let lines = columns[0].as_binary::<i32>();
            return Ok(Rows::varying(lines.values().clone(), lines.offsets().clone()));
        }
        fn flatten<'a>(column: &'a ArrayRef, flat: &mut Vec<&'a ArrayRef>) {
            column.as_struct_opt().iter().flat_map(|record| record.columns()).for_each(|member| flatten(member, flat));
            flat.push(column);
        }
        let mut flat = Vec::new();
        columns.iter().for_each(|column| flatten(column, &mut flat));
        let flattened = self.columns.iter().zip(flat).map(|((_, form), column)| match form {
            Form::Nested(converter) => {
                Ok(Arc::new(converter.convert_columns(&[types::plain(column)?])?.try_into_binary()?) as _)
            }
            _ => Ok(column.clone()),
        });
        let columns = flattened.collect::<Result<Vec<ArrayRef>>>()?;
        let (mut texts, mut gap) = (Vec::new(), self.columns.len().div_ceil(8));
        for ((_, form), column) in self.columns.iter().zip(&columns) {
            gap += form.fixed_bytes();
            texts.extend(Texts::of(column).map(|own| (std::mem::take(&mut gap), own, ())));
        }
        let mut layout = Layout::new(rows, self.fixed_bytes(), texts.iter().map(|&(_, texts, ())| texts))?;
        layout.copy_texts(&texts, |word, ()| word);
        for eight in columns.chunks(8) {
            let mut missing = vec![[0u8]; rows];
            for (bit, nulls) in eight.iter().enumerate().filter_map(|(bit, column)| Some((bit, column.nulls()?))) {
                missing.iter_mut().zip(nulls).for_each(|([byte], valid)| *byte |= u8::from(!valid) << bit);
            }
            layout.put(missing.into_iter());
        }
        for ((_, form), column) in self.columns.iter().zip(&columns) {
            match (form, Texts::of(column)) {
                (_, Some(texts)) => {
                    layout.put((0..rows).map(|row| (texts.get(row).map_or(0, <[u8]>::len) as u32).to_le_bytes()));
                    layout.skip(&texts);
                }
                (Form::Bool, _) => layout.put(column.as_boolean().values().iter().map(|bit| [bit.into()])),
                (Form::Fixed(width), _) => by_width!(width, put_fixed(column, &mut layout)),
                _ => {}
            }
        }
        Ok(layout.finish())
    }

    /// The columns that `payloads` were made from.
    pub fn decode(&self, payloads: &Rows) -> Result<Vec<ArrayRef>> {
        if self.is_line {
            return Ok(vec![Arc::new(payloads.to_binary())]);
        }
        if self.columns.is_empty() {
            return Ok(Vec::new());
        }
        let (rows, mut places) = (payloads.len(), Places::new(payloads));
        let missing: Vec<_> = (0..self.columns.len().div_ceil(8)).map(|_| places.next(|[bits]| bits)).collect();
        let any_missing: Vec<_> = missing.iter().map(|own| own.iter().fold(0, |any, bits| any | bits)).collect();
        let mut columns = Vec::new();
        for (index, (data_type, form)) in self.columns.iter().enumerate() {
            let (at, bit) = (index / 8, 1 << (index % 8));
            let valid = || bitmap_of(&missing[at], |bits| bits & bit == 0);
            let nulls = (any_missing[at] & bit != 0).then(|| NullBuffer::new(valid()));
            let column = match form {
                Form::Record(members) => {
                    let own = columns.split_off(columns.len() - members.len());
                    Arc::new(StructArray::try_new_with_length(members.clone(), own, nulls, rows)?) as ArrayRef
                }
                Form::Null => Arc::new(NullArray::new(rows)),
                Form::Bool => Arc::new(BooleanArray::new(places.next(|[bit]| bit != 0).into(), nulls)),
                Form::Fixed(width) => by_width!(width, take_fixed(data_type, &mut places, nulls))?,
                Form::Bytes => {
                    let (offsets, values) = places.next_texts();
                    match data_type {
                        DataType::Utf8 => Arc::new(text_array(offsets, values, nulls)?) as ArrayRef,
                        _ => Arc::new(BinaryArray::try_new(OffsetBuffer::new(offsets.into()), values.into(), nulls)?),
                    }
                }
                Form::Nested(converter) => {
                    let ((offsets, values), parser) = (places.next_texts(), converter.parser());
                    let rows = offsets.windows(2).map(|pair| parser.parse(&values[pair[0] as usize..pair[1] as usize]));
                    converter.convert_rows(rows)?.remove(0)
                }
            };
            columns.push(column);
        }
        Ok(columns)
    }
}

/// Where the next column lies in each row: `fixed` bytes after the end of the last text column.
struct Places<'a> {
    rows: &'a Rows,
    /// Empty where rows have a fixed width.
    after_text: Vec<usize>,
    fixed: usize,
}

impl<'a> Places<'a> {
    fn new(rows: &'a Rows) -> Self {
        let starts = rows.offsets().map_or(&[][..], |offsets| &offsets[..rows.len()]);
        Self { rows, after_text: starts.iter().map(|&start| start as usize).collect(), fixed: 0 }
    }

    /// What `read` makes of the next `N` bytes of each row.
    #[inline(always)]
    fn next<const N: usize, T>(&mut self, mut read: impl FnMut([u8; N]) -> T) -> Vec<T> {
        let (bytes, at) = (self.rows.buffer(), self.fixed);
        self.fixed += N;
        let mut read = |rest: &[u8]| read(*rest.first_chunk().expect("the row holds this column"));
        match self.rows.width() {
            Some(width) => bytes[..width * self.rows.len()].chunks_exact(width).map(|row| read(&row[at..])).collect(),
            None => self.after_text.iter().map(|&start| read(&bytes[start + at..])).collect(),
        }
    }

    fn next_texts(&mut self) -> (Vec<i32>, Vec<u8>) {
        let mut end = 0;
        let mut offsets = self.next(|len| {
            let start = end;
            end += i32::from_le_bytes(len);
            start
        });
        offsets.push(end);
        let (bytes, fixed) = (self.rows.buffer(), std::mem::take(&mut self.fixed));
        let source = |row: usize, len: usize| {
            let start = self.after_text[row] + fixed;
            self.after_text[row] = start + len;
            &bytes[start..]
        };
        let values = gather_texts(&offsets, source, |word| word);
        (offsets, values)
    }
}

fn put_fixed<T: Native<N>, const N: usize>(column: &dyn Array, layout: &mut Layout) {
    layout.put(native_values::<T>(column).iter().map(|value| value.to_bytes()));
}

fn take_fixed<T: Native<N>, const N: usize>(
    data_type: &DataType,
    places: &mut Places<'_>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    primitive_array(data_type, places.next(T::from_bytes), nulls)
}
