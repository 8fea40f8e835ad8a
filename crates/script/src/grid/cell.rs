//! What the text of one cell means.

use cursorx::Expr;
use cursorx::expr::{Args, Span};

use super::lines::{Source, Variables};
use super::{Address, plain, sql};
use crate::Error;
use crate::error::{Fault, Result};

/// A cell that is not blank.
pub(crate) struct Cell {
    pub address: Address,
    pub name: String,
    pub text: String,
    pub code: Code,
    /// The places in which its text goes on.
    pub continued_in: Vec<Address>,
}

pub(crate) enum Code {
    Constant,
    Comment,
    /// `=x`, or a bare call.
    Compute(Expr),
    /// `>x`, or `name = x`.
    Do(Expr),
    /// `$(database)sql;args`
    Query {
        database: Option<String>,
        sql: String,
        args: Args,
    },
    If(Expr),
    /// `else`, or `else if x`.
    Else(Option<Expr>),
    For(Args),
    /// `cursor cs`, or a bare `cursor` below one.
    Branch(Option<Expr>),
    /// With the cell of the loop, if that is not the innermost.
    Break(Option<String>),
    Next(Option<String>),
    Return(Args),
}

impl Cell {
    pub(super) fn parse(source: Source, variables: &Variables) -> Result<Self, Error> {
        match Code::parse(&source.text, variables) {
            Ok(code) => Ok(Self::new(source, code)),
            Err(fault) => Err(Self::error(source, fault)),
        }
    }

    pub fn parse_expression(text: &str) -> Result<Self, Error> {
        let source = Source { address: Address::default(), text: text.into(), continued_in: Vec::new() };
        if text.starts_with(['=', '>', '$']) {
            return Self::parse(source, &Variables::default());
        }
        match expression(text) {
            Ok(expr) => Ok(Self::new(source, Code::Compute(expr))),
            Err(fault) => Err(Self::error(source, fault)),
        }
    }

    fn new(Source { address, text, continued_in }: Source, code: Code) -> Self {
        Self { address, name: address.to_string(), text, code, continued_in }
    }

    pub(super) fn error(source: Source, fault: Fault) -> Error {
        Error::new(&Self::new(source, Code::Comment), fault)
    }

    /// Whether it is an expression without `=` or `>` before it.
    pub fn is_plain(&self) -> bool {
        matches!(self.code, Code::Compute(_) | Code::Do(_)) && !self.text.starts_with(['=', '>'])
    }

    /// Whether its block is left out, as after `//`, `==` and `>>`.
    pub fn hides_block(&self) -> bool {
        ["//", "==", ">>"].iter().any(|doubled| self.text.starts_with(doubled))
    }

    /// Whether `span` was parsed from this very cell.
    pub fn holds(&self, span: &Span) -> bool {
        let first = match &self.code {
            Code::Compute(expr) | Code::Do(expr) | Code::If(expr) => Some(expr),
            Code::Else(expr) | Code::Branch(expr) => expr.as_ref(),
            Code::For(args) | Code::Return(args) | Code::Query { args, .. } => args.exprs().next(),
            Code::Constant | Code::Comment | Code::Break(_) | Code::Next(_) => None,
        };
        first.and_then(|expr| expr.span.as_ref()).is_some_and(|own| std::ptr::eq(own.source(), span.source()))
    }
}

impl Code {
    /// Whether `text` is code that ends in an expression, and so can go on in another cell.
    pub(super) fn is_expression(text: &str, variables: &Variables) -> bool {
        let (word, rest) = first_word(text);
        text.starts_with(['=', '>'])
            || is_plain_code(text, variables)
            || matches!(word, "if" | "elseif" | "else" | "for" | "cursor" | "return") && !rest.is_empty()
    }

    fn parse(text: &str, variables: &Variables) -> Result<Self> {
        let after = |sign: char| text.strip_prefix(sign).map(|rest| rest.strip_prefix(sign).unwrap_or(rest));
        if text.starts_with('/') {
            return Ok(Self::Comment);
        } else if let Some(rest) = after('=') {
            return expression(rest).map(Self::Compute);
        } else if let Some(rest) = after('>') {
            return expression(rest).map(Self::Do);
        } else if let Some(rest) = text.strip_prefix('$') {
            return Self::query(rest);
        } else if plain::assigned_name(text).is_some() {
            return expression(text).map(Self::Do);
        }
        let (word, rest) = first_word(text);
        let given = Some(rest).filter(|rest| !rest.is_empty());
        Ok(match (word, first_word(rest)) {
            ("if", _) => Self::If(expression(rest)?),
            ("elseif", _) => Self::Else(Some(expression(rest)?)),
            ("else", ("if", condition)) => Self::Else(Some(expression(condition)?)),
            ("else", _) if given.is_none() => Self::Else(None),
            ("else", _) => return Err(Fault::usage("what `else` runs goes in the next cell, after a tab")),
            ("for", _) => Self::For(Args::parse(rest)?),
            ("cursor", _) => Self::Branch(given.map(expression).transpose()?),
            ("break", _) => Self::Break(given.map(Into::into)),
            ("next", _) => Self::Next(given.map(Into::into)),
            ("return", _) => Self::Return(Args::parse(rest)?),
            ("goto" | "try" | "fork" | "func" | "end" | "clear", _) if !variables.contains(word) => {
                return Err(Fault::usage(format!("`{word}` is not supported; for text, write '{word}")));
            }
            _ if is_plain_code(text, variables) => Self::Compute(expression(text)?),
            _ => Self::Constant,
        })
    }

    fn query(text: &str) -> Result<Self> {
        let named = text.strip_prefix('(').and_then(|rest| rest.split_once(')'));
        let (database, text) = named.map_or((None, text), |(name, sql)| (Some(name.trim().into()), sql));
        let (sql, args) = sql::end(text).map_or((text, ""), |end| (&text[..end], &text[end + 1..]));
        Ok(Self::Query { database, sql: sql.trim().into(), args: Args::parse(args)? })
    }
}

fn is_plain_code(text: &str, variables: &Variables) -> bool {
    plain::starts_with_call(text) || plain::split_name(text).is_some_and(|(name, _)| variables.contains(name))
}

fn expression(text: &str) -> Result<Expr> {
    Ok(Expr::parse(text)?)
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_at(text.find([' ', '(']).unwrap_or(text.len()));
    (word, rest.trim_start())
}
