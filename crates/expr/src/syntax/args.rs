//! Calls, and their arguments in three levels.

use super::Expr;
use crate::{Error, Result};

/// `receiver.name@options(args)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// What stands before the dot.
    pub receiver: Option<Box<Expr>>,
    /// The function or verb.
    pub name: String,
    /// The letters after `@`.
    pub options: String,
    /// What stands in the parentheses.
    pub args: Args,
}

impl Call {
    /// Whether the call has the option `letter`.
    pub fn has(&self, letter: char) -> bool {
        self.options.contains(letter)
    }

    /// Fails if the call has an option that is not among the letters `allowed`.
    pub fn check_options(&self, allowed: &str) -> Result<()> {
        let unknown = self.options.chars().find(|letter| !allowed.contains(*letter));
        unknown.map_or(Ok(()), |letter| Err(Error::unknown_option(&self.name, letter, allowed)))
    }
}

/// Arguments: sections split by `;`, which hold items split by `,`, which hold places split by `:`.
///
/// An empty place is `None`. `f()` has no sections, and an empty section, as in `groups(;y)`, has no items.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Args(pub Vec<Vec<Vec<Option<Expr>>>>);

impl Args {
    /// Whether nothing stands in the parentheses.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The items of section `index`, from 0; none if there is no such section.
    pub fn section(&self, index: usize) -> &[Vec<Option<Expr>>] {
        self.0.get(index).map_or(&[], Vec::as_slice)
    }

    /// The expression in one place, each index from 0.
    pub fn get(&self, section: usize, item: usize, place: usize) -> Option<&Expr> {
        self.section(section).get(item)?.get(place)?.as_ref()
    }

    /// The arguments if they are just `a,b,…`, without `;`, `:` or an empty place.
    pub fn plain(&self) -> Option<Vec<&Expr>> {
        if self.0.len() > 1 {
            return None;
        }
        self.section(0).iter().map(|item| if let [Some(expr)] = &item[..] { Some(expr) } else { None }).collect()
    }

    /// Every expression, as they are written.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.0.iter().flatten().flatten().flatten()
    }

    /// The same shape, with `map` applied to every expression.
    pub fn try_map<E>(&self, mut map: impl FnMut(&Expr) -> Result<Expr, E>) -> Result<Args, E> {
        let mut map_item = |item: &Vec<Option<Expr>>| -> Result<Vec<_>, E> {
            item.iter().map(|place| place.as_ref().map(&mut map).transpose()).collect()
        };
        self.0.iter().map(|section| section.iter().map(&mut map_item).collect()).collect::<Result<_, E>>().map(Args)
    }
}

/// Collects the arguments `a,b,…`.
impl FromIterator<Expr> for Args {
    fn from_iter<I: IntoIterator<Item = Expr>>(exprs: I) -> Self {
        let items: Vec<_> = exprs.into_iter().map(|expr| vec![Some(expr)]).collect();
        Self(if items.is_empty() { Vec::new() } else { vec![items] })
    }
}
