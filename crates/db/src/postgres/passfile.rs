//! The password file, `~/.pgpass`: lines of `host:port:database:user:password`.

use std::path::Path;
use std::{fs, io};

use cursorx_core::{Error, Result};

/// The password of the first line that matches `wanted`, which holds a line's first four fields.
pub(super) fn find(path: &Path, wanted: [&str; 4]) -> Result<Option<String>> {
    let text = match fs::read(path) {
        Ok(text) => text,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(Error::bad_file(path, error)),
    };
    check_private(path, 0o077)?;
    let text = String::from_utf8_lossy(&text);
    Ok(text.lines().filter(|line| !line.starts_with('#')).find_map(|line| password_in(line, wanted)))
}

/// Refuses a file of secrets that has any of the permission bits `forbidden`.
pub(super) fn check_private(path: &Path, forbidden: u32) -> Result<()> {
    #[cfg(unix)]
    if fs::metadata(path).is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & forbidden != 0) {
        return Err(Error::bad_file(path, "others have access to it; chmod it to 0600"));
    }
    Ok(())
}

fn password_in(mut line: &str, wanted: [&str; 4]) -> Option<String> {
    for wanted in wanted {
        let (field, rest) = first_field(line);
        if field != wanted && !line.starts_with("*:") {
            return None;
        }
        line = rest?;
    }
    Some(first_field(line).0)
}

/// The text up to the first colon that no backslash escapes, and the text after that colon.
fn first_field(line: &str) -> (String, Option<&str>) {
    let mut field = String::new();
    let mut chars = line.chars();
    while let Some(next) = chars.next() {
        match next {
            ':' => return (field, Some(chars.as_str())),
            '\\' => field.push(chars.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    (field, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_matches_by_field_or_by_star() {
        let password = |line| password_in(line, ["::1", "5432", "shop", "me"]);
        assert_eq!(password(r"\:\:1:5432:shop:me:a\:b\\c:ignored").as_deref(), Some(r"a:b\c"));
        assert_eq!(password("*:*:*:*:x").as_deref(), Some("x"));
        for line in [r"\*:*:*:*:x", "*:5433:*:*:x", "*:*:sho*:*:x", "*:*:*:me", ""] {
            assert_eq!(password(line), None, "{line}");
        }
    }
}
