//! What `replace@r` puts in place of a match.

use std::mem;

use regex_automata::util::interpolate;

use super::{Groups, Regex};
use crate::eval::texts::append;

/// Text with references to groups, such as `$1`, `${1}` and `$name`.
#[derive(Default)]
pub(crate) struct Template {
    /// Each group, with the text before it.
    pieces: Vec<(String, usize)>,
    end: String,
}

impl Template {
    pub(crate) fn new(template: &str, regex: &Regex) -> Self {
        let mut pieces = Vec::new();
        let mut end = String::new();
        let note_group = |group, before: &mut String| pieces.push((mem::take(before), group));
        interpolate::string(&with_braces(template), note_group, |name| regex.group_named(name), &mut end);
        Self { pieces, end }
    }

    pub(crate) fn has_groups(&self) -> bool {
        !self.pieces.is_empty()
    }

    #[inline]
    pub(crate) fn write(&self, out: &mut Vec<u8>, text: &str, groups: &Groups) {
        for (before, group) in &self.pieces {
            append(out, before.as_bytes());
            append(out, &text.as_bytes()[groups.get(*group).unwrap_or_default()]);
        }
        append(out, self.end.as_bytes());
    }
}

/// `template` with `$1` as `${1}`. The `regex` crate would take `$1x` for a group called `1x`, and put in nothing.
fn with_braces(template: &str) -> String {
    let brace = |text: &str| {
        let mut pieces = text.split('$');
        let start = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(start, |all, piece| match piece.split_at(piece.bytes().take_while(u8::is_ascii_digit).count()) {
            ("", rest) => format!("{all}${rest}"),
            (number, rest) => format!("{all}${{{number}}}{rest}"),
        })
    };
    template.split("$$").map(brace).collect::<Vec<_>>().join("$$")
}
