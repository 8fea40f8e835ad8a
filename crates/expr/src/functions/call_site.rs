//! A call that is being bound, and the ways to read its arguments.

use std::array;
use std::sync::Arc;

use super::Function;
use crate::eval::{Binder, Node};
use crate::regexp::Regex;
use crate::{Call, Error, Expr, Result, Value};

/// A call of a known function. A receiver counts as the first argument, so `s.len()` is `len(s)`.
pub(super) struct CallSite<'a, 'b> {
    pub(super) binder: &'a mut Binder<'b>,
    pub(super) call: &'a Call,
    pub(super) function: &'static Function,
}

impl<'a> CallSite<'a, '_> {
    pub(super) fn name(&self) -> &'static str {
        self.function.name
    }

    pub(super) fn has(&self, option: char) -> bool {
        self.call.has(option)
    }

    /// The error that shows how the function is called.
    pub(super) fn usage(&self) -> Error {
        Error::arguments(self.name(), self.function.usage)
    }

    /// The error for an `option` that would change nothing without what it `needs`.
    pub(super) fn needless(&self, option: char, needs: &str) -> Error {
        Error::arguments(self.name(), format!("{needs} with @{option}"))
    }

    /// The one option among `letters` that the call has, if any.
    pub(super) fn one_of(&self, letters: &str) -> Result<Option<char>> {
        let mut given = letters.chars().filter(|letter| self.has(*letter));
        match (given.next(), given.next()) {
            (Some(a), Some(b)) => Err(Error::arguments(self.name(), format!("only one of @{a} and @{b}"))),
            (option, _) => Ok(option),
        }
    }

    /// The arguments, which must be of the form `a,b,…`.
    pub(super) fn exprs(&self) -> Result<Vec<&'a Expr>> {
        let plain = self.call.args.plain().ok_or_else(|| self.usage())?;
        Ok(self.call.receiver.as_deref().into_iter().chain(plain).collect())
    }

    pub(super) fn all(&mut self) -> Result<Vec<Node>> {
        self.exprs()?.into_iter().map(|expr| self.binder.bind(expr)).collect()
    }

    pub(super) fn exactly<const N: usize>(&mut self) -> Result<[Node; N]> {
        self.all()?.try_into().map_err(|_| self.usage())
    }

    /// `N` arguments, and one more that may be left out.
    pub(super) fn with_optional<const N: usize>(&mut self) -> Result<([Node; N], Option<Node>)> {
        let all = self.all()?;
        if !(N..=N + 1).contains(&all.len()) {
            return Err(self.usage());
        }
        Ok((array::from_fn(|index| all[index].clone()), all.get(N).cloned()))
    }

    /// An argument that must be a regular expression; the option `@c` makes it ignore case.
    pub(super) fn regex(&self, node: &Node) -> Result<Arc<Regex>> {
        let pattern = self.constant_text(node, "the pattern")?;
        Regex::compile(&pattern, self.has('c')).map_err(|error| Error::pattern(&pattern, error))
    }

    /// An argument that must be the same text in every row, such as a format.
    pub(super) fn constant_text(&self, node: &Node, role: &str) -> Result<String> {
        match node.folded()?.value() {
            Some(Value::Text(text)) => Ok(text),
            _ => Err(Error::arguments(self.name(), format!("constant text as {role}"))),
        }
    }

    /// An argument that must be the same number of decimal places in every row, from `least` to 38.
    pub(super) fn places(&self, node: &Node, least: i8) -> Result<i8> {
        let places = node.folded()?.value().and_then(|value| i8::try_from(value.as_int()?).ok());
        let expected = || Error::arguments(self.name(), format!("a constant number of places from {least} to 38"));
        places.filter(|places| (least..=crate::types::MAX_DIGITS).contains(places)).ok_or_else(expected)
    }
}
