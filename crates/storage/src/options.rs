//! How to read text, as a caller states it.

use std::path::PathBuf;

use cursorx_core::{Error, Result};

/// What is `None` is guessed, or has its default.
#[derive(Clone, Debug, Default)]
pub(crate) struct TextOptions {
    pub header: bool,
    pub separator: Option<String>,
    /// Whether commas are expected, whatever the file's name.
    pub csv: Option<bool>,
    pub encoding: Option<String>,
    pub all_text: bool,
    pub decimal_comma: Option<bool>,
    pub null_words: Option<Vec<String>>,
    pub skip_lines: Option<usize>,
    pub footer: Option<usize>,
    pub comment: Option<String>,
    /// `Some(None)` says that nothing is quoted.
    pub quote: Option<Option<char>>,
    pub escape: Option<char>,
    pub rejects: Option<PathBuf>,
}

impl TextOptions {
    pub fn check(&self) -> Result<()> {
        let separator = self.separator.as_deref();
        separator.map_or(Ok(()), check_separator)?;
        let is_mark = |mark: char| mark.is_ascii_punctuation() && !separator.unwrap_or(",;|").contains(mark);
        let quote = self.quote.unwrap_or(Some('"'));
        if !quote.into_iter().chain(self.escape).all(is_mark) {
            Err(Error::usage("a quote or an escape is one ASCII punctuation mark, and no separator"))
        } else if self.escape.is_some() && self.escape == quote {
            Err(Error::usage("a quote that is written twice needs no escape: leave that out"))
        } else if self.comment.as_ref().is_some_and(|start| start.is_empty() || start.contains(['\r', '\n'])) {
            Err(Error::usage("what starts a comment cannot be empty, or hold a line break"))
        } else {
            Ok(())
        }
    }

    /// The first of the stated options that only delimited text has.
    pub fn for_delimited_text(&self) -> Option<&'static str> {
        let stated = [
            ("skip", self.skip_lines.is_some()),
            ("footer", self.footer.is_some()),
            ("comment", self.comment.is_some()),
            ("quote", self.quote.is_some()),
            ("escape", self.escape.is_some()),
            ("decimal", self.decimal_comma.is_some()),
            ("nulls", self.null_words.is_some()),
            ("rejects", self.rejects.is_some()),
        ];
        stated.into_iter().find_map(|(name, is_stated)| is_stated.then_some(name))
    }

    pub fn decimal_mark(&self) -> Option<u8> {
        self.decimal_comma.map(|is_comma| if is_comma { b',' } else { b'.' })
    }
}

pub(crate) fn check_separator(separator: &str) -> Result<()> {
    if separator.is_empty() || separator.contains(['"', '\r', '\n']) {
        return Err(Error::usage("a separator cannot be empty, or hold a quote or a line break"));
    }
    Ok(())
}
