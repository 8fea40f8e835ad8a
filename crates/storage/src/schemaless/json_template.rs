//! Most lines of a JSON Lines file differ only in their values. What lies between those is parsed once, and then compared.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::json_value::Members;

/// An object's line with its values taken out.
#[derive(Default)]
pub(super) struct Template<'a> {
    /// What comes before each value, and after the last.
    leads: Vec<&'a str>,
    end: &'a str,
    /// The values of the latest line.
    pub values: Vec<&'a str>,
}

impl<'a> Template<'a> {
    /// Parses `line` in full and takes its form. Gives the names of its members.
    pub fn learn(&mut self, line: &'a str) -> serde_json::Result<impl Iterator<Item = Cow<'a, str>>> {
        let Members(members) = serde_json::from_str(line)?;
        self.leads.clear();
        self.values.clear();
        self.end = line;
        for (_, value) in &members {
            let (lead, rest) = self.end.split_at(value.get().as_ptr().addr() - self.end.as_ptr().addr());
            self.leads.push(lead);
            self.values.push(value.get());
            self.end = &rest[value.get().len()..];
        }
        Ok(members.into_iter().map(|(name, _)| name))
    }

    /// Finds the values of `line`, if it has the same form.
    pub fn fit(&mut self, line: &'a str) -> Option<()> {
        let mut rest = line;
        for (lead, value) in self.leads.iter().zip(&mut self.values) {
            rest = rest.strip_prefix(lead)?;
            (*value, rest) = rest.split_at(plain_len(rest.as_bytes()).or_else(|| value_len(rest))?);
        }
        (rest == self.end && !rest.is_empty()).then_some(())
    }
}

/// The length of the value that `text` starts with.
fn value_len(text: &str) -> Option<usize> {
    let value: &RawValue = serde::Deserialize::deserialize(&mut serde_json::Deserializer::from_str(text)).ok()?;
    (value.get().as_ptr() == text.as_ptr()).then_some(value.get().len())
}

/// The same, for text without escapes and numbers without exponents.
#[inline]
fn plain_len(text: &[u8]) -> Option<usize> {
    let digits =
        |from: usize| Some(text[from..].iter().take_while(|byte| byte.is_ascii_digit()).count()).filter(|&len| len > 0);
    if let [b'"', inner @ ..] = text {
        let len = plain_text_len(inner)?;
        return (inner[len] == b'"').then_some(len + 2);
    }
    let sign = usize::from(text.first() == Some(&b'-'));
    let whole = sign + digits(sign).filter(|&len| len == 1 || text[sign] != b'0')?;
    let len = if text.get(whole) == Some(&b'.') { whole + 1 + digits(whole + 1)? } else { whole };
    (!text.get(len)?.eq_ignore_ascii_case(&b'e')).then_some(len)
}

/// Where the first quote, backslash or control character is.
#[inline]
fn plain_text_len(text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 0xFF;
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES * 0x80);
    let (words, rest) = text.as_chunks();
    let in_words = words.iter().enumerate().find_map(|(at, word)| {
        let word = u64::from_le_bytes(*word);
        let found =
            below(word, b' ') | below(word ^ (ONES * u64::from(b'"')), 1) | below(word ^ (ONES * u64::from(b'\\')), 1);
        (found != 0).then(|| 8 * at + found.trailing_zeros() as usize / 8)
    });
    in_words.or_else(|| Some(8 * words.len() + rest.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_fits_only_if_the_parser_finds_the_same_values() {
        let pieces = ["0", "12", "-", ".", "e", "\"", "\"", "\\", "é", "\t", " ", "null", "[", "]", ",", "}"];
        let (mut random, mut fitted) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..30_000 {
            let value: String = (0..random.usize(..6)).map(|_| *random.choice(&pieces).unwrap()).collect();
            let (line, mut known, mut fresh) =
                (format!(r#"{{"a": {value},"b":1}}"#), Template::default(), Template::default());
            assert_eq!(known.learn(r#"{"a": 5,"b":"x"}"#).unwrap().count(), 2);
            if known.fit(&line).is_some() {
                assert!(fresh.learn(&line).is_ok(), "{line}");
                assert_eq!(known.values, fresh.values);
                fitted += 1;
            }
        }
        assert!(fitted > 1000);
    }
}
