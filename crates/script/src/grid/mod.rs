//! A script's text as cells, and its cells as statements.

mod address;
mod blocks;
mod cell;
mod constant;
mod lines;
mod plain;
mod sql;

pub(crate) use self::address::Address;
pub(crate) use self::blocks::{Block, Statement};
pub(crate) use self::cell::{Cell, Code};
pub(crate) use self::constant::constant;
use crate::Error;
use crate::error::Fault;

/// A parsed grid of cells.
pub struct Script {
    /// The cells that are not blank, in the order they run.
    pub(crate) cells: Vec<Cell>,
    pub(crate) body: Block,
    /// The `#name=value` lines above the grid.
    pub(crate) defaults: Vec<(String, String)>,
}

impl Script {
    /// Parses a grid: one line a row, with tabs between the cells.
    ///
    /// A cell that is `name = x` or starts with a call is code as it stands, and a line that starts with `.` goes on
    /// from the cell before. Lines of the form `#name=value` above the grid give parameters their defaults. If it
    /// starts with a line of column letters, each row starts with its number.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut lines = text.trim_start_matches('\u{FEFF}').lines().peekable();
        lines.next_if(|line| line.starts_with("#!"));
        let mut defaults = Vec::new();
        while let Some((name, value)) = lines.peek().and_then(|line| line.strip_prefix('#')?.split_once('=')) {
            defaults.push((name.trim().into(), value.into()));
            lines.next();
        }
        let lines: Vec<_> = lines.collect();
        let rows = numbered_rows(&lines).unwrap_or_else(|| lines.into_iter().enumerate().collect());
        let texts = rows.into_iter().flat_map(|(row, line)| {
            line.split('\t').enumerate().map(move |(column, text)| (Address { row, column }, text.trim()))
        });
        let cells = lines::parse(&texts.filter(|(_, text)| !text.is_empty()).collect::<Vec<_>>())?;
        let constant = cells.iter().find(|cell| matches!(cell.code, Code::Constant));
        match constant.filter(|_| cells.iter().all(|cell| matches!(cell.code, Code::Constant | Code::Comment))) {
            Some(first) => {
                Err(Error::new(first, Fault::usage("no cell computes anything: start an expression with `=`")))
            }
            None => Self::of_cells(cells, defaults),
        }
    }

    /// Parses a grid of one cell, which needs no `=` before it.
    pub fn parse_expression(text: &str) -> Result<Self, Error> {
        Self::of_cells(vec![Cell::parse_expression(text.trim())?], Vec::new())
    }

    fn of_cells(cells: Vec<Cell>, defaults: Vec<(String, String)>) -> Result<Self, Error> {
        Ok(Self { body: blocks::parse(&cells)?, cells, defaults })
    }

    /// The last row and the last column that have a cell.
    pub(crate) fn extent(&self) -> Address {
        let addresses = self.cells.iter().flat_map(|cell| cell.continued_in.iter().copied().chain([cell.address]));
        addresses.fold(Address::default(), |a, b| Address { row: a.row.max(b.row), column: a.column.max(b.column) })
    }

    /// Lays `fault` at the cell where its expression was written, or else at the one that was `running`.
    pub(crate) fn blame(&self, running: &Cell, fault: Fault) -> Error {
        let author = fault.span().and_then(|span| self.cells.iter().find(|cell| cell.holds(span)));
        Error::new(author.unwrap_or(running), fault)
    }
}

/// The rows and their indices, if the first line holds the columns' letters and the others start with their numbers.
fn numbered_rows<'a>(lines: &[&'a str]) -> Option<Vec<(usize, &'a str)>> {
    let (heading, lines) = lines.split_first()?;
    let mut letters = heading.trim_end().trim_start_matches('#').strip_prefix('\t')?.split('\t').enumerate();
    if !letters.all(|(column, letter)| Address::parse(&format!("{letter}1")) == Some(Address { row: 0, column })) {
        return None;
    }
    let numbered = |line: &&'a str| {
        let (number, cells) = line.split_once('\t').unwrap_or((line, ""));
        Some((number.trim().parse::<usize>().ok()?.checked_sub(1)?, cells))
    };
    lines.iter().filter(|line| !line.trim().is_empty()).map(numbered).collect()
}
