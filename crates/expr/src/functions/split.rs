//! Text to lists: `split` and `regex`.

use arrow::array::ArrayRef;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;

use super::CallSite;
use crate::eval::search::Splitter;
use crate::eval::texts::append;
use crate::eval::{Cost, Limit, Members, Node, Rows, text_column};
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
        let splitter = Splitter::new(&text, &separator);
        let text = text.texts();
        let separator = separator.texts();
        lists_of_text(rows, |row, parts| {
            match (text(row), separator(row)) {
                ("", _) => {}
                (text, "") => text.split_inclusive(|_| true).for_each(|letter| parts.push(letter.as_bytes())),
                (_, separator) => splitter.split(row, separator, |part| parts.push(part)),
            }
            true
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
            let Some(groups) = searcher.first(text(row)) else { return false };
            for group in wanted.clone() {
                match groups.get(group) {
                    Some(span) => parts.push(&text(row).as_bytes()[span]),
                    None => parts.push_null(),
                }
            }
            true
        })
    }))
}

/// The members of all the lists so far.
struct Parts {
    bytes: Vec<u8>,
    offsets: Vec<i32>,
    missing: Vec<usize>,
    limit: Limit,
    /// The size at which a member found no room.
    refused: Option<usize>,
}

impl Parts {
    fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    fn push(&mut self, part: &[u8]) {
        let size = self.bytes.len() + size_of_val(&self.offsets[..]) + part.len();
        if self.limit.allows(size) {
            append(&mut self.bytes, part);
            self.offsets.push(self.bytes.len() as i32);
        } else {
            self.refused = Some(size);
        }
    }

    fn push_null(&mut self) {
        self.missing.push(self.len());
        self.push(b"");
    }
}

/// `fill` appends the members of a row, or says with `false` that its list is null.
fn lists_of_text(rows: Rows, mut fill: impl FnMut(usize, &mut Parts) -> bool) -> Result<ArrayRef> {
    let mut parts =
        Parts { bytes: Vec::new(), offsets: vec![0], missing: Vec::new(), limit: rows.limit, refused: None };
    let mut missing = Vec::new();
    let offsets = rows.offsets(size_of::<i32>(), |row| {
        if !fill(row, &mut parts) {
            missing.push(row);
        }
        parts.refused.map_or(Ok(()), |size| parts.limit.check(size))?;
        Ok(parts.len())
    })?;
    let nulls = Rows::new(parts.len(), None).without(&parts.missing).nulls;
    let values = text_column(OffsetBuffer::new(parts.offsets.into()), parts.bytes, nulls)?;
    Members { offsets, values, nulls: rows.without(&missing).nulls }.into_list()
}
