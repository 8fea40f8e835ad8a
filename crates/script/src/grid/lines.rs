//! Joins the code that is written over several cells or lines.

use foldhash::HashSet;

use super::{Address, Cell, Code, plain};
use crate::Error;
use crate::error::Fault;

/// The text of one cell, with that of the cells in which it goes on.
pub(super) struct Source {
    pub address: Address,
    pub text: String,
    pub continued_in: Vec<Address>,
}

/// The names that plain lines assign. A cell that starts with one of them is code too.
pub(super) type Variables<'a> = HashSet<&'a str>;

pub(super) fn parse(texts: &[(Address, &str)]) -> Result<Vec<Cell>, Error> {
    let mut variables: Variables = texts.iter().filter_map(|(_, text)| plain::assigned_name(text)).collect();
    // A lone word at the end of such a script asks for a value, so a misspelt one must not pass for text.
    let last_word = texts.last().and_then(|(_, text)| plain::split_name(text)).filter(|(_, rest)| rest.is_empty());
    if !variables.is_empty() {
        variables.extend(last_word.map(|(word, _)| word));
    }
    let mut sources: Vec<Source> = Vec::new();
    for &(address, text) in texts {
        let source = Source { address, text: text.into(), continued_in: Vec::new() };
        // Comments may stand between the links of a chain.
        let before = sources.iter_mut().rfind(|source| !source.text.starts_with('/'));
        match before.filter(|before| Code::is_expression(&before.text, &variables)) {
            Some(before) if before.goes_on_in(address, text) => before.append(address, text),
            Some(_) if is_stray_operand(text) => {
                let message = "a line cannot start with an operator, unless a parenthesis is open; ' forces text";
                return Err(Cell::error(source, Fault::usage(message)));
            }
            None if plain::is_link(text) => {
                let message = "there is no expression before this cell for it to go on from; ' forces text";
                return Err(Cell::error(source, Fault::usage(message)));
            }
            _ => sources.push(source),
        }
    }
    let mut cells = sources.into_iter().map(|source| Cell::parse(source, &variables)).collect::<Result<Vec<_>, _>>()?;
    mark_discarded(&mut cells);
    Ok(cells)
}

impl Source {
    fn goes_on_in(&self, address: Address, text: &str) -> bool {
        let last = self.continued_in.last().unwrap_or(&self.address);
        let is_member = text.strip_prefix('.').and_then(plain::split_name).is_some();
        let starts_code =
            text.starts_with('=') || text.starts_with("//") || text.starts_with('>') && !text.starts_with("> ");
        plain::is_link(text)
            || is_member && address.row > last.row
            || self.text.ends_with([',', ';', '(']) && self.address.has_in_block(address) && !text.starts_with("//")
            || has_open_bracket(&self.text) && !starts_code
    }

    fn append(&mut self, address: Address, text: &str) {
        // A space keeps two words apart. Elsewhere it would show in the names of unnamed fields.
        if !self.text.ends_with([',', ';', '(']) && !text.starts_with(['.', ')']) {
            self.text.push(' ');
        }
        self.text.push_str(text);
        self.continued_in.push(address);
    }
}

fn has_open_bracket(code: &str) -> bool {
    let mut depth = 0;
    let mut quote = None;
    let mut chars = code.chars();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(_), '\\') => _ = chars.next(),
            (Some(open), _) if c == open => quote = None,
            (None, '"' | '\'') => quote = Some(c),
            (None, '(' | '[') => depth += 1,
            (None, ')' | ']') => depth -= 1,
            _ => {}
        }
    }
    depth > 0
}

/// Whether `text` reads as the rest of a formula, which as a constant would be dropped without a word.
fn is_stray_operand(text: &str) -> bool {
    let operand = ["&&", "||", "+ ", "- ", "* "].iter().find_map(|operator| text.strip_prefix(operator));
    operand.is_some_and(|operand| cursorx::Expr::parse(operand).is_ok())
}

/// Makes a `>` cell of each bare call whose value nothing can read: no cell is named anywhere, and more code follows.
fn mark_discarded(cells: &mut [Cell]) {
    let names: HashSet<_> = cells.iter().map(|cell| cell.name.clone()).collect();
    let names_a_cell = |cell: &Cell| cell.text.split(|c: char| !c.is_alphanumeric()).any(|word| names.contains(word));
    let is_code = |cell: &Cell| !matches!(cell.code, Code::Constant | Code::Comment);
    if cells.iter().filter(|cell| is_code(cell)).any(names_a_cell) {
        return;
    }
    let last =
        cells.iter().rposition(|cell| matches!(cell.code, Code::Compute(_) | Code::Do(_)) && cell.address.column == 0);
    for cell in &mut cells[..last.unwrap_or(0)] {
        if let Code::Compute(expr) = &cell.code
            && cell.is_plain()
        {
            cell.code = Code::Do(expr.clone());
        }
    }
}
