//! Loading a table of PostgreSQL, with one `copy` in one transaction.

use arrow::datatypes::{DataType, Field as OurField, Schema};
use cursorx_core::Result;
use cursorx_core::engine::{Commit, Input, Stream};
use cursorx_expr::{original, types};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;

use super::connection::Connection;
use super::copy::Encoder;
use super::failure::{Failure, Outcome};
use super::statement::{BEFORE_DESCRIBING, describe};
use super::values::Field;
use crate::load::{TargetTable, Transaction, quoted, write_all};

/// The server cuts a longer name short, with only a notice.
const MAX_NAME_BYTES: usize = 63;

/// Two loads in one pass may wait for each other's rows, a deadlock that the server cannot see.
const LIMIT_LOCK_WAITS: &str =
    "select set_config('lock_timeout', '1min', true) where current_setting('lock_timeout') = '0'";

/// SQLSTATEs.
const UNDEFINED_TABLE: &str = "42P01";
const DUPLICATE_TABLE: &str = "42P07";

pub(super) fn load(mut connection: Connection, input: Input, table: &TargetTable) -> Outcome<Stream<Commit>> {
    let fields = input.properties.fields.clone();
    connection.run(&format!("begin; {LIMIT_LOCK_WAITS}"))?;
    let name = qualified_name(&mut connection, table)?;
    let old = if table.appends { columns_of(&mut connection, &name)? } else { None };
    let all = match old {
        Some(columns) => columns,
        None => {
            create(&mut connection, table, &name, &fields)?;
            columns_of(&mut connection, &name)?.ok_or_else(Failure::unexpected)?
        }
    };
    let names: Vec<_> = all.iter().map(|column| &column.name[..]).collect();
    let columns: Vec<_> = table.places(&fields, &names)?.into_iter().map(|at| all[at].clone()).collect();
    let list = Vec::from_iter(columns.iter().map(|column| quoted(&column.name))).join(",");
    let encoder = Encoder::new(table, fields, columns);

    connection
        .send(|out| frontend::query(&format!("copy {name} ({list}) from stdin (format {})", encoder.format()), out))?;
    let Message::CopyInResponse(_) = connection.answer()? else { return Err(Failure::unexpected()) };
    let mut copying = Copying { connection, end: encoder.end() };
    copying.write(encoder.start())?;
    Ok(write_all(input.stream.map(move |batch, _| encoder.encode(batch)), copying))
}

/// The table's name in SQL. What comes before a first dot is its schema, if there is such a one.
fn qualified_name(connection: &mut Connection, table: &TargetTable) -> Outcome<String> {
    let (schema, name) = match table.name.split_once('.') {
        Some((schema, name))
            if connection.run("select nspname from pg_catalog.pg_namespace")?.contains(&schema.into()) =>
        {
            (quoted(schema) + ".", name)
        }
        _ => (String::new(), &table.name[..]),
    };
    Ok(schema + &identifier(table, name)?)
}

fn identifier(table: &TargetTable, name: &str) -> Result<String> {
    if name.len() > MAX_NAME_BYTES {
        return Err(table.refusal(format!("a name has at most {MAX_NAME_BYTES} bytes, and {name:?} is longer")));
    }
    Ok(quoted(name))
}

/// The columns of the table, if it exists. From now on they cannot change.
fn columns_of(connection: &mut Connection, table: &str) -> Outcome<Option<Vec<Field>>> {
    connection.run(BEFORE_DESCRIBING)?;
    let columns = match describe(connection, &format!("select * from {table}"), &[]) {
        Ok(description) => description.fields,
        Err(failure) if failure.has_code(UNDEFINED_TABLE) => None,
        Err(failure) => return Err(failure),
    };
    connection.run("release describing").map(|_| columns)
}

fn create(connection: &mut Connection, table: &TargetTable, name: &str, fields: &Schema) -> Outcome<()> {
    let column = |field: &OurField| Ok(format!("{} {}", identifier(table, field.name())?, declaration(field)));
    let columns = fields.fields().iter().map(|field| column(field)).collect::<Result<Vec<_>>>()?;
    match connection.run(&format!("create table {name} ({})", columns.join(", "))) {
        Err(failure) if failure.has_code(DUPLICATE_TABLE) => Err(table.exists_already().into()),
        outcome => outcome.map(drop),
    }
}

/// The type of a new column for `field`: the nearest to the one that it came with.
fn declaration(field: &OurField) -> String {
    use DataType::*;
    let field = original::without_encodings(&original::restored(field));
    let name = match (field.data_type(), types::canonical(field.data_type())) {
        _ if field.extension_type_name() == Some("arrow.uuid") => "uuid",
        (Int8 | UInt8 | Int16, _) => "smallint",
        (UInt16 | Int32, _) => "integer",
        (Float16 | Float32, _) => "real",
        (Timestamp(_, Some(_)), _) => "timestamptz",
        (Decimal32(digits, scale @ 0..) | Decimal64(digits, scale @ 0..) | Decimal128(digits, scale @ 0..), _) => {
            return format!("numeric({digits},{scale})");
        }
        (_, Decimal128(..) | Decimal256(..)) => "numeric",
        (_, Boolean) => "boolean",
        (_, Int64) => "bigint",
        (_, Float64) => "double precision",
        (_, Date32) => "date",
        (_, Timestamp(..)) => "timestamp",
        (_, Time64(_)) => "time",
        (_, Binary | LargeBinary | BinaryView | FixedSizeBinary(_)) => "bytea",
        (_, List(_) | FixedSizeList(..) | Struct(_) | Map(..)) => "jsonb",
        _ => "text",
    };
    name.into()
}

/// A connection within a `copy`. Closing it rolls back.
struct Copying {
    connection: Connection,
    /// What follows the last row.
    end: Vec<u8>,
}

impl Transaction for Copying {
    /// Whole messages.
    type Rows = Vec<u8>;

    fn write(&mut self, messages: Vec<u8>) -> Result<()> {
        let sent = self.connection.stream.send(&messages);
        // A server that has refused a row goes on reading, so without this we would learn of it only at the end.
        self.connection.check_not_refused().map_err(Failure::in_detail)?;
        Ok(sent.map_err(Failure::from)?)
    }

    fn flush(&mut self) -> Result<()> {
        let answers = self.connection.exchange(|out| {
            out.extend_from_slice(&self.end);
            frontend::copy_done(out);
            Ok(())
        });
        Ok(answers.map(drop).map_err(Failure::in_detail)?)
    }

    fn commit(mut self) -> Result<()> {
        Ok(self.connection.run("commit").map(drop).map_err(Failure::in_detail)?)
    }
}
