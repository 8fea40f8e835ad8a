//! Whole rows as bytes, so that reordering one costs one cache miss however many fields it has.
//!
//! A row is a validity byte for each eight columns, then each column: a fixed-width value as it lies
//! in memory, or a 32-bit length and that many bytes. A lone raw line is its own payload.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, NullArray, StructArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Fields, i256};
use arrow::row::{RowConverter, SortField};
use cursorx_expr::types;

use super::layout::{Layout, copy_mapped};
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
        let widths = self.columns.iter().map(|(_, form)| match form {
            Form::Null | Form::Record(_) => 0,
            Form::Bool => 1,
            Form::Fixed(width) => *width,
            Form::Bytes | Form::Nested(_) => 4,
        });
        self.columns.len().div_ceil(8) + widths.sum::<usize>()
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
        let texts: Vec<_> = columns.iter().filter_map(|column| Texts::of(column)).collect();
        let mut layout = Layout::new(rows, self.fixed_bytes(), &texts)?;
        for eight in columns.chunks(8) {
            let mut missing = vec![[0u8]; rows];
            for (bit, nulls) in eight.iter().enumerate().filter_map(|(bit, column)| Some((bit, column.nulls()?))) {
                missing.iter_mut().zip(nulls).for_each(|([byte], valid)| *byte |= u8::from(!valid) << bit);
            }
            layout.put(missing.into_iter());
        }
        for ((_, form), column) in self.columns.iter().zip(&columns) {
            match (form, Texts::of(column)) {
                (_, Some(texts)) => layout.put_varying(|row, space| {
                    let text = texts.get(row).unwrap_or_default();
                    space[..4].copy_from_slice(&(text.len() as u32).to_le_bytes());
                    copy_mapped(text, &mut space[4..4 + text.len()], |word| word);
                    4 + text.len()
                }),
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
        let (bytes, rows) = (payloads.buffer(), payloads.len());
        let starts: Vec<usize> = (0..rows).map(|row| payloads.offset(row)).collect();
        let any_missing: Vec<u8> = (0..self.columns.len().div_ceil(8))
            .map(|at| starts.iter().fold(0, |any, start| any | bytes[start + at]))
            .collect();
        let mut places = Places { bytes, after_text: starts.clone(), fixed: any_missing.len() };
        let mut columns = Vec::new();
        for (index, (data_type, form)) in self.columns.iter().enumerate() {
            let (at, bit) = (index / 8, 1 << (index % 8));
            let valid = || BooleanBuffer::collect_bool(rows, |row| bytes[starts[row] + at] & bit == 0);
            let nulls = (any_missing[at] & bit != 0).then(|| NullBuffer::new(valid()));
            let column = match form {
                Form::Record(members) => {
                    let own = columns.split_off(columns.len() - members.len());
                    Arc::new(StructArray::try_new_with_length(members.clone(), own, nulls, rows)?) as ArrayRef
                }
                Form::Null => Arc::new(NullArray::new(rows)),
                Form::Bool => Arc::new(BooleanArray::new(places.next::<1>().map(|[bit]| bit != 0).collect(), nulls)),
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
    bytes: &'a [u8],
    after_text: Vec<usize>,
    fixed: usize,
}

impl Places<'_> {
    #[inline(always)]
    fn next<const N: usize>(&mut self) -> impl Iterator<Item = [u8; N]> {
        let bytes = &self.bytes[self.fixed.min(self.bytes.len())..];
        self.fixed += N;
        self.after_text.iter().map(move |&at| *bytes[at..].first_chunk().expect("the row holds this column"))
    }

    fn next_texts(&mut self) -> (Vec<i32>, Vec<u8>) {
        let mut end = 0;
        let ends = self.next::<4>().map(|len| {
            end += i32::from_le_bytes(len);
            end
        });
        let offsets: Vec<i32> = std::iter::once(0).chain(ends).collect();
        let mut values = vec![0; end as usize];
        let fixed = std::mem::take(&mut self.fixed);
        for (place, pair) in self.after_text.iter_mut().zip(offsets.windows(2)) {
            let (start, space) = (*place + fixed, &mut values[pair[0] as usize..pair[1] as usize]);
            *place = start + space.len();
            copy_mapped(&self.bytes[start..*place], space, |word| word);
        }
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
    primitive_array(data_type, places.next::<N>().map(T::from_bytes).collect(), nulls)
}
