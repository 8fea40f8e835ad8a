//! PostgreSQL. The types that we compute on arrive in binary, and the server casts all others to text.

mod arguments;
mod tls;
mod values;

use cursorx_core::{Error, Result, Value};
use postgres::Config;
use postgres::fallible_iterator::FallibleIterator;

use self::arguments::{AsText, number_placeholders};
use self::tls::Trust;
use self::values::{Decoded, candidates, is_decoded};
use crate::column::Column;
use crate::driver::{Driver, Rows};

pub(crate) struct Postgres {
    config: Config,
    trust: Trust,
}

impl Postgres {
    pub(crate) fn new(url: &str) -> Result<Self> {
        let (url, trust) = Trust::take_from(url);
        // The parser's own message may quote a part of the password.
        let malformed = "the URL is not of the form postgres://user:password@host:port/database?option=value";
        let mut config: Config = url.parse().map_err(|_| Error::usage(malformed))?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("cursorx");
        }
        Ok(Self { config, trust })
    }
}

impl Driver for Postgres {
    fn name(&self) -> String {
        "PostgreSQL".into()
    }

    fn run(&self, sql: &str, args: &[Value], rows: &mut dyn Rows) -> Result<()> {
        let mut client = self.config.connect(self.trust.connector()?).map_err(failed)?;
        // A query may be run twice, so it must change nothing. Closing the connection ends the transaction.
        client.batch_execute("start transaction read only").map_err(failed)?;
        let sql = if args.is_empty() { sql.into() } else { number_placeholders(sql) };
        let mut statement = client.prepare(&sql).map_err(failed)?;
        let columns = statement.columns();
        rows.start(
            columns
                .iter()
                .map(|column| Column { name: column.name().into(), candidates: candidates(column) })
                .collect(),
        )?;
        if !columns.iter().all(|column| is_decoded(column.type_())) {
            statement = client.prepare(&with_casts(&sql, columns)).map_err(failed)?;
        }
        let mut result = client.query_raw(&statement, args.iter().map(AsText)).map_err(failed)?;
        while let Some(row) = result.next().map_err(failed)? {
            (0..row.len())
                .try_for_each(|index| rows.push(index, row.try_get::<_, Decoded<'_>>(index).map_err(failed)?.0))?;
            rows.end_row()?;
        }
        Ok(())
    }
}

/// `sql` with the columns that are not decoded cast to text. A projection keeps the order of its subquery.
fn with_casts(sql: &str, columns: &[postgres::Column]) -> String {
    let names: Vec<_> = (1..=columns.len()).map(|position| format!("c{position}")).collect();
    let cast = |(name, column): (&String, &postgres::Column)| {
        if is_decoded(column.type_()) { name.clone() } else { format!("{name}::text") }
    };
    let outputs: Vec<_> = names.iter().zip(columns).map(cast).collect();
    let sql = sql.trim_end_matches(|c: char| c == ';' || c.is_whitespace());
    format!("select {} from ({sql}\n) as query({})", outputs.join(","), names.join(","))
}

fn failed(error: postgres::Error) -> Error {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let message = match error.as_db_error() {
        Some(refusal) => [Some(refusal.message()), refusal.hint()].into_iter().flatten().collect::<Vec<_>>().join("; "),
        None => causes.map(ToString::to_string).collect::<Vec<_>>().join(": "),
    };
    Error::external(format!("PostgreSQL: {message}"))
}
