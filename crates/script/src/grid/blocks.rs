//! Nests cells into statements. A cell's block is all that follows it, up to a cell in its column or further left.

use super::{Address, Cell, Code};
use crate::Error;
use crate::error::Fault;

/// Statements recurse, so their nesting is bounded.
const MAX_DEPTH: usize = 64;

pub(crate) type Block = Vec<Statement>;

/// The numbers are indices of the script's cells.
pub(crate) enum Statement {
    Single(usize),
    For(usize, Block),
    /// An `if` and each `else` that follows it.
    If(Vec<(usize, Block)>),
    /// A `cursor cs` and each bare `cursor` that follows it.
    Branches(Vec<(usize, Block)>),
}

pub(super) fn parse(cells: &[Cell]) -> Result<Block, Error> {
    let mut parser = Parser { cells, next: 0, loops: Vec::new(), depth: 0 };
    let body = parser.block(None)?;
    cells.get(parser.next).map_or(Ok(body), |stray| Err(error(stray, "this `else` has no `if` in its row or above it")))
}

struct Parser<'a> {
    cells: &'a [Cell],
    next: usize,
    /// The names of the `for` cells around the next one.
    loops: Vec<&'a str>,
    depth: usize,
}

impl<'a> Parser<'a> {
    /// The statements in the block of `owner`, up to any `else` that is not theirs.
    fn block(&mut self, owner: Option<Address>) -> Result<Block, Error> {
        let mut block = Vec::new();
        let belongs = |cell: &Cell| owner.is_none_or(|owner| owner.has_in_block(cell.address));
        while let Some((at, cell)) = self.take_if(|cell| belongs(cell) && !matches!(cell.code, Code::Else(_))) {
            block.push(self.statement(at, cell)?);
        }
        Ok(block)
    }

    fn statement(&mut self, at: usize, cell: &'a Cell) -> Result<Statement, Error> {
        match &cell.code {
            Code::For(_) => {
                self.loops.push(&cell.name);
                let body = self.body(cell, cell.address)?;
                self.loops.pop();
                Ok(Statement::For(at, body))
            }
            Code::If(_) => {
                let takes_else = |last: &Cell| !matches!(last.code, Code::Else(None));
                let follows = |last: &Cell, next: &Cell| {
                    let is_aligned = next.address.row == last.address.row || next.address.column == cell.address.column;
                    matches!(next.code, Code::Else(_)) && takes_else(last) && is_aligned
                };
                self.chain(at, cell, follows).map(Statement::If)
            }
            Code::Branch(Some(_)) => {
                let follows = |_: &Cell, next: &Cell| {
                    matches!(next.code, Code::Branch(None)) && next.address.column == cell.address.column
                };
                self.chain(at, cell, follows).map(Statement::Branches)
            }
            Code::Branch(None) => Err(error(cell, "a bare `cursor` goes below the block of a `cursor cs`")),
            Code::Break(target) | Code::Next(target)
                if !self.loops.iter().any(|name| target.as_ref().is_none_or(|target| target == name)) =>
            {
                Err(error(cell, "there is no such loop around this cell"))
            }
            _ => {
                while self.take_if(|next| cell.hides_block() && cell.address.has_in_block(next.address)).is_some() {}
                Ok(Statement::Single(at))
            }
        }
    }

    /// The blocks of `first` and of each cell that `follows` the one before.
    fn chain(
        &mut self,
        at: usize,
        first: &'a Cell,
        follows: impl Fn(&Cell, &Cell) -> bool,
    ) -> Result<Vec<(usize, Block)>, Error> {
        let mut links = Vec::new();
        let mut link = Some((at, first));
        while let Some((at, cell)) = link {
            links.push((at, self.body(cell, first.address)?));
            link = self.take_if(|next| follows(cell, next));
        }
        Ok(links)
    }

    fn body(&mut self, cell: &Cell, owner: Address) -> Result<Block, Error> {
        if self.depth == MAX_DEPTH {
            return Err(error(cell, &format!("blocks are nested too deeply: the limit is {MAX_DEPTH} levels")));
        }
        self.depth += 1;
        let body = self.block(Some(owner))?;
        self.depth -= 1;
        if body.is_empty() {
            return Err(error(cell, "its block is empty: indent the cells that belong to it with tabs, not spaces"));
        }
        Ok(body)
    }

    fn take_if(&mut self, wanted: impl FnOnce(&Cell) -> bool) -> Option<(usize, &'a Cell)> {
        let cell = self.cells.get(self.next).filter(|cell| wanted(cell))?;
        self.next += 1;
        Some((self.next - 1, cell))
    }
}

fn error(cell: &Cell, message: &str) -> Error {
    Error::new(cell, Fault::usage(message))
}
