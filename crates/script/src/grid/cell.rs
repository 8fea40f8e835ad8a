//! What the text of one cell means.

use cursorx::Expr;
use cursorx::expr::{Args, Span};

use super::Address;
use crate::Error;
use crate::error::{Fault, Result};

/// A cell that is not blank.
pub(crate) struct Cell {
    pub address: Address,
    pub name: String,
    pub text: String,
    pub code: Code,
}

pub(crate) enum Code {
    Constant,
    Comment,
    /// `=x`
    Compute(Expr),
    /// `>x`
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
    pub fn parse(address: Address, text: String) -> Result<Self, Error> {
        Self::new(address, Code::parse(&text), text)
    }

    pub fn parse_expression(text: &str) -> Result<Self, Error> {
        let code =
            if text.starts_with(['=', '>', '$']) { Code::parse(text) } else { expression(text).map(Code::Compute) };
        Self::new(Address::default(), code, text.into())
    }

    fn new(address: Address, code: Result<Code>, text: String) -> Result<Self, Error> {
        let cell = Self { address, name: address.to_string(), text, code: Code::Comment };
        match code {
            Ok(code) => Ok(Self { code, ..cell }),
            Err(fault) => Err(Error::new(&cell, fault)),
        }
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
    fn parse(text: &str) -> Result<Self> {
        let after = |sign: char| text.strip_prefix(sign).map(|rest| rest.strip_prefix(sign).unwrap_or(rest));
        if text.starts_with('/') {
            return Ok(Self::Comment);
        } else if let Some(rest) = after('=') {
            return expression(rest).map(Self::Compute);
        } else if let Some(rest) = after('>') {
            return expression(rest).map(Self::Do);
        } else if let Some(rest) = text.strip_prefix('$') {
            return Self::query(rest);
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
            ("goto" | "try" | "fork" | "func" | "end" | "clear", _) => {
                return Err(Fault::usage(format!("`{word}` is not supported; for text, write '{word}")));
            }
            _ => Self::Constant,
        })
    }

    fn query(text: &str) -> Result<Self> {
        let named = text.strip_prefix('(').and_then(|rest| rest.split_once(')'));
        let (database, text) = named.map_or((None, text), |(name, sql)| (Some(name.trim().into()), sql));
        let is_outside_quotes = |sql: &str| sql.matches('\'').count().is_multiple_of(2);
        let end = text.match_indices(';').map(|(at, _)| at).find(|at| is_outside_quotes(&text[..*at]));
        let (sql, args) = end.map_or((text, ""), |end| (&text[..end], &text[end + 1..]));
        Ok(Self::Query { database, sql: sql.trim().into(), args: Args::parse(args)? })
    }
}

fn expression(text: &str) -> Result<Expr> {
    Ok(Expr::parse(text)?)
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_at(text.find([' ', '(']).unwrap_or(text.len()));
    (word, rest.trim_start())
}
