//! Telling words and codes from numbers, dates and times that stayed text.

use std::collections::BTreeSet;

use super::moment::Moments;
use super::quantity::{PHONE_DIGITS, Quantities};
use crate::{TextKind, col};

/// What stands where a value is missing, besides punctuation alone and a spreadsheet's `#DIV/0!`.
const PLACEHOLDERS: [&str; 14] =
    ["na", "n/a", "n.a.", "nan", "nd", "n.d.", "nil", "null", "none", "missing", "unknown", "tbd", "\\n", "undefined"];

/// No number or date is spelled with more bytes.
const LONGEST: usize = 64;

/// So many different examples are kept of anything.
const EXAMPLES: usize = 6;

/// A tally of what the values of a text field look like. It does not depend on the order in which they came.
#[derive(Clone, Debug, Default)]
pub struct Looks {
    /// Values of digits alone, and whether any starts as only a code does: `007` or `+4930123`.
    digits: u64,
    has_padding: bool,
    /// The fewest and the most digits that those have.
    lengths: Option<(usize, usize)>,
    quantities: Quantities,
    moments: Moments,
    placeholders: u64,
    words: u64,
    /// Some of the placeholders and words.
    odd: Examples,
}

/// The least few of some texts, which are the same in whatever order they come.
#[derive(Clone, Debug, Default)]
pub(super) struct Examples {
    pub texts: BTreeSet<String>,
    pub has_more: bool,
}

impl Examples {
    pub fn add(&mut self, text: &str) {
        let is_full = self.texts.len() == EXAMPLES;
        if is_full && self.texts.last().is_some_and(|last| **last < *text) {
            self.has_more = true;
        } else if !self.texts.contains(text) {
            self.texts.insert(text.into());
            self.has_more |= is_full && self.texts.pop_last().is_some();
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.texts.iter().for_each(|text| self.add(text));
        self.has_more |= other.has_more;
    }
}

impl Looks {
    /// Those of one value.
    pub fn of(text: &str) -> Self {
        let mut looks = Self::default();
        looks.observe(text);
        looks
    }

    /// Takes in one value.
    pub fn observe(&mut self, text: &str) {
        let text = text.trim();
        let unsigned = text.strip_prefix('+').filter(|rest| rest.len() >= PHONE_DIGITS).unwrap_or(text);
        let digits = text.bytes().filter(u8::is_ascii_digit).count();
        if digits > 0 && digits == unsigned.len() {
            self.observe_integer(digits);
            self.has_padding |= text.len() > 1 && text.starts_with(['0', '+']);
        } else if text.len() > LONGEST {
            self.words += 1;
        } else if is_placeholder(text) {
            self.placeholders += 1;
            self.odd.add(text);
        } else if digits == 0 || !self.moments.observe(text) && !self.quantities.observe(text) {
            self.words += 1;
            self.odd.add(text);
        }
    }

    /// Takes in a value of so many digits, for a caller that has checked that it is one.
    pub(super) fn observe_integer(&mut self, len: usize) {
        self.digits += 1;
        self.note_lengths((len, len));
    }

    fn note_lengths(&mut self, (fewest, most): (usize, usize)) {
        self.lengths = Some(self.lengths.map_or((fewest, most), |own| (own.0.min(fewest), own.1.max(most))));
    }

    /// Takes in a value that its source holds as a number.
    pub(super) fn observe_number(&mut self) {
        self.quantities.count += 1;
    }

    /// Takes in the values that `other` has seen.
    pub fn merge(&mut self, other: &Self) {
        self.digits += other.digits;
        self.has_padding |= other.has_padding;
        other.lengths.into_iter().for_each(|lengths| self.note_lengths(lengths));
        self.quantities.merge(&other.quantities);
        self.moments.merge(&other.moments);
        self.placeholders += other.placeholders;
        self.words += other.words;
        self.odd.merge(&other.odd);
    }

    fn lookalikes(&self) -> u64 {
        self.digits + self.quantities.count + self.moments.count
    }

    /// Whether any value looks like a number, a date or a time.
    pub fn has_lookalikes(&self) -> bool {
        self.lookalikes() > 0
    }

    /// Whether any value looks like a number.
    pub fn has_numbers(&self) -> bool {
        self.digits + self.quantities.count > 0
    }

    /// Whether it has seen placeholders such as `NA` or `-` and nothing else, so that anything may follow.
    pub fn has_only_placeholders(&self) -> bool {
        self.placeholders > 0 && self.lookalikes() + self.words == 0
    }

    /// Whether most values that are not placeholders are words.
    pub fn is_mostly_words(&self) -> bool {
        self.words > self.lookalikes()
    }

    /// What the field called `name` is, given that it stays text.
    pub fn kind(&self, name: &str) -> TextKind {
        let field = col(name).to_string();
        let has_odd = self.placeholders + self.words > 0;
        let are_even = !has_odd && self.lengths.is_some_and(|(fewest, most)| fewest == most);
        let are_codes = self.digits == self.lookalikes() && (self.has_padding || are_even);
        let are_sortable = self.moments.count == self.lookalikes() && !has_odd && self.moments.sort_as_text();
        if self.lookalikes() == 0 || self.is_mostly_words() || are_codes || are_sortable {
            let advice = format!(
                "{field} is read as text because not all its values are plain numbers; \
                 to find the odd one, declare it, as in cursor(*,{field}:float)"
            );
            return if self.digits > 0 { TextKind::Codes { advice: advice.into() } } else { TextKind::Plain };
        }
        let (what, conversion) = if 2 * self.moments.count > self.lookalikes() {
            ("dates or times", self.moments.conversion(&field))
        } else {
            ("numbers", self.quantities.conversion(&field))
        };
        let (cause, loss) = match self.odd.texts.first() {
            Some(odd) => (format!("values such as {odd:?} among its {what}"), ", where those become null"),
            None => (format!("{what} in a spelling that is not guessed"), ""),
        };
        let advice = format!(
            "{field} is read as text because it holds {cause}; convert it{conversion}{loss}; \
             or for the order of text use string({field}), or declare it, as in cursor(*,{field}:string)"
        );
        self.lookalike(advice)
    }

    /// A lookalike with a reader's own `advice`.
    pub fn lookalike(&self, advice: String) -> TextKind {
        TextKind::Lookalike { advice: advice.into(), has_codes: self.digits > 0 }
    }
}

fn is_placeholder(text: &str) -> bool {
    let is_formula_error = text.starts_with('#') && (text.ends_with(['!', '?']) || text == "#N/A");
    is_formula_error
        || !text.contains(char::is_alphanumeric)
        || PLACEHOLDERS.iter().any(|word| word.eq_ignore_ascii_case(text))
}
