//! Choosing how to read a field of text: the first reading, in order of preference, that accepts every value seen.

use std::mem::discriminant;
use std::sync::LazyLock;

use arrow::datatypes::DataType;

use super::looks::Looks;
use super::reading::{NullWords, Numbers, Patterns, Reading, has_long_plus};
use crate::spelling::Pattern;
use crate::types::{MAX_DIGITS, TimeForm};
use crate::{TextKind, col};

/// Spellings of dates other than the standard one. Those that could be each other's day and month are neighbours.
const DATE_PATTERNS: [&str; 14] = [
    "yyyy-MM-dd",
    "dd/MM/yyyy",
    "MM/dd/yyyy",
    "dd.MM.yyyy",
    "MM.dd.yyyy",
    "dd-MM-yyyy",
    "MM-dd-yyyy",
    "yyyy/MM/dd",
    "yyyy.MM.dd",
    "dd-MMM-yyyy",
    "dd MMM yyyy",
    "MMM dd, yyyy",
    "dd MMMM yyyy",
    "MMMM dd, yyyy",
];
const TIME_PATTERNS: [&str; 6] = [" HH:mm:ss", " HH:mm", " hh:mm:ss a", " hh:mm a", " HH:mm:ss.SSS", ""];

/// Every reading that a guess may choose, narrowest first.
static CANDIDATES: LazyLock<Vec<Reading>> = LazyLock::new(|| {
    let numbers = |point, is_grouped| Numbers { point, is_strict: true, is_grouped, takes_long_plus: true };
    let patterns = |date: &str, times: &[&str]| {
        Some(times.iter().filter_map(|time| Pattern::new(&format!("{date}{time}")).ok()).collect::<Patterns>())
    };
    let mut all = vec![Reading::Int(numbers(b'.', false))];
    for numbers in [numbers(b'.', false), numbers(b',', false), numbers(b'.', true), numbers(b',', true)] {
        all.extend([Reading::Float(numbers), Reading::Decimal(numbers, 0)]);
    }
    all.extend([Reading::Bool, Reading::Date(None)]);
    all.extend(TimeForm::ALL.map(|form| Reading::DateTime(None, form)));
    all.extend([TimeForm::PLAIN, TimeForm::NANOS].map(|form| Reading::Time(None, form)));
    all.extend(DATE_PATTERNS.map(|date| Reading::Date(patterns(date, &[""]))));
    all.extend(DATE_PATTERNS.map(|date| Reading::DateTime(patterns(date, &TIME_PATTERNS), TimeForm::PLAIN)));
    all.push(Reading::Time(patterns("HH:mm:ss", &[""]), TimeForm::PLAIN));
    all
});

/// What the values of one field have shown so far. It does not depend on the order in which they came.
#[derive(Clone)]
pub struct TextEvidence {
    is_declared: bool,
    is_mark_stated: bool,
    /// Those of the `CANDIDATES` that are allowed and have accepted every value, in their order.
    candidates: Vec<&'static Reading>,
    has_values: bool,
    /// Words such as `NA` and `NaN`, which are text unless there are values too.
    has_words: bool,
    /// Whether anything is spelled otherwise than we would write it.
    pub is_untidy: bool,
    numerals: Numerals,
    looks: Looks,
}

/// What is seen of the values that are numbers.
#[derive(Clone, Copy, Default)]
struct Numerals {
    has_point: bool,
    has_comma: bool,
    has_negative: bool,
    has_long_plus: bool,
    /// Whether one is spelled as no pair of numbers is, as `-2,5` and `7,05` are, and one not as a price.
    has_comma_of_no_pair: bool,
    has_other_than_cents: bool,
    with_point: Digits,
    with_comma: Digits,
}

/// The most digits on each side of a decimal mark.
#[derive(Clone, Copy, Default)]
struct Digits {
    whole: i8,
    places: i8,
}

/// What the rest of a table says of its decimal mark.
#[derive(Clone, Copy)]
pub struct Surroundings {
    /// The first byte of what separates the fields.
    pub separator: u8,
    /// Whether some field can only have a decimal point, and some only a decimal comma.
    pub has_points: bool,
    pub has_commas: bool,
}

/// How to read a field.
#[derive(Clone)]
pub struct Choice {
    pub reading: Reading,
    pub text: TextKind,
    /// Whether it is text only because the day and the month are still open.
    pub is_ambiguous: bool,
}

impl From<Reading> for Choice {
    fn from(reading: Reading) -> Self {
        Self { reading, text: TextKind::Plain, is_ambiguous: false }
    }
}

impl From<TextKind> for Choice {
    fn from(text: TextKind) -> Self {
        Self { text, ..Reading::Text.into() }
    }
}

impl TextEvidence {
    /// None yet, for a field that may have been `declared`, in a file whose decimal `mark` may have been stated.
    pub fn new(declared: Option<&DataType>, mark: Option<u8>) -> Self {
        let is_allowed = |reading: &&Reading| {
            declared.is_none_or(|declared| is_of_type(reading, declared))
                && mark.zip(reading.decimal_mark()).is_none_or(|(stated, own)| stated == own)
        };
        Self {
            is_declared: declared.is_some(),
            is_mark_stated: mark.is_some(),
            candidates: CANDIDATES.iter().filter(is_allowed).collect(),
            has_values: false,
            has_words: false,
            is_untidy: false,
            numerals: Numerals::default(),
            looks: Looks::default(),
        }
    }

    /// A copy to observe further values with, and then to be merged. It counts none of those seen so far.
    pub fn fork(&self) -> Self {
        Self { looks: Looks::default(), ..self.clone() }
    }

    /// Takes in one value that is not null.
    pub fn observe(&mut self, value: &[u8], null_words: &NullWords) {
        let text = value.trim_ascii();
        self.is_untidy |= text.len() < value.len();
        let is_null_word = null_words.contains(text);
        let is_integer = matches!(text, [b'1'..=b'9', ..]) && text.len() < 16 && text.iter().all(u8::is_ascii_digit);
        if is_integer && self.candidates.last().is_some_and(|last| last.numbers().is_some()) && !is_null_word {
            // By far the commonest case: every kind of number accepts it, and only those are left.
            self.has_values = true;
            self.numerals.observe_integer(text.len() as i8);
            return self.looks.observe_integer(text.len());
        } else if is_null_word && null_words.stated.is_some() {
            self.is_untidy = true;
            return;
        }
        self.looks.observe(&String::from_utf8_lossy(text));
        if is_null_word || text.is_empty() {
            self.has_words = true;
            self.is_untidy = true;
            return;
        }
        self.narrow(text);
    }

    /// Drops the candidates that do not accept `text`.
    fn narrow(&mut self, text: &[u8]) {
        let mut kept = 0;
        for at in 0..self.candidates.len() {
            let candidate = self.candidates[at];
            let is_implied = self.candidates[..kept].iter().any(|earlier| earlier.implies(candidate, text));
            let accepts = match self.as_declared(candidate) {
                _ if is_implied => true,
                Reading::Decimal(numbers, _) => numbers
                    .decimal(text)
                    .inspect(|&(digits, places)| self.numerals.digits(numbers.point).observe(digits, places))
                    .is_some(),
                // `12:30` may as well be a score or a duration.
                Reading::Time(None, _) if !self.is_declared && text.len() < "00:00:00".len() => false,
                reading => reading.accepts(text),
            };
            if accepts {
                self.candidates[kept] = candidate;
                kept += 1;
            }
        }
        let is_number = kept > 0 && self.candidates[0].numbers().is_some();
        if is_number && !text.iter().any(u8::is_ascii_digit) {
            self.has_words = true;
        } else {
            self.has_values = true;
        }
        if is_number {
            self.numerals.observe(text);
        }
        // A value that misses a declared type is no evidence, but an error once its row is read.
        if kept > 0 || !self.is_declared {
            self.candidates.truncate(kept);
        }
    }

    /// A declared number may be spelled in ways that a guess leaves to text, as `007` is.
    fn as_declared(&self, candidate: &Reading) -> Reading {
        let mut reading = candidate.clone();
        reading.numbers_mut().into_iter().for_each(|numbers| numbers.is_strict = !self.is_declared);
        reading
    }

    /// Takes in the values that `other` has seen.
    pub fn merge(&mut self, other: &Self) {
        let is_shared = |own: &&Reading| other.candidates.iter().any(|other| std::ptr::eq(*own, *other));
        // Parts that disagree about a declared type's spelling leave it to the reader to find the odd value.
        if !self.is_declared || self.candidates.iter().any(is_shared) {
            self.candidates.retain(is_shared);
        }
        self.has_values |= other.has_values;
        self.has_words |= other.has_words;
        self.is_untidy |= other.is_untidy;
        self.numerals.merge(&other.numerals);
        self.looks.merge(&other.looks);
    }

    /// Whether it is plainly words, so that further values need not be looked at.
    pub fn is_final(&self) -> bool {
        self.candidates.is_empty() && self.looks.is_mostly_words()
    }

    /// Whether it has seen only such as `NA` or `-`, which say nothing of the numbers or dates that may follow.
    pub fn has_only_placeholders(&self) -> bool {
        !self.is_declared && self.looks.has_only_placeholders()
    }

    /// What the field called `name` is if it is read as text.
    pub fn text_kind(&self, name: &str) -> TextKind {
        self.looks.kind(name)
    }

    fn allows_mark(&self, mark: u8) -> bool {
        self.candidates.iter().any(|reading| reading.decimal_mark() == Some(mark))
    }

    /// The mark that its numbers hold, and that can only be their decimal mark.
    pub fn sure_mark(&self) -> Option<u8> {
        match (self.allows_mark(b'.'), self.allows_mark(b',')) {
            (true, false) => self.numerals.has_point.then_some(b'.'),
            (false, true) => self.numerals.has_comma.then_some(b','),
            _ => None,
        }
    }

    /// Whether later values could change what the earlier ones mean, as `1.234,5` would `1.234` among semicolons.
    pub fn is_open(&self, separator: u8) -> bool {
        let has_mark = self.numerals.has_point || self.numerals.has_comma;
        separator == b';' && has_mark && self.allows_mark(b'.') && self.allows_mark(b',')
            || self.day_or_month().is_some()
    }

    /// The two patterns that read every value, one with the day first and one with the month.
    fn day_or_month(&self) -> Option<[&Pattern; 2]> {
        let [one, other] = [0, 1].map(|at| self.candidates.get(at)?.first_pattern());
        let (one, other) = one.zip(other).filter(|_| self.has_values)?;
        (one.as_str().starts_with("dd") && other.as_str().starts_with("MM")).then_some([one, other])
    }

    /// The choice for the field called `name`. A decimal gets the `scale` that was declared, or else the data's.
    pub fn choose(&self, name: &str, scale: Option<i8>, around: Surroundings) -> Choice {
        let text = || Choice::from(self.text_kind(name));
        if let Some([one, other]) = self.day_or_month() {
            let kind = if one.has_time() { "datetime" } else { "date" };
            let field = col(name);
            let advice = format!(
                "the dates in {field} could be {one} or {other}; say which, as in cursor(*,{field}:{kind}:\"{one}\")"
            );
            return Choice { is_ambiguous: true, ..self.looks.lookalike(advice).into() };
        }
        match self.candidates.first() {
            _ if !self.is_declared && !self.has_values && !self.has_words => Reading::Null.into(),
            Some(_) if !self.is_declared && !self.has_values => text(),
            Some(Reading::Bool) if !self.is_declared && self.has_words => text(),
            Some(first) if first.numbers().is_some() => self.choose_numbers(name, scale, around).unwrap_or_else(text),
            Some(first) => self.as_declared(first).into(),
            None => text(),
        }
    }

    /// `None` if the values are better left as text.
    fn choose_numbers(&self, name: &str, scale: Option<i8>, around: Surroundings) -> Option<Choice> {
        let mark = match self.decimal_mark(around) {
            Some(mark) => mark,
            // A declared number is read in the plain way, and a value that is not so spelled is an error.
            None if self.is_declared => return Some(self.plain_number(scale).into()),
            None if self.numerals.has_point && self.allows_mark(b'.') && self.allows_mark(b',') => {
                let field = col(name);
                let advice = format!(
                    "{field} is read as text because its points could mark thousands or decimals; convert it with \
                     number(replace({field},\".\",\"\")) (or, if they mark decimals, with number({field}))"
                );
                return Some(self.looks.lookalike(advice).into());
            }
            None => return None,
        };
        let mut numerals = self.numerals;
        let Digits { whole, places } = *numerals.digits(mark);
        let mut fitting = self.candidates.iter().filter(|reading| reading.decimal_mark().is_none_or(|own| own == mark));
        let mut reading = match (self.as_declared(fitting.next()?), fitting.next()) {
            (Reading::Decimal(numbers, _), _) if self.is_declared => Reading::Decimal(numbers, scale.unwrap_or(places)),
            (reading, _) if self.is_declared => reading,
            _ if numerals.has_long_plus && !numerals.has_negative && places == 0 => return None,
            // A float would take an id that ends in enough zeros, but would neither print nor add it as one.
            (Reading::Float(_), Some(&&Reading::Decimal(numbers, _))) if places == 0 && whole > 18 => {
                Reading::Decimal(numbers, 0)
            }
            (Reading::Decimal(..), _) if whole + places > MAX_DIGITS => return None,
            (Reading::Decimal(numbers, _), _) => Reading::Decimal(numbers, places),
            (reading, _) => reading,
        };
        reading.numbers_mut()?.takes_long_plus = numerals.has_long_plus || numerals.has_negative || places > 0;
        Some(reading.into())
    }

    fn plain_number(&self, scale: Option<i8>) -> Reading {
        match self.candidates[0] {
            Reading::Decimal(..) => {
                Reading::Decimal(Numbers::DECLARED, scale.unwrap_or(self.numerals.with_point.places))
            }
            _ => Reading::Float(Numbers::DECLARED),
        }
    }

    /// The decimal mark, unless the values could as well be other numbers, or no numbers.
    fn decimal_mark(&self, around: Surroundings) -> Option<u8> {
        let Numerals { has_point, has_comma, has_comma_of_no_pair, has_other_than_cents, .. } = self.numerals;
        let first = self.candidates[0].numbers()?;
        let expects_commas = around.has_commas || around.separator == b';' && !around.has_points;
        match self.sure_mark() {
            _ if self.is_mark_stated => Some(self.candidates.iter().find_map(|own| own.decimal_mark()).unwrap_or(b'.')),
            Some(b',') if !self.is_declared && around.separator != b';' && !first.is_grouped => {
                // `10,12` may be a pair of numbers, all the more where commas need no quotes.
                let is_amount = around.separator == b',' || has_comma_of_no_pair || !has_other_than_cents;
                (is_amount && !around.has_points).then_some(b',')
            }
            Some(mark) => Some(mark),
            // Only marks between thousands make them numbers, and no decimal mark shows that they are such.
            None if first.is_grouped => None,
            None if has_point => (!expects_commas).then_some(b'.'),
            None if has_comma => (expects_commas && !around.has_points).then_some(b','),
            None => Some(first.point),
        }
    }
}

/// Whether `reading` gives the `declared` type, whose scale and form are left open, unless it is an instant.
fn is_of_type(reading: &Reading, declared: &DataType) -> bool {
    let own = reading.data_type();
    discriminant(&own) == discriminant(declared) && TimeForm::of(&own).is_instant >= TimeForm::of(declared).is_instant
}

impl Numerals {
    fn digits(&mut self, mark: u8) -> &mut Digits {
        if mark == b'.' { &mut self.with_point } else { &mut self.with_comma }
    }

    fn observe_integer(&mut self, len: i8) {
        self.with_point.whole = self.with_point.whole.max(len);
        self.with_comma.whole = self.with_comma.whole.max(len);
        self.has_other_than_cents = true;
    }

    fn observe(&mut self, text: &[u8]) {
        let comma = text.iter().position(|&byte| byte == b',');
        let fraction = comma.map_or(&[][..], |comma| &text[comma + 1..]);
        self.has_point |= text.contains(&b'.');
        self.has_comma |= comma.is_some();
        self.has_negative |= text.starts_with(b"-");
        self.has_long_plus |= has_long_plus(text);
        self.has_comma_of_no_pair |= comma.is_some() && text.starts_with(b"-") || matches!(fraction, [b'0', _, ..]);
        self.has_other_than_cents |= fraction.len() != 2;
    }

    fn merge(&mut self, other: &Self) {
        self.has_point |= other.has_point;
        self.has_comma |= other.has_comma;
        self.has_negative |= other.has_negative;
        self.has_long_plus |= other.has_long_plus;
        self.has_comma_of_no_pair |= other.has_comma_of_no_pair;
        self.has_other_than_cents |= other.has_other_than_cents;
        self.with_point.merge(other.with_point);
        self.with_comma.merge(other.with_comma);
    }
}

impl Digits {
    fn observe(&mut self, digits: i128, places: i8) {
        let whole = digits.unsigned_abs().checked_ilog10().map_or(0, |log| log as i8 + 1) - places;
        self.merge(Self { whole, places });
    }

    fn merge(&mut self, other: Self) {
        self.whole = self.whole.max(other.whole);
        self.places = self.places.max(other.places);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_implied_reading_accepts_the_value() {
        for text in ["-1.5", "2,5", "2024-02-29", "2024-02-29 23:59:01"].map(str::as_bytes) {
            let accepting = || CANDIDATES.iter().filter(|reading| reading.accepts(text));
            let implied: Vec<_> =
                CANDIDATES.iter().filter(|later| accepting().any(|reading| reading.implies(later, text))).collect();
            assert!(!implied.is_empty() && implied.iter().all(|reading| reading.accepts(text)), "{text:?}");
        }
    }
}
