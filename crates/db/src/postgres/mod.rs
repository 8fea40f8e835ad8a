//! PostgreSQL, reached as libpq would reach it.

mod arguments;
mod certificate;
mod connect;
mod connection;
mod conninfo;
mod copy;
mod failure;
mod load;
mod oid;
mod passfile;
mod placeholders;
mod settings;
mod snapshot;
mod socket;
mod statement;
mod tls;
mod values;

use std::sync::Arc;

use cursorx_core::engine::{Commit, Input, Stream};
use cursorx_core::{Result, Value};

pub(crate) use self::conninfo::is_location;
use self::settings::Settings;
use self::snapshot::Snapshot;
use crate::driver::{Driver, Prepared};
use crate::load::TargetTable;
use crate::watch::Watch;

pub(crate) struct Postgres(Arc<Settings>);

impl Postgres {
    pub(crate) fn new(location: &str) -> Result<Self> {
        let variable = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        Ok(Self(Arc::new(Settings::new(location, &variable)?)))
    }
}

impl Driver for Postgres {
    fn name(&self) -> String {
        "PostgreSQL".into()
    }

    fn prepare(&self, sql: &str, args: &[Value], watch: &Watch) -> Result<Box<dyn Prepared>> {
        Ok(Box::new(Snapshot::take(connect::connect(&self.0, watch)?, sql, args)?))
    }

    fn load(&self, rows: Input, table: &TargetTable) -> Result<Stream<Commit>> {
        let connection = connect::connect(&self.0, &Watch::new(rows.context()))?;
        Ok(load::load(connection, rows, table)?)
    }
}
