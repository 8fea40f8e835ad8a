//! Reads a call's arguments in the shapes that its form allows.

use cursorx::expr::{self, Args, Call, ExprKind};
use cursorx::{Expr, Named, Value};

use crate::Session;
use crate::error::{Fault, Result};

/// The places of one argument, such as `x:F`.
pub(crate) type Item = Vec<Option<Expr>>;

/// Whatever does not fit is an error that shows the right form.
#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a> {
    pub name: &'a str,
    pub options: &'a str,
    pub args: &'a Args,
    form: &'a str,
}

impl<'a> Arguments<'a> {
    pub fn of_call(call: &'a Call, form: &'a str) -> Self {
        Self { name: &call.name, options: &call.options, args: &call.args, form }
    }

    pub fn of_statement(name: &'a str, args: &'a Args, form: &'a str) -> Self {
        Self { name, options: "", args, form }
    }

    /// The same arguments, for a call that is short for one with `options`.
    pub fn with_options(self, options: &'a str) -> Self {
        Self { options, ..self }
    }

    pub fn wrong(self) -> Fault {
        expr::Error::arguments(self.name, self.form).into()
    }

    pub fn has(self, option: char) -> bool {
        self.options.contains(option)
    }

    /// What the one letter among `choices` that was given stands for.
    pub fn choice<T: Copy + Default>(self, choices: &[(char, T)]) -> Result<T> {
        let mut given = choices.iter().filter(|(letter, _)| self.has(*letter));
        match (given.next(), given.next()) {
            (Some((a, _)), Some((b, _))) => Err(Fault::usage(format!("the options @{a} and @{b} exclude each other"))),
            (only, _) => Ok(only.map_or_else(T::default, |(_, choice)| *choice)),
        }
    }

    pub fn at_most(self, sections: usize) -> Result<()> {
        if self.args.0.len() > sections { Err(self.wrong()) } else { Ok(()) }
    }

    pub fn items(self, section: usize) -> &'a [Item] {
        self.args.section(section)
    }

    /// `x,…`
    pub fn exprs(self, section: usize) -> Result<Vec<&'a Expr>> {
        self.items(section).iter().map(|item| self.single(item)).collect()
    }

    /// `x,…` with at least one.
    pub fn some_exprs(self, section: usize) -> Result<Vec<&'a Expr>> {
        Some(self.exprs(section)?).filter(|exprs| !exprs.is_empty()).ok_or_else(|| self.wrong())
    }

    /// `x`, or nothing.
    pub fn optional(self, section: usize) -> Result<Option<&'a Expr>> {
        let exprs = self.exprs(section)?;
        if exprs.len() > 1 { Err(self.wrong()) } else { Ok(exprs.first().copied()) }
    }

    /// `x`
    pub fn one(self, section: usize) -> Result<&'a Expr> {
        self.optional(section)?.ok_or_else(|| self.wrong())
    }

    /// Checks the `n` that esProc takes for a number of buffer rows or of threads, which the job's settings decide.
    ///
    /// It has no effect, so anything but a count there was meant for another place.
    pub fn check_hint(self, section: usize, session: &mut Session) -> Result<()> {
        let Some(hint) = self.optional(section)? else { return Ok(()) };
        match session.value(hint) {
            Ok(value) if value.is_null() || value.as_float().is_some_and(|count| count >= 0.0) => Ok(()),
            _ => Err(expr::Error::arguments(self.name, self.form).with_hint("n can only be a count").at(hint).into()),
        }
    }

    /// `x:F,…`
    pub fn fields(self, section: usize) -> Result<Vec<Named>> {
        self.fields_of(self.items(section))
    }

    pub fn fields_of(self, items: &[Item]) -> Result<Vec<Named>> {
        items.iter().map(|item| Named::from_item(item).ok_or_else(|| self.wrong())).collect()
    }

    /// `F,…`
    pub fn names(self, section: usize) -> Result<Vec<String>> {
        self.exprs(section)?.into_iter().map(|expr| self.field_name(expr)).collect()
    }

    /// A name, bare or as text.
    pub fn field_name(self, expr: &Expr) -> Result<String> {
        match &expr.kind {
            ExprKind::Name(name) | ExprKind::Literal(Value::Text(name)) => Ok(name.clone()),
            _ => Err(self.wrong().at(expr)),
        }
    }

    /// An item without `:`.
    pub fn single(self, item: &'a Item) -> Result<&'a Expr> {
        if let [Some(expr)] = &item[..] { Ok(expr) } else { Err(self.wrong()) }
    }

    /// `a:b:…`
    pub fn places(self, item: &'a [Option<Expr>]) -> Result<Vec<&'a Expr>> {
        item.iter().map(|place| place.as_ref().ok_or_else(|| self.wrong())).collect()
    }
}
