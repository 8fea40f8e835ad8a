//! Keys that order rows, and the checks on an order.

use std::fmt;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Schema};
use cursorx_expr::{Bound, DOUBTFUL_KEY, Expr, ExprKind, HINT_KEY, IntoExpr, Needs, UnaryOp, Value, types};

use super::{Ticket, Turnstile};
use crate::encoding::{KeyCodec, KeyPart, KeyType, Rows};
use crate::{Error, ErrorKind, Result};

/// One key of an order. Text is ordered by code point; NaN is above all numbers, and -0.0 equals 0.0.
#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    /// The value to order by.
    pub expr: Expr,
    /// Whether larger values come first.
    pub descending: bool,
    /// Whether nulls come last. Otherwise they come first, in either direction.
    pub nulls_last: bool,
}

impl SortKey {
    /// A rising key with nulls first.
    pub fn rising(expr: Expr) -> Self {
        Self { expr, descending: false, nulls_last: false }
    }

    /// The same key with nulls last.
    pub fn nulls_last(self) -> Self {
        Self { nulls_last: true, ..self }
    }

    /// `keys` with positions such as `#2` turned into names.
    pub fn resolve_all(keys: &[Self], fields: &Schema) -> Result<Vec<Self>> {
        keys.iter().map(|key| Ok(Self { expr: key.expr.resolve(fields)?, ..*key })).collect()
    }

    /// The fields that `keys` read.
    pub fn needs(keys: &[Self], fields: &Schema) -> Needs {
        crate::verbs::needs_of(keys.iter().map(|key| &key.expr), fields)
    }
}

impl fmt::Display for SortKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.expr.default_name();
        write!(
            f,
            "{}{name}{}",
            if self.descending { "-" } else { "" },
            if self.nulls_last { " (nulls last)" } else { "" }
        )
    }
}

/// A [`SortKey`], or an expression, where a leading minus means descending for any type.
pub trait IntoSortKey {
    /// The key.
    fn into_sort_key(self) -> Result<SortKey>;
}

impl IntoSortKey for SortKey {
    fn into_sort_key(self) -> Result<SortKey> {
        Ok(self)
    }
}

impl<E: IntoExpr> IntoSortKey for E {
    fn into_sort_key(self) -> Result<SortKey> {
        let expr = self.into_expr()?;
        Ok(match &expr.kind {
            ExprKind::Unary(UnaryOp::Neg, inner) => SortKey { descending: true, ..SortKey::rising((**inner).clone()) },
            _ => SortKey::rising(expr),
        })
    }
}

/// Collects the keys that a caller gave.
pub fn sort_keys(keys: impl IntoIterator<Item = impl IntoSortKey>) -> Result<Vec<SortKey>> {
    keys.into_iter().map(IntoSortKey::into_sort_key).collect()
}

/// Refuses to order by a [doubtful](DOUBTFUL_KEY) field, in which `$9` would come after `$10`.
pub fn check_orderable(operation: &str, key: &Expr, fields: &Schema) -> Result<()> {
    let ExprKind::Name(name) = &key.kind else { return Ok(()) };
    match fields.fields().find(name).map(|(_, field)| field.metadata()) {
        Some(notes) if notes.contains_key(DOUBTFUL_KEY) => {
            let error = cursorx_expr::Error::wrong_types(operation, [&DataType::Utf8]).at(key);
            Err(notes.get(HINT_KEY).into_iter().fold(error, |error, hint| error.with_hint(hint)).into())
        }
        _ => Ok(()),
    }
}

/// Keys as a script would list them.
pub fn show_keys(keys: &[SortKey]) -> String {
    keys.iter().map(SortKey::to_string).collect::<Vec<_>>().join(", ")
}

/// Keys bound to the columns of a stream.
pub struct BoundKeys {
    exprs: Vec<Bound>,
    codec: KeyCodec,
    names: String,
}

impl BoundKeys {
    /// Binds resolved `keys` under their own types.
    pub fn new(keys: &[SortKey], columns: &Schema) -> Result<Self> {
        Self::with_types(keys, columns, &comparable_keys(&[(keys, columns)])?)
    }

    /// Binds resolved `keys` so that they are encoded as `key_types`, which come from [`comparable_keys`].
    pub fn with_types(keys: &[SortKey], columns: &Schema, key_types: &[KeyType]) -> Result<Self> {
        let part = |(key, key_type): (&SortKey, &KeyType)| KeyPart {
            key_type: key_type.clone(),
            descending: key.descending,
            nulls_last: key.nulls_last,
        };
        Ok(Self {
            exprs: keys.iter().map(|key| key.expr.bind(columns)).collect::<Result<_, _>>()?,
            codec: KeyCodec::new(keys.iter().zip(key_types).map(part))?,
            names: show_keys(keys),
        })
    }

    /// The codec of these keys.
    pub fn codec(&self) -> &KeyCodec {
        &self.codec
    }

    /// The keys' names, for messages.
    pub fn names(&self) -> &str {
        &self.names
    }

    /// The value of each key in each row.
    pub fn columns(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        Ok(self.exprs.iter().map(|expr| expr.evaluate(batch)).collect::<Result<_, _>>()?)
    }

    /// Each row's encoded key.
    pub fn encode(&self, batch: &RecordBatch) -> Result<Rows> {
        self.codec.encode(&self.columns(batch)?, batch.num_rows())
    }

    /// The key of one row, for messages.
    pub fn show(&self, batch: &RecordBatch, row: usize) -> Result<String> {
        let show = |column: &ArrayRef| match Value::from_array(column, 0) {
            Value::Text(text) => format!("{:?}", text.chars().take(80).collect::<String>()),
            other => other.to_string(),
        };
        Ok(self.columns(&batch.slice(row, 1))?.iter().map(show).collect::<Vec<_>>().join(", "))
    }
}

/// The types under which the resolved keys of several inputs, each with its fields, compare exactly.
pub fn comparable_keys(inputs: &[(&[SortKey], &Schema)]) -> Result<Vec<KeyType>> {
    let Some((first, _)) = inputs.first() else { return Ok(Vec::new()) };
    if inputs.iter().any(|(keys, _)| keys.len() != first.len()) {
        return Err(Error::usage("every input needs the same number of keys"));
    }
    let key_type = |at: usize| {
        let found = inputs.iter().map(|(keys, fields)| Ok(types::logical(keys[at].expr.bind(fields)?.data_type())));
        let mut found = found.collect::<Result<Vec<_>>>()?;
        found.retain(|data_type| *data_type != DataType::Null);
        found.dedup();
        if found.len() > 1 && found.iter().all(types::is_number) {
            let scales =
                found.iter().map(|data_type| if let DataType::Decimal128(_, scale) = data_type { *scale } else { 0 });
            return Ok(KeyType::Number { scale: scales.max().unwrap_or(0) });
        }
        let widen = |common: DataType, next: &DataType| {
            types::common(&common, next)
                .ok_or_else(|| Error::wrong_types(&format!("matching on {}", first[at]), [&common, next]))
        };
        found.iter().try_fold(DataType::Null, widen).map(KeyType::Of)
    };
    (0..first.len()).map(key_type).collect()
}

/// Verifies that the rows of a stream are in the order of some keys.
pub struct OrderCheck {
    input: String,
    unique: bool,
    carry: Turnstile<Seen>,
}

#[derive(Default)]
struct Seen {
    rows: u64,
    last: Option<(Vec<u8>, RecordBatch)>,
}

impl OrderCheck {
    /// A check on the stream called `input`.
    pub fn new(input: &str) -> Self {
        Self { input: input.into(), unique: false, carry: Turnstile::default() }
    }

    /// A check that also refuses two rows with one key, unless it holds a null.
    pub fn unique(input: &str) -> Self {
        Self { unique: true, ..Self::new(input) }
    }

    /// Checks one morsel, given its rows' keys as encoded by `bound`.
    pub fn check(&self, bound: &BoundKeys, batch: &RecordBatch, keys: &Rows, ticket: &Ticket<'_>) -> Result<()> {
        let keys = keys.list();
        let falls_at = keys.windows(2).position(|pair| pair[1] < pair[0]).map(|before| before + 1);
        let last = keys.last().map(|key| (key.bytes().to_vec(), batch.slice(keys.len() - 1, 1)));
        let nulls = if self.unique { crate::verbs::any_null(&bound.columns(batch)?) } else { None };
        let must_differ = |row: usize| self.unique && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let repeats_at =
            self.unique.then(|| (1..keys.len()).find(|&row| keys[row] == keys[row - 1] && must_differ(row))).flatten();
        self.carry.pass(ticket, |seen| {
            let repeats_last =
                seen.last.as_ref().zip(keys.first()).is_some_and(|((last, _), first)| last == first.bytes());
            if let Some(row) = if repeats_last && must_differ(0) { Some(0) } else { repeats_at } {
                let (input, key, value) = (self.input.clone(), bound.names.clone(), bound.show(batch, row)?);
                return Err(ErrorKind::DuplicateKey { input, key, value }.into());
            }
            let fall = match (&seen.last, falls_at) {
                (Some((key, row)), _) if keys.first().is_some_and(|first| first.bytes() < &key[..]) => {
                    Some((0, bound.show(row, 0)?))
                }
                (_, Some(row)) => Some((row, bound.show(batch, row - 1)?)),
                _ => None,
            };
            if let Some((row, previous)) = fall {
                let (input, key, found) = (self.input.clone(), bound.names.clone(), bound.show(batch, row)?);
                return Err(
                    ErrorKind::NotSorted { input, key, row: seen.rows + row as u64 + 1, previous, found }.into()
                );
            }
            seen.rows += keys.len() as u64;
            seen.last = last.or(seen.last.take());
            Ok(())
        })
    }
}

/// Finds where runs of equal keys start, across the morsels of a stream.
pub struct RunStarts {
    keys: BoundKeys,
    last: Turnstile<Option<Vec<u8>>>,
}

impl RunStarts {
    /// For runs of equal resolved `exprs`. With none, the whole stream is one run.
    pub fn new(exprs: impl IntoIterator<Item = Expr>, columns: &Schema) -> Result<Self> {
        let keys: Vec<_> = exprs.into_iter().map(SortKey::rising).collect();
        Ok(Self { keys: BoundKeys::new(&keys, columns)?, last: Turnstile::default() })
    }

    /// Which rows of one morsel start a run.
    pub fn find(&self, batch: &RecordBatch, ticket: &Ticket<'_>) -> Result<BooleanBuffer> {
        if self.keys.exprs.is_empty() {
            let is_first =
                self.last.pass(ticket, |last| Ok(batch.num_rows() > 0 && last.replace(Vec::new()).is_none()))?;
            return Ok(BooleanBuffer::collect_bool(batch.num_rows(), |row| is_first & (row == 0)));
        }
        let keys = self.keys.encode(batch)?;
        let keys = keys.list();
        let continues = self.last.pass(ticket, |last| {
            let (Some(first), Some(end)) = (keys.first(), keys.last()) else { return Ok(false) };
            Ok(last.replace(end.bytes().to_vec()).is_some_and(|before| before == first.bytes()))
        })?;
        Ok(BooleanBuffer::collect_bool(
            keys.len(),
            |row| if row == 0 { !continues } else { keys[row] != keys[row - 1] },
        ))
    }
}
