//! What a script gives back.

use cursorx::{Cursor, Table, Value};

use crate::error::Result;
use crate::grid::Code;
use crate::object::Object;
use crate::{Script, Session};

/// A script's result, or one member of a list that is.
#[derive(Debug)]
pub enum Answer {
    /// Anything but rows.
    Value(Value),
    /// A table, a record or a list of records.
    Table(Table),
    /// Rows that have not been read yet.
    Cursor {
        /// The rows.
        cursor: Cursor,
        /// Whether a channel's export may be waiting for their end, which is then an error not to reach.
        must_finish: bool,
    },
}

type Receive<'a> = dyn FnMut(Answer) -> cursorx::Result<()> + 'a;

impl Script {
    /// Fails if the cell at `at` gives, as the script's last word, a cursor whose rows are gone.
    ///
    /// A cursor in an earlier cell is the answer only for want of another, after a loop has read it.
    pub(crate) fn check_answer(&self, at: usize, answer: &Object) -> Result<()> {
        let is_last = self.cells[at + 1..].iter().all(|cell| matches!(cell.code, Code::Constant | Code::Comment));
        match answer {
            Object::Cursor(cursor) if is_last || matches!(self.cells[at].code, Code::Return(_)) => {
                Ok(cursor.check_live()?)
            }
            _ => Ok(()),
        }
    }
}

impl Session {
    pub(crate) fn answer(&self, result: Object, receive: &mut Receive<'_>) -> Result<()> {
        match result {
            Object::Value(Value::Null) => Ok(()),
            _ if result.is_list() && !result.has_records() => {
                result.members()?.try_for_each(|member| self.answer_one(member, receive))
            }
            _ => self.answer_one(result, receive),
        }
    }

    fn answer_one(&self, object: Object, receive: &mut Receive<'_>) -> Result<()> {
        let answer = match object {
            Object::Cursor(cursor) => {
                let must_finish = self.exports.iter().any(|(_, export)| !export.is_ready());
                Answer::Cursor { cursor: cursor.take_rest(None), must_finish }
            }
            _ if object.has_records() => Answer::Table(object.to_table(&self.context)?),
            Object::Value(value) => Answer::Value(value),
            Object::List(_) => Answer::Value(object.to_value()?),
            Object::File(file) => Answer::Value(file.path.as_str().into()),
            _ => return Ok(()),
        };
        Ok(receive(answer)?)
    }
}
