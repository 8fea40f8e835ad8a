//! Connecting to databases, querying them and loading them.

use cursorx::expr::Args;
use cursorx::{Cursor, Database, TargetTable};

use super::files::{exported, note_export};
use super::{Arguments, Method, method};
use crate::Session;
use crate::error::{Fault, Result};
use crate::object::Object;

/// `@x` and `close` have nothing to do, since each query has a connection of its own.
pub(super) const METHODS: &[Method<Database>] = &[
    method("cursor(sql,args…)", "x", |database, args, session| {
        let cursor = start(&database, args, session)?;
        Ok(session.share(cursor))
    }),
    method("query(sql,args…)", "x1", |database, args, session| {
        let mut cursor = start(&database, args, session)?;
        if args.has('1') { Ok(cursor.fetch(1)?.and_then(|first| first.row(0)).into()) } else { session.import(cursor) }
    }),
    method("export(cs,table)", "a", export),
    method("close()", "", |_, _, _| Ok(Object::NULL)),
];

/// The databases that were given names.
#[derive(Default)]
pub(crate) struct Databases {
    named: Vec<(String, Database)>,
    /// The one that the last `$` cell used.
    current: Option<Database>,
}

impl Databases {
    pub fn add(&mut self, name: &str, database: Database) {
        self.named.retain(|(known, _)| known != name);
        self.named.push((name.into(), database));
    }

    fn get(&self, name: &str) -> Option<Database> {
        self.named.iter().find(|(known, _)| known == name).map(|(_, database)| database.clone())
    }

    fn implied(&self) -> Result<Database> {
        match (&self.current, &self.named[..]) {
            (Some(database), _) | (None, [(_, database)]) => Ok(database.clone()),
            (None, []) => Err(Fault::usage("there is no database: give one with --db name=PATH_OR_URL")),
            (None, _) => Err(Fault::usage("there are several databases: name one, as in $(name)select …")),
        }
    }
}

pub(super) fn connect((): (), args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let name = session.text(args.one(0)?)?;
    Ok(Object::Database(session.database(&name)?))
}

fn start(database: &Database, args: Arguments<'_>, session: &mut Session) -> Result<Cursor> {
    let mut values = args.some_exprs(0)?;
    let sql = session.text(values.remove(0))?;
    Ok(database.cursor(&sql, session.values(values)?)?)
}

fn export(database: Database, args: Arguments<'_>, session: &mut Session) -> Result<Object> {
    let [source, name] = args.exprs(0)?[..] else { return Err(args.wrong()) };
    let table = TargetTable::new(session.text(name)?);
    if let Some(rows) = exported(source, args, session)? {
        note_export(database.export(rows, if args.has('a') { table.append() } else { table })?, session);
    }
    Ok(Object::NULL)
}

impl Session {
    /// The database that was given this name, or else the one at this path or URL, which no message may show.
    fn database(&self, name: &str) -> Result<Database> {
        match self.databases.get(name) {
            Some(database) => Ok(database),
            None if name.chars().all(|c| c.is_alphanumeric() || c == '_') => {
                Err(Fault::usage(format!("unknown database `{name}`: give it with --db {name}=PATH_OR_URL")))
            }
            None => Ok(Database::open(&self.context, name)?),
        }
    }

    /// `$(database)sql;args`, where the database may also be a cell that holds one.
    pub(crate) fn query(&mut self, database: Option<&str>, sql: &str, args: &Args) -> Result<Object> {
        let database = match database {
            None => self.databases.implied()?,
            Some(name) if let Some(Object::Database(database)) = self.names.find(name)? => database,
            Some(name) => self.database(name)?,
        };
        let args = Arguments::of_statement("$", args, "$(database)sql;x,…");
        args.at_most(1)?;
        let cursor = database.cursor(sql, self.values(args.exprs(0)?)?)?;
        self.databases.current = Some(database);
        self.import(cursor)
    }
}
