//! Where the SQL of a `$` cell ends and its arguments begin.

/// The place of the first `;` outside strings, quoted names and comments. The database is not yet known, so the
/// quotes of each count.
pub(super) fn end(text: &str) -> Option<usize> {
    let mut at = 0;
    while !text[at..].starts_with(';') {
        at += piece_len(&text[at..])?;
    }
    Some(at)
}

/// The length of the piece that `text` starts with, or `None` if there is none or it is left open.
fn piece_len(text: &str) -> Option<usize> {
    let through = |start: usize, close: &str| Some(start + text[start..].find(close)? + close.len());
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii();
    match text.as_bytes() {
        [] => None,
        // A doubled quote reads as two strings, which comes to the same.
        [b'\'' | b'"' | b'`', ..] => through(1, &text[..1]),
        [b'e' | b'E', b'\'', rest @ ..] => escaped_len(rest).map(|len| 2 + len),
        [b'-', b'-', ..] => through(2, "\n"),
        [b'/', b'*', ..] => through(2, "*/"),
        [b'$', ..] => match text[1..].trim_start_matches(is_in_word).strip_prefix('$') {
            Some(rest) => through(text.len() - rest.len(), &text[..text.len() - rest.len()]),
            None => Some(1),
        },
        _ if text.starts_with(is_in_word) => text.find(|c| !is_in_word(c) && c != '$'),
        _ => Some(1),
    }
}

/// The length of the rest of a string in which a backslash escapes.
fn escaped_len(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        match bytes.get(at..)? {
            [b'\\', ..] | [b'\'', b'\'', ..] => at += 2,
            [b'\'', ..] => return Some(at + 1),
            _ => at += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_semicolon_in_quotes_or_comments_ends_nothing() {
        for sql in [
            "'a;''b'",
            "\"a;'\"",
            "`;`",
            r"E'\';''\';'",
            r"date'\'",
            "$q$;$$;'$q$",
            "$$é;$$ a$b$ $1",
            "/* ;' */",
            "-- ;'\n",
        ] {
            assert_eq!(super::end(&format!("{sql};x;y")), Some(sql.len()), "{sql}");
        }
        for sql in ["select 1", "select 1 -- a;b", "';", "$q$;", r"e'\"] {
            assert_eq!(super::end(sql), None, "{sql}");
        }
    }
}
