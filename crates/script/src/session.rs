//! What a script runs in: a job, names and their values, and databases.

use std::rc::Rc;

use cursorx::engine::Reservation;
use cursorx::{Context, Cursor, Database, Pending};

use crate::calls::Databases;
use crate::error::{Fault, Result};
use crate::grid::{Code, constant};
use crate::names::Names;
use crate::object::Object;
use crate::repeated::RepeatedCalls;
use crate::shared::{Progress, SharedCursor};
use crate::{Answer, Error, Script};

/// One run of a [`Script`], and what it is given.
pub struct Session {
    pub(crate) context: Context,
    pub(crate) names: Names,
    pub(crate) databases: Databases,
    pub(crate) repeated: RepeatedCalls,
    pub(crate) progress: Rc<Progress>,
    /// Covers the values that the names hold.
    pub(crate) reservation: Reservation,
    /// The index of the cell that is running.
    pub(crate) running: usize,
    /// How many `for` loops are around that cell.
    pub(crate) loops: usize,
    /// The last `=` cell and its value, unless a `>` cell ran after it.
    pub(crate) result: Option<(usize, Object)>,
    /// The exports of channels, each with its cell.
    pub(crate) exports: Vec<(usize, Pending<()>)>,
}

impl Session {
    /// A session whose cursors and tables belong to `context`.
    pub fn new(context: &Context) -> Self {
        Self {
            context: context.clone(),
            names: Names::default(),
            databases: Databases::default(),
            repeated: RepeatedCalls::default(),
            progress: Rc::default(),
            reservation: context.reservation(),
            running: 0,
            loops: 0,
            result: None,
            exports: Vec::new(),
        }
    }

    /// Gives `name` the value that `text` has as a constant cell, such as `42`, `2024-03-01`, `TX` or `[TX,NY]`.
    pub fn set_parameter(&mut self, name: &str, text: &str) {
        self.names.assign(name, constant(text));
    }

    /// Gives the script `cursor` under `name`.
    pub fn set_cursor(&mut self, name: &str, cursor: Cursor) {
        self.names.assign(name, self.share(cursor));
    }

    /// Lets the script query `database` as `name.query(…)`, `connect("name")` and `$(name)`.
    pub fn add_database(&mut self, name: &str, database: Database) {
        self.names.assign(name, Object::Database(database.clone()));
        self.databases.add(name, database);
    }

    /// Calls `show` with the plan of each cursor, just before that is first read.
    pub fn on_plan(&mut self, show: impl Fn(&str) + 'static) {
        self.progress.on_plan.replace(Some(Box::new(show)));
    }

    /// Runs `script`, and hands to `receive` what it returns, else the last `=` cell unless a `>` cell ran after it.
    ///
    /// Null is no answer, and a list is one for each member. An error from `receive` is laid at the answer's cell.
    pub fn run(mut self, script: &Script, mut receive: impl FnMut(Answer) -> cursorx::Result<()>) -> Result<(), Error> {
        self.set_constants(script);
        let mut run = || {
            self.run_block(script, &script.body)?;
            if let Some((cell, result)) = self.result.take() {
                self.running = cell;
                script.check_answer(cell, &result)?;
                self.answer(result, &mut receive)?;
            }
            self.check_exports()
        };
        run().map_err(|fault| script.blame(&script.cells[self.running], fault))
    }

    fn set_constants(&mut self, script: &Script) {
        for (name, default) in &script.defaults {
            if self.names.assigned().all(|given| given != name) {
                self.names.assign(name, constant(default));
            }
        }
        self.names.extent = script.extent();
        for cell in &script.cells {
            self.names.continuations.extend(cell.continued_in.iter().map(|place| (*place, cell.address)));
        }
        for cell in script.cells.iter().filter(|cell| matches!(cell.code, Code::Constant)) {
            self.names.assign(&cell.name, constant(&cell.text));
        }
    }

    fn check_exports(&mut self) -> Result<()> {
        for (cell, export) in std::mem::take(&mut self.exports) {
            self.running = cell;
            if !export.is_ready() {
                return Err(Fault::usage("nothing was exported: the channel's cursor was not read to its end"));
            }
            export.result()?;
        }
        Ok(())
    }

    /// `cursor` as a value of the script.
    pub(crate) fn share(&self, cursor: Cursor) -> Object {
        Object::Cursor(SharedCursor::new(cursor, self.progress.clone()))
    }

    /// Reads `cursor` into a table.
    pub(crate) fn import(&self, cursor: Cursor) -> Result<Object> {
        Ok(SharedCursor::new(cursor, self.progress.clone()).take_rest(None).collect()?.into())
    }
}
