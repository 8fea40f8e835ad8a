//! Text to lists: `split` and `regex`.

use std::sync::Arc;

use arrow::array::{Array, ArrayBuilder, ArrayRef, StringBuilder};
use arrow::datatypes::DataType;

use super::CallSite;
use crate::eval::{Cost, Limit, Members, Node, Rows};
use crate::{Result, types};

pub(super) fn split(site: &mut CallSite) -> Result<Node> {
    let ([text], separator) = site.with_optional()?;
    let separator = match (separator, site.has('c')) {
        (Some(_), true) => return Err(site.usage()),
        (Some(separator), false) => separator.text("split")?,
        (None, by_comma) => Node::literal(if by_comma { "," } else { "" }),
    };
    let operands = [text.text("split")?, separator];
    Ok(Node::strict(Cost::High, operands, types::list(&DataType::Utf8), |[text, separator], rows| {
        let text = text.texts();
        let separator = separator.texts();
        lists_of_text(rows, |row, parts| {
            match (text(row), separator(row)) {
                ("", _) => {}
                (text, "") => parts.extend(text.split_inclusive(|_| true).map(Some))?,
                // Searching for a character needs none of the set-up that a word does.
                (text, separator) if let &[byte] = separator.as_bytes() => {
                    parts.extend(text.split(char::from(byte)).map(Some))?
                }
                (text, separator) => parts.extend(text.split(separator).map(Some))?,
            }
            Ok(true)
        })
    }))
}

/// `s.regex(p)`: the groups of the first match, or the match itself if the pattern has none.
pub(super) fn captures(site: &mut CallSite) -> Result<Node> {
    let [text, pattern] = site.exactly()?;
    let regex = site.regex(&pattern)?;
    Ok(Node::strict(Cost::High, [text.text("regex")?], types::list(&DataType::Utf8), move |[text], rows| {
        let text = text.texts();
        let mut searcher = regex.searcher();
        let wanted = usize::from(regex.groups() > 1)..regex.groups();
        lists_of_text(rows, |row, parts| {
            let Some(groups) = searcher.first(text(row)) else { return Ok(false) };
            parts.extend(wanted.clone().map(|group| groups.get(group).map(|span| &text(row)[span])))?;
            Ok(true)
        })
    }))
}

/// The members of all the lists so far.
struct Parts {
    texts: StringBuilder,
    limit: Limit,
}

impl Parts {
    #[inline]
    fn extend<'a>(&mut self, parts: impl Iterator<Item = Option<&'a str>>) -> Result<()> {
        for part in parts {
            let held = self.texts.values_slice().len() + size_of_val(self.texts.offsets_slice());
            self.limit.check(held + part.map_or(0, str::len))?;
            self.texts.append_option(part);
        }
        Ok(())
    }
}

/// `fill` appends the members of a row, or says with `false` that its list is null.
fn lists_of_text(rows: Rows, mut fill: impl FnMut(usize, &mut Parts) -> Result<bool>) -> Result<ArrayRef> {
    let mut parts = Parts { texts: StringBuilder::new(), limit: rows.limit };
    let mut missing = Vec::new();
    let offsets = rows.offsets(size_of::<i32>(), |row| {
        if !fill(row, &mut parts)? {
            missing.push(row);
        }
        Ok(parts.texts.len())
    })?;
    let values: Arc<dyn Array> = Arc::new(parts.texts.finish());
    Members { offsets, values, nulls: rows.without(&missing).nulls }.into_list()
}
