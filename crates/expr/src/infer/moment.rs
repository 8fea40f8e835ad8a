//! Dates and times in any spelling, and the patterns that read them.

use super::looks::Examples;
use crate::spelling::{MONTHS, WEEKDAYS};

/// The dates and times in a text field.
#[derive(Clone, Debug, Default)]
pub(super) struct Moments {
    pub count: u64,
    /// Their patterns, with the day first where either it or the month could be.
    patterns: Examples,
    rules_out_day_first: bool,
    rules_out_month_first: bool,
    /// Whether some time is no time of day, as `25:10` is not.
    has_durations: bool,
    /// Whether some value has its parts in another order than from the largest down, or at less than full width.
    is_unsortable: bool,
    /// What follows the seconds of those with a zone: how many digits, and which zone.
    zones: Examples,
    /// The latest value that began with its year and had no zone. Others of its form have nothing new to show.
    usual: String,
}

/// One value, taken apart.
#[derive(Default)]
struct Spelled<'a> {
    /// The pattern, with `{}` for each of the `numbers`.
    pattern: String,
    /// Those of the date, whose roles are not known until all are.
    numbers: Vec<&'a str>,
    has_month_name: bool,
    hour: Option<&'a str>,
    has_half_day: bool,
    fraction: &'a str,
    zone: &'a str,
}

impl Moments {
    /// Takes in `text` if it is a date or a time.
    pub fn observe(&mut self, text: &str) -> bool {
        let is_alike = |(own, usual): (u8, u8)| own == usual || own.is_ascii_digit() && usual.is_ascii_digit();
        if text.len() == self.usual.len() && text.bytes().zip(self.usual.bytes()).all(is_alike) {
            self.count += 1;
            return true;
        }
        let Some(spelled) = Spelled::of(text) else { return false };
        let Some(roles) = spelled.roles() else { return false };
        let exceeds = |digits: &str, most: u32| digits.parse().is_ok_and(|number: u32| number > most);
        if let (["dd", "MM", ..], [first, second, ..]) = (roles, &spelled.numbers[..]) {
            if exceeds(first, 31) || exceeds(second, 31) || exceeds(first, 12) && exceeds(second, 12) {
                return false;
            }
            self.rules_out_day_first |= exceeds(second, 12);
            self.rules_out_month_first |= exceeds(first, 12);
        }
        let pattern = roles.iter().fold(spelled.pattern.clone(), |pattern, role| pattern.replacen("{}", role, 1));
        self.count += 1;
        self.patterns.add(&if spelled.has_half_day { pattern.replace("HH", "hh") } else { pattern });
        self.has_durations |= roles.is_empty() && spelled.hour.is_some_and(|hour| exceeds(hour, 23));
        self.is_unsortable |= !matches!(roles, [] | ["yyyy", "MM", "dd"])
            || spelled.has_half_day
            || spelled.numbers.iter().skip(1).chain(&spelled.hour).any(|digits| digits.len() != 2);
        let digits = if spelled.zone.is_empty() { 0 } else { spelled.fraction.len() };
        self.zones.add(&format!("{digits}{}", spelled.zone));
        if roles == ["yyyy", "MM", "dd"] && spelled.zone.is_empty() {
            text.clone_into(&mut self.usual);
        }
        true
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.patterns.merge(&other.patterns);
        self.rules_out_day_first |= other.rules_out_day_first;
        self.rules_out_month_first |= other.rules_out_month_first;
        self.has_durations |= other.has_durations;
        self.is_unsortable |= other.is_unsortable;
        self.zones.merge(&other.zones);
    }

    /// Whether the order of their text is that of time.
    pub fn sort_as_text(&self) -> bool {
        let mut pairs = self.patterns.texts.iter().zip(self.patterns.texts.iter().skip(1));
        let only_grow = pairs.all(|(shorter, longer)| longer.starts_with(shorter));
        !self.is_unsortable && self.zones.texts.len() == 1 && only_grow && !self.patterns.has_more
    }

    /// How to convert `field`, as the rest of a sentence.
    pub fn conversion(&self, field: &str) -> String {
        let patterns = &self.patterns.texts;
        let has_any = |letter: char| patterns.iter().any(|pattern| pattern.contains(letter));
        if self.has_durations {
            return format!(r#" with {field}.split(":").(number(~)*power(60.0,1-#)).sum()"#);
        } else if self.patterns.has_more || self.rules_out_day_first && self.rules_out_month_first {
            return " with an expression that minds its several spellings".into();
        }
        let function = match (has_any('M'), has_any('m')) {
            (true, true) => "datetime",
            (true, false) => "date",
            (false, _) => "time",
        };
        let reading = |is_month_first: bool| {
            let call = |pattern: &String| {
                let swaps = is_month_first && pattern.starts_with("dd") && !pattern.contains("MMM");
                let pattern =
                    if swaps { pattern.replacen("MM", "dd", 1).replacen("dd", "MM", 1) } else { pattern.clone() };
                format!("{function}({field},\"{pattern}\")")
            };
            let calls: Vec<_> = patterns.iter().map(call).collect();
            if calls.len() == 1 { calls.concat() } else { format!("ifn({})", calls.join(",")) }
        };
        let (day_first, month_first) = (reading(false), reading(true));
        if self.rules_out_day_first {
            format!(" with {month_first}")
        } else if self.rules_out_month_first || day_first == month_first {
            format!(" with {day_first}")
        } else {
            format!(" with {day_first} (or, if the month comes first, with {month_first})")
        }
    }
}

impl<'a> Spelled<'a> {
    /// Goes through `text` a run of digits or letters at a time. `None` at anything that no date or time holds.
    fn of(text: &'a str) -> Option<Self> {
        let mut this = Self::default();
        let mut rest = text;
        while let Some(first) = rest.chars().next() {
            let is_offset = this.hour.is_some() && "+-".contains(first) && rest.len() <= "+00:00".len();
            if is_offset || this.hour.is_some() && rest == "Z" {
                this.pattern.push('X');
                this.zone = std::mem::take(&mut rest);
            } else if first.is_ascii_digit() {
                this.take_number(&mut rest)?;
            } else if first.is_ascii_alphabetic() {
                this.take_word(take_run(&mut rest, u8::is_ascii_alphabetic))?;
            } else if " ,./-:年月日".contains(first) {
                this.pattern.push(first);
                rest = &rest[first.len_utf8()..];
            } else {
                return None;
            }
        }
        Some(this)
    }

    /// Takes a number of the date, or the whole of a time.
    fn take_number(&mut self, rest: &mut &'a str) -> Option<()> {
        let digits = take_run(rest, u8::is_ascii_digit);
        let starts_time = rest.starts_with(':') && digits.len() <= 3;
        if !starts_time {
            self.pattern += "{}";
            self.numbers.push(digits);
            return Some(());
        }
        self.hour.replace(digits).is_none().then_some(())?;
        self.pattern += "HH";
        for part in [":mm", ":ss"] {
            let Some(after) = rest.strip_prefix(':') else { break };
            *rest = after;
            (take_run(rest, u8::is_ascii_digit).len() == 2).then_some(())?;
            self.pattern += part;
        }
        if let [mark @ (b'.' | b','), b'0'..=b'9', ..] = *rest.as_bytes() {
            *rest = &rest[1..];
            self.fraction = take_run(rest, u8::is_ascii_digit);
            self.pattern.extend([char::from(mark), 'S']);
        }
        Some(())
    }

    fn take_word(&mut self, word: &'a str) -> Option<()> {
        let is = |other: &str| word.eq_ignore_ascii_case(other);
        let is_among = |names: &[&str]| names.iter().any(|name| is(name) || is(&name[..3]));
        let is_zone = self.hour.is_some() && (word == "UTC" || (3..=4).contains(&word.len()) && word.ends_with('T'));
        if is_among(&MONTHS) {
            self.has_month_name = true;
            self.pattern += "MMM";
        } else if is_among(&WEEKDAYS) {
            self.pattern += "E";
        } else if self.hour.is_some() && (is("AM") || is("PM")) {
            self.has_half_day = true;
            self.pattern += "a";
        } else if is_zone || ["T", "at", "st", "nd", "rd", "th"].contains(&word) {
            self.zone = if is_zone { word } else { self.zone };
            self.pattern += &format!("'{word}'");
        } else {
            return None;
        }
        Some(())
    }

    /// What each of the date's numbers is, if together they can be a date.
    fn roles(&self) -> Option<&'static [&'static str]> {
        let widths: Vec<_> = self.numbers.iter().map(|digits| digits.len()).collect();
        let is_month = |at: usize| self.numbers[at].parse().is_ok_and(|month: u8| (1..=12).contains(&month));
        // Versions such as 1.2.10 have points too, but pad nothing.
        let may_be_version = self.pattern == "{}.{}.{}" && widths[..2] != [2, 2];
        Some(match (self.has_month_name, &widths[..]) {
            (false, []) if self.hour.is_some() => &[],
            (false, [4, 1 | 2, 1 | 2]) => &["yyyy", "MM", "dd"],
            (false, [1 | 2, 1 | 2, 4]) => &["dd", "MM", "yyyy"],
            (false, [1 | 2, 1 | 2, 2]) if !may_be_version => &["dd", "MM", "yy"],
            (false, [1 | 2, 4]) if self.pattern == "{}/{}" && is_month(0) => &["MM", "yyyy"],
            (true, [1 | 2, 4]) => &["dd", "yyyy"],
            (true, [4, 1 | 2]) => &["yyyy", "dd"],
            (true, [1 | 2, 2]) => &["dd", "yy"],
            (true, [4]) => &["yyyy"],
            (true, [2]) if self.pattern == "MMM-{}" => &["yy"],
            (true, [1 | 2]) => &["dd"],
            _ => return None,
        })
    }
}

fn take_run<'a>(rest: &mut &'a str, belongs: fn(&u8) -> bool) -> &'a str {
    let (run, after) = rest.split_at(rest.bytes().take_while(belongs).count());
    *rest = after;
    run
}
