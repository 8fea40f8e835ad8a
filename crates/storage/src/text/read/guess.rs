//! Choosing how to read a field: the first reading, in order of preference, that accepts every value seen.

use std::sync::LazyLock;

use cursorx_core::{Error, Result};
use cursorx_expr::TextKind;
use cursorx_expr::spelling::Pattern;

use super::quantities::{Look, look};
use super::reading::{NullWords, Numbers, Patterns, Reading};
use crate::{FieldSpec, FieldType};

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
    let [point, comma] = [b'.', b','].map(|point| Numbers { point, is_strict: true, is_grouped: false });
    let patterns = |date: &str, times: &[&str]| {
        Some(times.iter().filter_map(|time| Pattern::new(&format!("{date}{time}")).ok()).collect::<Patterns>())
    };
    let mut all = vec![
        Reading::Int(point),
        Reading::Float(point),
        Reading::Decimal(point, 0),
        Reading::Float(comma),
        Reading::Decimal(comma, 0),
    ];
    for grouped in [point, comma].map(|plain| Numbers { is_grouped: true, ..plain }) {
        all.extend([Reading::Float(grouped), Reading::Decimal(grouped, 0)]);
    }
    all.extend([Reading::Bool, Reading::Date(None), Reading::DateTime(None), Reading::Time(None)]);
    all.extend(DATE_PATTERNS.map(|date| Reading::Date(patterns(date, &[""]))));
    all.extend(DATE_PATTERNS.map(|date| Reading::DateTime(patterns(date, &TIME_PATTERNS))));
    all.push(Reading::Time(patterns("HH:mm:ss", &[""])));
    all
});

/// The bits of the `CANDIDATES` that are numbers, of the usual decimal, and of those with thousands marks and a decimal point or comma.
const NUMBERS: u64 = 0b1_1111_1111;
const PLAIN_DECIMAL: u64 = 0b0_0000_0100;
const GROUPED_POINT: u64 = 0b0_0110_0000;
const GROUPED_COMMA: u64 = 0b1_1000_0000;

/// The later candidates that are sure to accept `text` if the one `at` does, and need not be tried.
fn implied(at: u32, text: &[u8]) -> u64 {
    const LOOSE_DATE: u64 = 1 << 13;
    const LOOSE_DATETIME: u64 = LOOSE_DATE << DATE_PATTERNS.len();
    match &CANDIDATES[at as usize] {
        Reading::Float(numbers) | Reading::Decimal(numbers, _) if !numbers.is_grouped => 1 << (at + 4),
        Reading::Date(None) => LOOSE_DATE | LOOSE_DATETIME,
        Reading::DateTime(None) if matches!(text, [.., b' ', _, _, b':', _, _, b':', _, _]) => LOOSE_DATETIME,
        _ => 0,
    }
}

/// What the values of one field have shown so far. It does not depend on the order in which they came.
#[derive(Clone)]
pub(super) struct Evidence {
    declared: Option<FieldType>,
    /// A bit for each of the `CANDIDATES` that is allowed and has accepted every value.
    alive: u64,
    has_values: bool,
    /// Words such as `NA` and `NaN`, which are text unless there are values too.
    has_words: bool,
    /// Whether anything is spelled otherwise than we would write it.
    pub is_untidy: bool,
    /// Whether some value is all digits, some may have a point between thousands, and some number's point cannot be such.
    has_digits: bool,
    has_grouping: bool,
    has_sure_point: bool,
    /// Whether some value holds a point, and some a comma.
    has_marks: [bool; 2],
    /// Whether a value of each [`Look`] has come.
    looks: [bool; 4],
    places: i8,
    whole_digits: i8,
}

/// A field's reading, and its metadata.
pub(super) struct Choice {
    pub reading: Reading,
    pub text: TextKind,
    /// Whether the day and the month are still open.
    pub is_ambiguous: bool,
}

impl Choice {
    pub fn plain(reading: Reading) -> Self {
        Self { reading, text: TextKind::Plain, is_ambiguous: false }
    }
}

/// The reading that a declaration settles by itself, without a look at the data.
pub(super) fn declared_reading(spec: &FieldSpec, decimal_comma: Option<bool>) -> Result<Option<Reading>> {
    let numbers =
        Numbers { point: if decimal_comma == Some(true) { b',' } else { b'.' }, is_strict: false, is_grouped: false };
    let patterns = |format: &String| Ok::<_, Error>(Some(Patterns::from([Pattern::new(format)?])));
    Ok(Some(match (spec.declared, &spec.format) {
        (Some(FieldType::Text), None) => Reading::Text,
        (Some(FieldType::Int), None) => Reading::Int(numbers),
        (Some(FieldType::Date), Some(format)) => Reading::Date(patterns(format)?),
        (Some(FieldType::DateTime), Some(format)) => Reading::DateTime(patterns(format)?),
        (Some(FieldType::Time), Some(format)) => Reading::Time(patterns(format)?),
        (Some(FieldType::Decimal), Some(scale)) if scale.parse().is_ok_and(|scale: i8| (0..=38).contains(&scale)) => {
            return Ok(None);
        }
        (_, None) => return Ok(None),
        (_, Some(format)) => {
            return Err(Error::usage(format!(
                "{format:?} is no format for this type: dates and times take a pattern, and a decimal a scale from 0 to 38"
            )));
        }
    }))
}

impl Evidence {
    /// None yet, for a field that may have been `declared`, in a file whose numbers may have one of these `points`.
    pub fn new(declared: Option<FieldType>, points: &[u8]) -> Self {
        let is_allowed = |reading: &Reading| match (reading, declared) {
            (Reading::Float(numbers) | Reading::Decimal(numbers, _), _) if !points.contains(&numbers.point) => false,
            (_, None) => true,
            (Reading::Float(_), Some(FieldType::Float)) | (Reading::Decimal(..), Some(FieldType::Decimal)) => true,
            (Reading::Date(_), Some(FieldType::Date)) | (Reading::DateTime(_), Some(FieldType::DateTime)) => true,
            (Reading::Time(_), Some(FieldType::Time)) | (Reading::Bool, Some(FieldType::Bool)) => true,
            _ => false,
        };
        let allowed = CANDIDATES
            .iter()
            .enumerate()
            .filter(|(_, reading)| is_allowed(reading))
            .fold(0, |bits, (at, _)| bits | 1 << at);
        let [has_values, has_words, is_untidy, has_digits, has_grouping, has_sure_point] = [false; 6];
        Self {
            declared,
            alive: allowed,
            has_values,
            has_words,
            is_untidy,
            has_digits,
            has_grouping,
            has_sure_point,
            has_marks: [false; 2],
            looks: [false; 4],
            places: 0,
            whole_digits: 0,
        }
    }

    /// Whether no further value can change the choice.
    pub fn is_final(&self) -> bool {
        self.alive == 0 && self.looks[Look::Other as usize]
    }

    fn candidate(&self, at: u32) -> Reading {
        let mut reading = CANDIDATES[at as usize].clone();
        if let Reading::Float(numbers) | Reading::Decimal(numbers, _) = &mut reading {
            numbers.is_strict = self.declared.is_none();
        }
        reading
    }

    /// Takes in one value that is not null.
    pub fn observe(&mut self, value: &[u8], null_words: &NullWords) {
        let text = value.trim_ascii();
        let is_digits = !text.is_empty() && text.iter().all(u8::is_ascii_digit);
        self.has_digits |= is_digits;
        if null_words.contains(text) || text.is_empty() {
            self.has_words |= null_words.stated.is_none() || text.is_empty();
            self.is_untidy = true;
            return;
        }
        self.is_untidy |= text.len() < value.len();
        if is_digits && text.len() < 16 && text[0] != b'0' && self.alive & NUMBERS != 0 {
            // By far the commonest case: every kind of number accepts it.
            (self.alive, self.has_values, self.whole_digits) =
                (self.alive & NUMBERS, true, self.whole_digits.max(text.len() as i8));
            self.looks[Look::Plain as usize] = true;
            return;
        }

        self.has_marks.iter_mut().zip(b".,").for_each(|(has, mark)| *has = *has || text.contains(mark));
        let (mut untried, mut accepting) = (self.alive, 0);
        while untried != 0 {
            let at = untried.trailing_zeros();
            untried &= untried - 1;
            let accepts = match self.candidate(at) {
                Reading::Decimal(numbers, _) => numbers
                    .decimal(text)
                    .inspect(|&(digits, places)| self.note_decimal(digits, places, numbers.point))
                    .is_some(),
                // `12:30` may as well be a score or a duration.
                Reading::Time(None) if self.declared.is_none() && text.len() < 8 => false,
                reading => reading.accepts(text),
            };
            accepting |= if accepts { (1 << at | implied(at, text)) & self.alive } else { 0 };
            untried &= !accepting;
        }
        if !self.looks[Look::Other as usize] {
            self.looks[if accepting & PLAIN_DECIMAL != 0 { Look::Plain } else { look(text) } as usize] = true;
        }
        let is_word = accepting & NUMBERS != 0 && !text.iter().any(u8::is_ascii_digit);
        (self.has_words, self.has_values) = (self.has_words | is_word, self.has_values | !is_word);
        // A value that misses a declared type is no evidence, but an error once its row is read.
        if accepting != 0 || self.declared.is_none() {
            self.alive = accepting;
        }
    }

    fn note_decimal(&mut self, digits: i128, places: i8, point: u8) {
        let whole_digits = digits.unsigned_abs().checked_ilog10().map_or(0, |log| log as i8 + 1) - places;
        (self.places, self.whole_digits) = (self.places.max(places), self.whole_digits.max(whole_digits));
        if point == b'.' && places > 0 {
            *if places == 3 && (1..=3).contains(&whole_digits) {
                &mut self.has_grouping
            } else {
                &mut self.has_sure_point
            } = true;
        }
    }

    pub fn merge(&mut self, other: &Self) {
        // Parts that disagree about a declared type's spelling leave it to the reader to find the odd value.
        let both = self.alive & other.alive;
        self.alive = if both == 0 && self.declared.is_some() { self.alive | other.alive } else { both };
        self.has_values |= other.has_values;
        self.has_words |= other.has_words;
        self.is_untidy |= other.is_untidy;
        self.has_digits |= other.has_digits;
        self.has_grouping |= other.has_grouping;
        self.has_sure_point |= other.has_sure_point;
        let flags = self.has_marks.iter_mut().chain(&mut self.looks);
        flags.zip(other.has_marks.iter().chain(&other.looks)).for_each(|(own, other)| *own |= other);
        (self.places, self.whole_digits) = (self.places.max(other.places), self.whole_digits.max(other.whole_digits));
    }

    /// Whether its numbers can only have a decimal comma.
    pub fn needs_comma(&self) -> bool {
        self.alive != 0
            && self.has_values
            && !self.has_doubtful_groups()
            && CANDIDATES[self.alive.trailing_zeros() as usize].has_decimal_comma()
    }

    /// Whether only thousands marks make the values numbers, and no decimal mark shows that they are such: `4,000` may be 4.
    fn has_doubtful_groups(&self) -> bool {
        let [as_point, as_comma] = [GROUPED_POINT, GROUPED_COMMA].map(|readings| self.alive & readings != 0);
        let is_proved = as_point != as_comma && self.has_marks[usize::from(as_comma)];
        self.alive != 0 && self.alive & !(GROUPED_POINT | GROUPED_COMMA) == 0 && !is_proved
    }

    /// Whether the values are quantities that no reading takes, such as `$5`.
    fn has_formatted_numbers(&self) -> bool {
        let [plain, formatted, placeholder, other] = self.looks;
        !other && (formatted || plain && placeholder)
    }

    /// Whether it has seen only words such as `NA`, which are text unless a number or a date is still to come.
    pub fn has_only_words(&self) -> bool {
        self.declared.is_none() && self.has_words && !self.has_values
    }

    /// Whether later values could change what the earlier ones mean, as `1.234,5` would `1.234`.
    pub fn is_open(&self) -> bool {
        self.has_grouping && !self.has_sure_point && self.alive & GROUPED_COMMA != 0 && self.alive & GROUPED_POINT != 0
            || self.is_ambiguous()
    }

    fn is_ambiguous(&self) -> bool {
        self.choose("", None, false).is_ambiguous
    }

    /// The choice for the field called `name`, in a file where other fields have decimal commas or do not.
    pub fn choose(&self, name: &str, scale: Option<i8>, beside_commas: bool) -> Choice {
        let plain = Choice::plain;
        let text = |advice: Option<String>| Choice {
            text: advice.map_or(TextKind::Plain, |advice| TextKind::Codes { advice: advice.into() }),
            ..plain(Reading::Text)
        };
        let doubtful = |advice: String| Choice {
            text: TextKind::Lookalike { advice: advice.into(), has_codes: self.has_digits },
            ..plain(Reading::Text)
        };
        let is_text = self.declared.is_none() && (!self.has_values || self.alive == 0 || self.has_doubtful_groups());
        if is_text && self.has_formatted_numbers() {
            return doubtful(format!(
                "{name} is read as text because it holds numbers with units or thousands marks, or cells such as #DIV/0!; \
                 convert it, as in number({name},\"#,##0.00\"), or declare it, as in cursor(*,{name}:string)"
            ));
        } else if is_text {
            let hint = self.has_digits.then(|| format!("{name} is read as text because not all its values are plain numbers; to find the odd one, declare it, as in cursor(*,{name}:float)"));
            return if self.has_values || self.has_words { text(hint) } else { plain(Reading::Null) };
        }
        let first = self.alive.trailing_zeros();
        let next = (self.has_values && self.alive >> first & 2 != 0).then(|| self.candidate(first + 1));
        let mut reading = self.candidate(first);
        if let Reading::Float(numbers) | Reading::Decimal(numbers, _) = &mut reading {
            numbers.is_grouped &= !self.has_doubtful_groups();
        }
        match (reading, next) {
            (Reading::Date(Some(one)), Some(Reading::Date(Some(other))))
            | (Reading::DateTime(Some(one)), Some(Reading::DateTime(Some(other))))
                if one[0].to_string().starts_with("dd") && other[0].to_string().starts_with("MM") =>
            {
                let (one, other, kind) = (&one[0], &other[0], if one[0].has_time() { "datetime" } else { "date" });
                let hint = format!(
                    "the dates in {name} could be {one} or {other}; say which, as in cursor(*,{name}:{kind}:\"{one}\")"
                );
                Choice { is_ambiguous: true, ..doubtful(hint) }
            }
            (Reading::Float(Numbers { point: b'.', .. }), _)
                if beside_commas && self.has_grouping && !self.has_sure_point && self.declared.is_none() =>
            {
                doubtful(format!(
                    "the points in {name} could mark decimals or thousands, since other fields have decimal commas; declare it as a float, or use number(replace({name},\".\",\"\"))"
                ))
            }
            // A float would take an id that ends in enough zeros, but would neither print nor add it as one.
            (Reading::Float(_), Some(Reading::Decimal(numbers, _)))
                if self.declared.is_none() && self.places == 0 && (19..=38).contains(&self.whole_digits) =>
            {
                plain(Reading::Decimal(numbers, 0))
            }
            (Reading::Bool, _) if self.has_words && self.declared.is_none() => text(None),
            (Reading::Decimal(..), _) if self.places + self.whole_digits > 38 && self.declared.is_none() => text(None),
            (Reading::Decimal(numbers, _), _) => plain(Reading::Decimal(numbers, scale.unwrap_or(self.places))),
            (reading, _) => plain(reading),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_implied_reading_accepts_the_value() {
        for text in ["-1.5", "2,5", "2024-02-29", "2024-02-29 23:59:01"].map(str::as_bytes) {
            let accepting = CANDIDATES.iter().zip(0..).filter(|(reading, _)| reading.accepts(text));
            let (all, implied) = accepting.fold((0, 0), |(all, any), (_, at)| (all | 1 << at, any | implied(at, text)));
            assert!(implied != 0 && implied & !all == 0, "{text:?}");
        }
    }
}
