//! Runs statements: cells, branches and loops.

use cursorx::expr::{Args, Call, ExprKind};
use cursorx::{Expr, Tappable, Value};

use crate::calls::{Arguments, Portion};
use crate::error::{Fault, Result};
use crate::evaluate::check_condition;
use crate::grid::{Block, Cell, Code, Statement};
use crate::object::Object;
use crate::shared::{End, SharedChannel, SharedCursor};
use crate::{Script, Session};

/// The rows in each turn of `for cs`, as in esProc.
const ROWS_A_TURN: usize = 9999;

const LOOP_FORMS: &str = "for, for n, for a,b,step, for A, for condition, for cs,n or for cs;x";

/// Why a block was left before its end. A name is that of the loop that is meant, if it is not the innermost.
pub(crate) enum Jump<'a> {
    Break(Option<&'a str>),
    Next(Option<&'a str>),
    Return,
}

/// What a loop goes over.
enum Turns<'a> {
    Members(Box<dyn Iterator<Item = Object>>),
    /// The condition, and its value for the first turn.
    While(&'a Expr, Option<bool>),
    Fetches(SharedCursor, Portion),
}

impl Session {
    pub(crate) fn run_block<'a>(&mut self, script: &'a Script, block: &Block) -> Result<Option<Jump<'a>>> {
        for statement in block {
            let jump = match statement {
                Statement::Single(at) => {
                    let cell = self.enter(script, *at)?;
                    self.run_cell(cell)?
                }
                Statement::If(branches) => self.run_if(script, branches)?,
                Statement::For(at, body) => self.run_loop(script, *at, body)?,
                Statement::Branches(branches) => self.run_branches(script, branches)?,
            };
            if jump.is_some() {
                return Ok(jump);
            }
        }
        Ok(None)
    }

    fn enter<'a>(&mut self, script: &'a Script, at: usize) -> Result<&'a Cell> {
        self.running = at;
        self.progress.cell.set(script.cells[at].address);
        self.progress.is_plain.set(script.cells[at].is_plain());
        self.context.check_cancelled()?;
        Ok(&script.cells[at])
    }

    fn run_cell<'a>(&mut self, cell: &'a Cell) -> Result<Option<Jump<'a>>> {
        match &cell.code {
            Code::Compute(expr) => {
                self.result = None;
                let value = self.evaluate(expr)?;
                self.keep(cell, value)?;
            }
            Code::Query { database, sql, args } => {
                let value = self.query(database.as_deref(), sql, args)?;
                self.keep(cell, value)?;
            }
            Code::Do(expr) => {
                self.result = None;
                self.run_for_effect(expr)?;
            }
            Code::Return(args) => {
                let values = self.evaluate_list(args)?;
                let value = if args.exprs().count() == 1 { values.member_at(0)? } else { values };
                self.keep(cell, value)?;
                return Ok(Some(Jump::Return));
            }
            Code::Break(target) => return Ok(Some(Jump::Break(target.as_deref()))),
            Code::Next(target) => return Ok(Some(Jump::Next(target.as_deref()))),
            _ => {}
        }
        Ok(None)
    }

    /// Evaluates `expr` and drops its value. That is a slip if it ends in a verb whose only effect is that value.
    fn run_for_effect(&mut self, expr: &Expr) -> Result<()> {
        let ExprKind::Call(call @ Call { receiver: Some(receiver), .. }) = &expr.kind else {
            return self.evaluate(expr).map(drop);
        };
        let before = self.evaluate(receiver)?;
        let after = self.apply(before.clone(), expr).map_err(|fault| fault.at(expr))?;
        let made = match (&before, &after) {
            (Object::Table(before), Object::Table(after)) if !before.is(after) => "table",
            (Object::Cursor(before), Object::Cursor(after)) if !before.is(after) => "cursor",
            _ => return Ok(()),
        };
        let name = &call.name;
        Err(Fault::usage(format!("`{name}` gives a new {made}, which nothing keeps: assign it, as in x = x.{name}(…)"))
            .at(expr))
    }

    fn keep(&mut self, cell: &Cell, value: Object) -> Result<()> {
        self.assign(&cell.name, value.clone())?;
        self.result = Some((self.running, value));
        Ok(())
    }

    fn run_if<'a>(&mut self, script: &'a Script, branches: &[(usize, Block)]) -> Result<Option<Jump<'a>>> {
        for (at, body) in branches {
            let cell = self.enter(script, *at)?;
            if let Code::If(condition) | Code::Else(Some(condition)) = &cell.code {
                check_condition(condition)?;
                let value = self.evaluate(condition)?;
                self.assign(&cell.name, value.clone())?;
                if !value.is_true() {
                    continue;
                }
            }
            return self.run_block(script, body);
        }
        Ok(None)
    }

    /// Each cell is a channel while its block runs. Then the cursor is read once, and each cell becomes its result.
    fn run_branches<'a>(&mut self, script: &'a Script, branches: &[(usize, Block)]) -> Result<Option<Jump<'a>>> {
        let (first, _) = branches[0];
        let Code::Branch(Some(source)) = &self.enter(script, first)?.code else { return Ok(None) };
        let source = match self.evaluate(source)? {
            Object::Cursor(cursor) => cursor,
            other => return Err(other.is_not("a cursor").at(source)),
        };
        let mut channels = Vec::new();
        for (at, body) in branches {
            let cell = self.enter(script, *at)?;
            let channel = SharedChannel::new(source.extend(Tappable::channel)?);
            self.names.assign(&cell.name, Object::Channel(channel.clone()));
            let exports = self.exports.len();
            if let Some(jump) = self.run_block(script, body)? {
                return Ok(Some(jump));
            }
            channels.push((*at, Some(channel).filter(|_| self.exports.len() == exports)));
        }
        self.enter(script, first)?;
        source.take_to_read(None)?.count()?;
        for (at, channel) in channels {
            let cell = self.enter(script, at)?;
            let result = channel.map(|channel| channel.result(|rows| self.share(rows))).transpose()?;
            self.keep(cell, result.into())?;
        }
        Ok(None)
    }

    fn run_loop<'a>(&mut self, script: &'a Script, at: usize, body: &Block) -> Result<Option<Jump<'a>>> {
        let cell = self.enter(script, at)?;
        let Code::For(args) = &cell.code else { return Ok(None) };
        let mut turns = self.turns(args)?;
        let turn_name = format!("#{}", cell.name);
        let is_meant = |target: Option<&str>| target.is_none_or(|target| target == cell.name);
        let mut jump = None;
        self.loops += 1;
        for turn in 1_u64.. {
            self.enter(script, at)?;
            // The last turn's rows are freed before the next are fetched.
            self.names.assign(&cell.name, Object::NULL);
            let Some(item) = self.next_turn(&mut turns)? else { break };
            self.assign(&cell.name, item)?;
            self.names.assign(&turn_name, Object::count(turn));
            match self.run_block(script, body)? {
                None => {}
                Some(Jump::Next(target)) if is_meant(target) => {}
                Some(Jump::Break(target)) if is_meant(target) => break,
                outer => {
                    jump = outer;
                    break;
                }
            }
        }
        self.loops -= 1;
        Ok(jump)
    }

    fn turns<'a>(&mut self, args: &'a Args) -> Result<Turns<'a>> {
        let args = Arguments::of_statement("for", args, LOOP_FORMS);
        let items = args.exprs(0)?;
        let Some((&subject, rest)) = items.split_first() else {
            return args.at_most(0).map(|()| numbers(1, i64::MAX, 1));
        };
        let object = self.evaluate(subject)?;
        args.at_most(if matches!(object, Object::Cursor(_)) || object.is_null() { 2 } else { 1 })?;
        Ok(match (&object, rest) {
            (Object::Cursor(cursor), [] | [_]) => {
                cursor.check_loop()?;
                let portion = self.portion(cursor, rest.first().copied(), args)?;
                Turns::Fetches(cursor.clone(), portion.unwrap_or(Portion::Rows(ROWS_A_TURN)))
            }
            (Object::Value(Value::Null), _) => numbers(1, 0, 1),
            (Object::Value(Value::Bool(holds)), []) => Turns::While(subject, Some(*holds)),
            (Object::Value(count), []) if let Some(count) = count.as_int() => numbers(1, count, 1),
            (Object::Value(from), [to, step @ ..]) if let (Some(from), ..=1) = (from.as_int(), step.len()) => {
                let to = self.integer(to)?;
                match step.first().map(|step| self.integer(step)).transpose()? {
                    Some(0) => return Err(Fault::usage("a loop's step cannot be 0")),
                    step => numbers(from, to, step.unwrap_or(if from <= to { 1 } else { -1 })),
                }
            }
            (_, []) => Turns::Members(object.members().map_err(|fault| fault.at(subject))?),
            _ => return Err(args.wrong()),
        })
    }

    fn next_turn(&mut self, turns: &mut Turns<'_>) -> Result<Option<Object>> {
        Ok(match turns {
            Turns::Members(members) => members.next(),
            Turns::Fetches(cursor, portion) => {
                let rows = self.fetch(cursor, portion)?;
                if rows.is_none() {
                    cursor.end(End::Read);
                }
                rows.map(Into::into)
            }
            Turns::While(condition, first) => {
                let holds = first.take().map_or_else(|| self.evaluate(condition).map(|value| value.is_true()), Ok)?;
                holds.then(|| Value::Bool(true).into())
            }
        })
    }
}

fn numbers(from: i64, to: i64, step: i64) -> Turns<'static> {
    let all = std::iter::successors(Some(from), move |number| number.checked_add(step));
    let within = all.take_while(move |number| if step > 0 { *number <= to } else { *number >= to });
    Turns::Members(Box::new(within.map(Object::count)))
}
