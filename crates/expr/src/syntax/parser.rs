//! Turns tokens into a tree, by precedence climbing.

use std::mem;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use super::lexer::{Token, keyword, tokenize};
use super::tree::precedence;
use super::{Args, BinaryOp, Call, Expr, ExprKind, Span, UnaryOp};
use crate::spelling::{parse_decimal, parse_float, parse_int};
use crate::stack::deeper;
use crate::{Error, ErrorKind, Result, Value};

/// How deeply parentheses, calls and prefix operators may nest in parsed text.
pub const MAX_NESTING: usize = 256;

/// How tall a parsed tree may be. Each operator of a chain such as `a+b+c` adds a level.
pub const MAX_HEIGHT: usize = 2048;

impl Expr {
    /// Parses one expression; `a=x, y` is a [`Sequence`](ExprKind::Sequence) even without parentheses.
    pub fn parse(text: &str) -> Result<Expr> {
        Parser::whole(text, |parser| parser.sequence(parser.start(), None))
    }
}

impl FromStr for Expr {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

impl Args {
    /// Parses what would stand between a call's parentheses, such as `a,b;sum(x):Total`.
    pub fn parse(text: &str) -> Result<Args> {
        Parser::whole(text, Parser::args)
    }
}

struct Parser {
    source: Arc<str>,
    tokens: Vec<(Token, Range<usize>)>,
    next: usize,
    nesting: usize,
    /// The height of the tallest tree finished within the current expression.
    height: usize,
}

impl Parser {
    fn whole<T>(text: &str, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let source = Arc::from(text);
        let mut parser = Self { tokens: tokenize(&source)?, source, next: 0, nesting: 0, height: 0 };
        let parsed = rule(&mut parser)?;
        if *parser.peek(0) == Token::End { Ok(parsed) } else { Err(parser.expected("an operator or the end")) }
    }

    fn sequence(&mut self, start: usize, close: Option<&'static str>) -> Result<Expr> {
        let mut steps = vec![self.expression(precedence::ASSIGN)?];
        while self.eat(",") {
            steps.push(self.expression(precedence::ASSIGN)?);
        }
        if let Some(close) = close {
            self.close(close)?;
        }
        if steps.len() == 1 { Ok(steps.remove(0)) } else { self.node(start, ExprKind::Sequence(steps)) }
    }

    /// An expression whose operators bind at least as tightly as `loosest`.
    fn expression(&mut self, loosest: u8) -> Result<Expr> {
        if self.nesting > MAX_NESTING {
            return Err(ErrorKind::TooDeep { limit: MAX_NESTING }.into());
        }
        self.nesting += 1;
        let siblings = mem::take(&mut self.height);
        let expr = deeper(|| self.operators(loosest));
        self.height = self.height.max(siblings);
        self.nesting -= 1;
        expr
    }

    fn operators(&mut self, loosest: u8) -> Result<Expr> {
        let operator = |symbol: &str| BinaryOp::ALL.into_iter().find(|op| op.symbol() == symbol);
        let start = self.start();
        let mut left = self.prefix()?;
        while let Token::Symbol(symbol) = *self.peek(0) {
            left = match (operator(symbol), symbol.strip_suffix('=')) {
                (Some(op), _) if op.precedence() >= loosest => {
                    self.next += 1;
                    let right = self.expression(op.precedence() + 1)?;
                    check_alternative(op, &left, &right)?;
                    self.node(start, ExprKind::Binary(op, left.into(), right.into()))?
                }
                (None, Some(update)) if loosest == precedence::ASSIGN => {
                    self.assignment(start, left, operator(update))?
                }
                _ => break,
            };
        }
        Ok(left)
    }

    fn assignment(&mut self, start: usize, target: Expr, update: Option<BinaryOp>) -> Result<Expr> {
        let ExprKind::Name(name) = target.kind.clone() else {
            return Err(self.expected("an operator").with_hint("only a name can be assigned; `==` compares"));
        };
        self.next += 1;
        let mut value = self.expression(precedence::ASSIGN)?;
        if let Some(op) = update {
            value = self.node(start, ExprKind::Binary(op, target.into(), value.into()))?;
        }
        self.node(start, ExprKind::Assign(name, value.into()))
    }

    fn prefix(&mut self) -> Result<Expr> {
        let start = self.start();
        let op = match self.peek(0) {
            // The sign is part of a number, or the least integer could not be written.
            Token::Symbol("-") if *self.peek(1) == Token::Number && !self.is_any(2, &[".", "(", "["]) => {
                self.next += 1;
                let number = self.number("-")?;
                return self.node(start, number);
            }
            Token::Symbol("-") => Some(UnaryOp::Neg),
            Token::Symbol("!") => Some(UnaryOp::Not),
            Token::Symbol("+") => None,
            _ => return self.postfix(),
        };
        self.next += 1;
        let operand = self.expression(precedence::PREFIX)?;
        match op {
            Some(op) => self.node(start, ExprKind::Unary(op, operand.into())),
            None => Ok(operand),
        }
    }

    fn postfix(&mut self) -> Result<Expr> {
        let start = self.start();
        let mut expr = self.primary()?;
        loop {
            let kind = if self.eat(".") {
                self.after_dot(expr.into())?
            } else if self.eat("(") {
                ExprKind::Index(expr.into(), self.sequence(self.start(), Some(")"))?.into())
            } else if self.eat("[") {
                ExprKind::Offset(expr.into(), self.sequence(self.start(), Some("]"))?.into())
            } else {
                return Ok(expr);
            };
            expr = self.node(start, kind)?;
        }
    }

    fn after_dot(&mut self, receiver: Box<Expr>) -> Result<ExprKind> {
        let start = self.start();
        Ok(match self.peek(0).clone() {
            Token::Word if self.at_call() => self.call(Some(receiver))?,
            Token::Word => ExprKind::Member(receiver, self.take().into()),
            Token::Quoted(name) => self.taking(ExprKind::Member(receiver, name)),
            _ if self.eat("(") => ExprKind::Map(receiver, self.sequence(start, Some(")"))?.into()),
            _ => return Err(self.expected("a name or `(` after the dot")),
        })
    }

    fn primary(&mut self) -> Result<Expr> {
        let start = self.start();
        let kind = match self.peek(0).clone() {
            Token::Word if self.at_call() => self.call(None)?,
            Token::Word => {
                let word = self.take();
                keyword(word).map_or_else(|| ExprKind::Name(word.into()), ExprKind::Literal)
            }
            Token::Number => self.number("")?,
            Token::Quoted(name) => self.taking(ExprKind::Name(name)),
            Token::Text(text) => self.taking(ExprKind::Literal(Value::Text(text))),
            Token::Mark => match (self.take()[1..].to_owned(), self.peek(0).clone()) {
                (mark, Token::Quoted(name)) if mark.is_empty() => self.taking(ExprKind::Marked(name)),
                (mark, _) if mark.is_empty() => ExprKind::RowNumber,
                (mark, _) => mark.parse().map_or(ExprKind::Marked(mark), ExprKind::Position),
            },
            _ if self.eat("~") => ExprKind::Row,
            _ if self.eat("(") => return self.sequence(start, Some(")")),
            _ if self.eat("[") => {
                let members = self.args()?;
                self.close("]")?;
                ExprKind::List(members)
            }
            _ => return Err(self.expected("a value")),
        };
        self.node(start, kind)
    }

    /// An integer too large for 64 bits is a decimal, so that it keeps its digits.
    fn number(&mut self, sign: &str) -> Result<ExprKind> {
        let text = format!("{sign}{}", self.text());
        let value = if text.contains(['.', 'e', 'E']) {
            parse_float(text.as_bytes()).map(Value::Float)
        } else {
            let large = || parse_decimal(text.as_bytes()).map(|(digits, scale)| Value::Decimal { digits, scale });
            parse_int(text.as_bytes()).map(Value::Int).or_else(large)
        };
        let value = value.ok_or_else(|| self.expected("a finite float or an integer of at most 38 digits"))?;
        Ok(self.taking(ExprKind::Literal(value)))
    }

    fn at_call(&self) -> bool {
        matches!(self.peek(1), Token::Options | Token::Symbol("("))
    }

    fn call(&mut self, receiver: Option<Box<Expr>>) -> Result<ExprKind> {
        let name = self.take().into();
        let options = if *self.peek(0) == Token::Options { self.take()[1..].into() } else { String::new() };
        if !self.eat("(") {
            return Err(self.expected("`(`"));
        }
        let args = self.args()?;
        self.close(")")?;
        Ok(ExprKind::Call(Call { receiver, name, options, args }))
    }

    fn args(&mut self) -> Result<Args> {
        let sections = self.separated(";", |parser| {
            let items = parser.separated(",", |parser| parser.separated(":", Self::place))?;
            Ok(if items == [[None]] { Vec::new() } else { items })
        })?;
        Ok(Args(if matches!(&sections[..], [only] if only.is_empty()) { Vec::new() } else { sections }))
    }

    fn place(&mut self) -> Result<Option<Expr>> {
        let ends = |ahead| *self.peek(ahead) == Token::End || self.is_any(ahead, &[":", ",", ";", ")", "]"]);
        let start = self.start();
        if ends(0) {
            Ok(None)
        } else if ends(1) && self.eat("*") {
            self.node(start, ExprKind::Star).map(Some)
        } else {
            self.expression(precedence::ASSIGN).map(Some)
        }
    }

    fn separated<T>(&mut self, separator: &str, rule: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut parts = vec![rule(self)?];
        while self.eat(separator) {
            parts.push(rule(self)?);
        }
        Ok(parts)
    }

    /// A node that spans from `start` to the last token taken.
    fn node(&mut self, start: usize, kind: ExprKind) -> Result<Expr> {
        self.height += 1;
        if self.height > MAX_HEIGHT {
            return Err(ErrorKind::TooDeep { limit: MAX_HEIGHT }.into());
        }
        Ok(Expr { kind, span: Some(Span::new(&self.source, start..self.tokens[self.next - 1].1.end)) })
    }

    fn peek(&self, ahead: usize) -> &Token {
        self.tokens.get(self.next + ahead).map_or(&Token::End, |(token, _)| token)
    }

    fn is_any(&self, ahead: usize, symbols: &[&str]) -> bool {
        matches!(self.peek(ahead), Token::Symbol(symbol) if symbols.contains(symbol))
    }

    fn start(&self) -> usize {
        self.tokens[self.next].1.start
    }

    fn text(&self) -> &str {
        &self.source[self.tokens[self.next].1.clone()]
    }

    fn take(&mut self) -> &str {
        self.next += 1;
        &self.source[self.tokens[self.next - 1].1.clone()]
    }

    fn taking(&mut self, kind: ExprKind) -> ExprKind {
        self.next += 1;
        kind
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let found = self.is_any(0, &[symbol]);
        self.next += usize::from(found);
        found
    }

    fn close(&mut self, bracket: &str) -> Result<()> {
        if self.eat(bracket) { Ok(()) } else { Err(self.expected(if bracket == ")" { "`)`" } else { "`]`" })) }
    }

    fn expected(&self, expected: &'static str) -> Error {
        let found = if *self.peek(0) == Token::End { "the end".into() } else { format!("`{}`", self.text()) };
        let span = Span::new(&self.source, self.tokens[self.next].1.clone());
        let error = Error::new(ErrorKind::Syntax { expected, found }).at_span(Some(&span));
        let follows_word = self.next > 0 && self.tokens[self.next - 1].0 == Token::Word;
        match self.text().to_lowercase().as_str() {
            "and" | "or" => error.with_hint("the logical operators are `&&` and `||`"),
            "as" => error.with_hint("`x:F` gives `x` the name F"),
            "asc" | "desc" => error.with_hint("a sort goes upwards, or with `-x` downwards"),
            _ if follows_word && matches!(self.peek(0), Token::Word | Token::Number) => {
                error.with_hint("a name with spaces goes in single quotes, as in 'unit price'")
            }
            _ => error,
        }
    }
}

/// `x=="a" || "b"` reads well, but is true in every row.
fn check_alternative(op: BinaryOp, left: &Expr, right: &Expr) -> Result<()> {
    let is_logical = matches!(op, BinaryOp::And | BinaryOp::Or);
    let is_comparison = matches!(left.kind, ExprKind::Binary(BinaryOp::Eq | BinaryOp::Ne, ..));
    let is_value = matches!(right.kind, ExprKind::Literal(Value::Text(_) | Value::Int(_) | Value::Float(_)));
    if !(is_logical && is_comparison && is_value) {
        return Ok(());
    }
    let error = Error::new(ErrorKind::Syntax { expected: "a condition", found: format!("the constant {right}") });
    Err(error.at(right).with_hint("compare again, or write [a,b].contain(x)"))
}
