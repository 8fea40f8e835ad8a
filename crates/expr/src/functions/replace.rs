//! `replace`, of a text or of the matches of a regular expression.

use std::mem;
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::CallSite;
use crate::Result;
use crate::eval::search::Splitter;
use crate::eval::texts::append;
use crate::eval::{Cost, Node};
use crate::regexp::{Regex, Template};

pub(super) fn replace(site: &mut CallSite) -> Result<Node> {
    let [text, old, new] = site.exactly()?;
    let text = text.text("replace")?;
    let new = new.text("replace")?;
    if site.has('r') {
        return Ok(replace_matches(text, site.regex(&old)?, new));
    }
    Ok(Node::strict(Cost::High, [text, old.text("replace")?, new], DataType::Utf8, |[text, old, new], rows| {
        let most_bytes = text.text_bytes(rows.len).saturating_mul(new.text_bytes(1).max(1));
        let splitter = Splitter::new(&text, &old);
        let text = text.texts();
        let old = old.texts();
        let new = new.texts();
        if !rows.limit.allows(most_bytes) {
            let with_matches =
                |row, count: usize| text(row).len() + count * new(row).len().saturating_sub(old(row).len());
            let matches = |row| if old(row).is_empty() { 0 } else { text(row).matches(old(row)).count() };
            rows.check_size(|row| with_matches(row, text(row).len()), |row| with_matches(row, matches(row)))?;
        }
        rows.texts(|row, out| {
            if old(row).is_empty() {
                return out.extend_from_slice(text(row).as_bytes());
            }
            let glue = new(row).as_bytes();
            let mut is_first = true;
            splitter.split(row, old(row), |part| {
                if !mem::take(&mut is_first) {
                    append(out, glue);
                }
                append(out, part);
            });
        })
    }))
}

fn replace_matches(text: Node, regex: Arc<Regex>, new: Node) -> Node {
    Node::strict(Cost::High, [text, new], DataType::Utf8, move |[text, new], rows| {
        // A match becomes the template, in which each `$` may stand for as much as the match itself.
        let most_bytes = (text.text_bytes(rows.len) + rows.len).saturating_mul(2 * new.text_bytes(1) + 1);
        let is_constant = new.is_scalar();
        let text = text.texts();
        let new = new.texts();
        let mut searcher = regex.searcher();
        if !rows.limit.allows(most_bytes) {
            let groups = |row| new(row).bytes().filter(|byte| *byte == b'$').count();
            let bound = |row| text(row).len() * groups(row).max(1) + regex.most_matches(text(row)) * new(row).len();
            let size = |row| {
                let mut size = text(row).len();
                let groups = groups(row);
                searcher
                    .each(text(row), false, |span, _| size = size + new(row).len() + groups * span.len() - span.len());
                size
            };
            rows.check_size(bound, size)?;
        }
        let mut source = new(0);
        let mut template = Template::new(source, &regex);
        rows.texts(|row, out| {
            if !is_constant && source != new(row) {
                source = new(row);
                template = Template::new(source, &regex);
            }
            let text = text(row);
            let mut copied = 0;
            searcher.each(text, template.has_groups(), |span, groups| {
                append(out, &text.as_bytes()[copied..span.start]);
                template.write(out, text, groups);
                copied = span.end;
            });
            append(out, &text.as_bytes()[copied..]);
        })
    })
}
