//! Numbers as people format them, and the expression that reads them.

use super::looks::Examples;
use crate::spelling::parse_float;

const SYMBOLS: [char; 16] = ['$', '€', '£', '¥', '₹', '₩', '₽', '¢', '%', '‰', '°', '<', '>', '≤', '≥', '~'];

/// Any other letters make a code of a number, as in `12A`.
const UNITS: &str = "USD EUR GBP CHF JPY CNY CAD AUD INR SEK NOK DKK PLN BRL US$ R$ kr zł Kč 元 円 CR DR k K M bn \
    mg g kg t lb lbs oz mm cm m km mi ft in ml l ms s sec min h hr hrs days kB KB MB GB TB KiB MiB GiB W kW kWh °C °F";

/// What may stand between thousands, besides a point or a comma.
pub(super) const GROUP_MARKS: [&str; 5] = [" ", "\u{A0}", "\u{202F}", "'", "’"];

/// Phone numbers have at least so many digits.
pub(super) const PHONE_DIGITS: usize = 7;

/// The numbers in a text field, other than those of digits alone.
#[derive(Clone, Debug, Default)]
pub(super) struct Quantities {
    pub count: u64,
    /// Whether any is more than `number(x)` reads.
    is_formatted: bool,
    /// Whether any is negative in another way than by a leading hyphen: `(5)`, `5-` or `−5`.
    has_odd_sign: bool,
    has_exponent: bool,
    /// Whether some number cannot have a decimal point, and some no decimal comma.
    rules_out_point: bool,
    rules_out_comma: bool,
    units: Examples,
}

impl Quantities {
    /// Takes in `text`, which has a digit, if it is a number.
    pub fn observe(&mut self, text: &str) -> bool {
        // `12E4` is as likely a code.
        let is_code = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'E');
        if !is_code && parse_float(text.as_bytes()).is_some() {
            self.count += 1;
            self.has_exponent |= text.contains(['e', 'E']);
            self.rules_out_comma |= text.contains('.') && !is_number(text.trim_start_matches(['-', '+']), ',');
            return true;
        }
        let is_digit = |letter: char| letter.is_ascii_digit();
        let (Some(first), Some(last)) = (text.find(is_digit), text.rfind(is_digit)) else { return false };
        let first = first - usize::from(text[..first].ends_with('.'));
        let (before, digits, after) = (&text[..first], &text[first..=last], &text[last + 1..]);
        let is_sign = |letter: char| letter.is_whitespace() || "+-−()".contains(letter);
        let units = [before, after].map(|affix| affix.trim_matches(is_sign));
        let is_currency = |unit: &str| unit.len() > 1 && !unit.starts_with(char::is_lowercase) || unit == "kr";
        let is_unit = |unit: &str| UNITS.split(' ').any(|known| known == unit);
        let is_symbol = |unit: &str| unit.chars().all(|letter| SYMBOLS.contains(&letter) || is_sign(letter));
        // Only money has its unit in front, and `USD-12` is a code.
        let is_prefix = is_symbol(units[0]) || is_unit(units[0]) && is_currency(units[0]) && !before.ends_with('-');
        let (as_point, as_comma) = (is_number(digits, '.'), is_number(digits, ','));
        if !is_prefix || !(is_symbol(units[1]) || is_unit(units[1])) || !(as_point || as_comma) {
            return false;
        }
        self.count += 1;
        self.is_formatted = true;
        self.has_odd_sign |= before.contains(['(', '−']) || after.contains(['-', '−']);
        self.rules_out_point |= !as_point;
        self.rules_out_comma |= !as_comma;
        units.iter().filter(|unit| !unit.is_empty()).for_each(|unit| self.units.add(unit));
        true
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.is_formatted |= other.is_formatted;
        self.has_odd_sign |= other.has_odd_sign;
        self.has_exponent |= other.has_exponent;
        self.rules_out_point |= other.rules_out_point;
        self.rules_out_comma |= other.rules_out_comma;
        self.units.merge(&other.units);
    }

    /// How to convert `field`, as the rest of a sentence. It gives no expression that would misread a value.
    pub fn conversion(&self, field: &str) -> String {
        let units = &self.units.texts;
        let scales = |unit: &String| ["k", "K", "M", "bn", "CR", "DR"].contains(&&unit[..]);
        if !self.is_formatted {
            return format!(" with number({field})");
        } else if units.len() > 1 || units.iter().any(scales) {
            let units: Vec<_> = units.iter().map(String::as_str).collect();
            return format!(" with an expression that minds its units ({})", units.join(", "));
        } else if self.has_exponent || self.rules_out_point && self.rules_out_comma {
            return " with an expression that minds its several spellings".into();
        }
        let signed = match self.has_odd_sign {
            true => format!(r#"replace@r({field},"^(.*[(−].*|.*\d.*-)$","-$1")"#),
            false => field.into(),
        };
        // What is kept: the digits, the decimal mark, and a hyphen before them. A value with other letters stays unread.
        let unit = units.first().map_or(String::new(), |unit| format!("{}|", regex_syntax::escape(unit)));
        let bare = |group: char| format!(r#"replace@r({signed},"{unit}-\s*$|[\s+−()'’{group}]","")"#);
        let with_point = format!("number({})", bare(','));
        let with_comma = format!(r#"number(replace({},",","."))"#, bare('.'));
        match (self.rules_out_point, self.rules_out_comma) {
            (true, _) => format!(" with {with_comma}"),
            (_, true) => format!(" with {with_point}"),
            _ => format!(" with {with_point} (or, if a comma marks its decimals, with {with_comma})"),
        }
    }
}

/// Whether `digits` are a number with this decimal mark, and perhaps marks between its thousands.
fn is_number(digits: &str, point: char) -> bool {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let (whole, fraction) = digits.split_once(point).unwrap_or((digits, ""));
    let mut groups =
        whole.split(|letter| ".,".contains(letter) || GROUP_MARKS.iter().any(|mark| mark.starts_with(letter)));
    let lead = groups.next().unwrap_or_default();
    let Some(last) = groups.next_back() else { return is_digits(lead) && is_digits(fraction) };
    // In India all groups but the last have two digits.
    let is_grouped = (1..=3).contains(&lead.len())
        && !lead.starts_with('0')
        && last.len() == 3
        && groups.all(|group| (2..=3).contains(&group.len()) && is_digits(group));
    is_grouped && [lead, last, fraction].into_iter().all(is_digits)
}
