//! What a cell can hold, and how one kind passes for another.

use std::rc::Rc;

use cursorx::arrow::array::{Array, AsArray, RecordBatch, StructArray};
use cursorx::arrow::compute::concat_batches;
use cursorx::expr::types;
use cursorx::{Context, Cursor, Database, EntityTable, Table, Value};

use crate::calls::FileName;
use crate::error::{Fault, Result};
use crate::list::List;
use crate::memory::VALUES;
use crate::shared::{SharedChannel, SharedCursor};
use crate::table::SharedTable;

#[derive(Clone)]
pub(crate) enum Object {
    Value(Value),
    /// Unlike those of a [`Value::List`], the members may be of any kinds.
    List(Rc<List>),
    Table(SharedTable),
    Cursor(SharedCursor),
    Channel(SharedChannel),
    File(Rc<FileName>),
    Entity(Rc<EntityTable>),
    Database(Database),
}

impl Object {
    pub const NULL: Self = Self::Value(Value::Null);

    /// A list that is no longer than the script's own text. Others come from a [`ListBuilder`](crate::list::ListBuilder).
    pub fn list(members: impl IntoIterator<Item = Self>) -> Self {
        Self::List(List::unreserved(members).into())
    }

    pub fn count(count: impl TryInto<i64>) -> Self {
        Value::Int(count.try_into().unwrap_or(i64::MAX)).into()
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Value(Value::Null))
    }

    pub fn is_true(&self) -> bool {
        !matches!(self, Self::Value(value) if !value.is_true())
    }

    pub fn is_list(&self) -> bool {
        matches!(self, Self::List(_) | Self::Value(Value::List(_)))
    }

    /// Whether it is a table, a record or a list of records.
    pub fn has_records(&self) -> bool {
        let is_record = |member: &Self| matches!(member, Self::Value(Value::Record(_)));
        match self {
            Self::Table(_) | Self::Value(Value::Record(_)) => true,
            Self::Value(Value::List(members)) => members.as_struct_opt().is_some(),
            Self::List(members) => {
                members.iter().any(is_record) && members.iter().all(|member| is_record(member) || member.is_null())
            }
            _ => false,
        }
    }

    /// What messages call it.
    pub fn describe(&self) -> String {
        match self {
            Self::Value(Value::Null) => "null",
            Self::List(_) | Self::Value(Value::List(_)) => "a list",
            Self::Value(value) => return format!("a value of type {}", types::name(&value.data_type())),
            Self::Table(_) => "a table",
            Self::Cursor(_) => "a cursor",
            Self::Channel(_) => "a channel",
            Self::File(_) => "a file",
            Self::Entity(_) => "an entity table",
            Self::Database(_) => "a database",
        }
        .into()
    }

    /// The error for a place that needs something else.
    pub fn is_not(&self, wanted: &str) -> Fault {
        let advice = match self {
            Self::Cursor(_) => "; fetch() reads a cursor into a table",
            Self::Channel(_) => "; result() gives what a channel has kept",
            Self::Entity(_) => "; cursor() reads an entity table",
            Self::File(_) => "; cursor@t() or import@t() reads a file",
            _ => "",
        };
        Fault::usage(format!("expected {wanted}, found {}{advice}", self.describe()))
    }

    /// How many members a list has, or rows a table.
    pub fn len(&self) -> Result<usize> {
        match self {
            Self::List(members) => Ok(members.len()),
            Self::Value(Value::List(members)) => Ok(members.len()),
            Self::Table(table) => Ok(table.len()),
            _ => Err(self.is_not("a list or a table")),
        }
    }

    /// The member at `index`, from 0, as it is now; null past the end.
    pub fn member_at(&self, index: usize) -> Result<Self> {
        match self {
            Self::List(members) => Ok(members.get(index).cloned().unwrap_or(Self::NULL)),
            Self::Value(Value::List(members)) => Ok(Value::from_array(members, index).into()),
            Self::Table(table) => Ok(table.row(index)?.into()),
            _ => Err(self.is_not("a list or a table")),
        }
    }

    /// The members of a list, or the records that a table has now.
    pub fn members(&self) -> Result<Box<dyn Iterator<Item = Self>>> {
        let indices = 0..self.len()?;
        Ok(match self.clone() {
            Self::Table(table) => {
                let table = table.get()?;
                Box::new(indices.map(move |index| table.row(index).into()))
            }
            list => Box::new(indices.map_while(move |index| list.member_at(index).ok())),
        })
    }

    /// It as an operand. A table is the list of its records.
    pub fn to_value(&self) -> Result<Value> {
        match self {
            Self::Value(value) => Ok(value.clone()),
            Self::List(list) => list.to_value(),
            Self::Table(table) => {
                let table = table.get()?;
                // Joining the batches copies them.
                let bytes = table.batches().iter().map(|batch| Value::Record(batch.clone().into()).heap_bytes());
                let _copy = table.context().reserve(if table.batches().len() > 1 { bytes.sum() } else { 0 }, VALUES)?;
                let records = StructArray::from(concat_batches(table.schema(), table.batches())?);
                Ok(Value::List(std::sync::Arc::new(records)))
            }
            _ => Err(self.is_not("a value")),
        }
    }

    /// The members of a list, or it alone.
    pub fn to_values(&self) -> Result<Vec<Value>> {
        if self.is_list() {
            self.members()?.map(|member| member.to_value()).collect()
        } else {
            Ok(vec![self.to_value()?])
        }
    }

    /// The rows of a table, a record or a list of records.
    pub fn to_table(&self, context: &Context) -> Result<Table> {
        let records = match self {
            Self::Table(table) => return table.get(),
            _ if self.has_records() => match self.to_value()? {
                Value::Record(record) => Some(record),
                Value::List(members) => members.as_struct_opt().cloned(),
                _ => None,
            },
            _ => None,
        };
        let records = records.ok_or_else(|| self.is_not("a table"))?;
        let (fields, columns) = records.flatten();
        let batch = RecordBatch::from(StructArray::try_new_with_length(fields, columns, None, records.len())?);
        Ok(Table::from_values(context, batch)?)
    }

    /// Takes over the rows of a cursor, or reads those of a table or an entity table.
    pub fn to_cursor(&self, context: &Context) -> Result<Cursor> {
        match self {
            Self::Cursor(cursor) => cursor.take(),
            Self::Entity(table) => Ok(table.cursor()?),
            _ if self.has_records() => Ok(self.to_table(context)?.cursor()),
            _ => Err(self.is_not("a cursor or a table")),
        }
    }
}

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

impl From<Table> for Object {
    fn from(table: Table) -> Self {
        Self::Table(SharedTable::new(table))
    }
}

impl<T: Into<Object>> From<Option<T>> for Object {
    fn from(object: Option<T>) -> Self {
        object.map_or(Self::NULL, Into::into)
    }
}
