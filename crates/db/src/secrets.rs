//! Hiding passwords in text that is to be shown.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// In each pattern, what lies between the two groups is hidden. They err on the side of hiding too much.
static PASSWORDS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        // A URL, whose password may hold anything.
        r#"(://[^\s:/"]*:).*(@[^\s@(]*\(?)"#,
        // A URL with a slip in its scheme, or none.
        r#"(:)/?[^\s"/][^\s"]*(@[^\s@(]*\(?)"#,
        // A pair, in a URL's query or on its own.
        r"(?i)((?:password|passwd|pwd)\s*=\s*)(?:'(?:[^'\\]|\\.)*'?|(?:\\.|[^\s=])(?:\\.|\S)*)()",
    ]
    .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
});

/// A call with options in a script, such as the end of `sum(v):total).export@tc(`.
fn is_call(after: &str) -> bool {
    after.strip_suffix('(').is_some_and(|options| options[1..].chars().all(char::is_alphanumeric) && options != "@tcp")
}

pub(crate) fn redact(text: &str) -> String {
    PASSWORDS.iter().fold(text.into(), |text, pattern| {
        let hide = |found: &Captures<'_>| {
            let is_script = is_call(&found[2]) && found[0].matches('@').count() == 1;
            if is_script { found[0].to_owned() } else { format!("{}***{}", &found[1], &found[2]) }
        };
        pattern.replace_all(&text, hide).into_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_are_hidden_however_they_are_written() {
        for text in [
            "postgres://me:hunter2@db/shop",
            "postgres://me:a b@c/hunter2\"?@db/shop",
            "postgres:/me:hunter2@db",
            "postgres//me:hunter2@db",
            "me:hunter2@db",
            "me:hunter2@tcp(db)/shop",
            "postgres://db/shop?user=me&password=hunter2",
            "host=db password = hunter2",
            r"host=db password='a \' hunter2' user=me",
            r"host=db password=a\ hunter2",
            "Server=db;Pwd=hunter2;",
            r#"connect("me:hunter2@db").query@1("select 1")"#,
            r#"connect("postgres://me:hunter2@db").query@1("select 1")"#,
        ] {
            assert!(!redact(text).contains("hunter2"), "{}", redact(text));
        }
    }

    #[test]
    fn other_text_is_left_alone() {
        for text in [
            r#"file("a.csv").cursor@tc().groups(g;sum(v):total).fetch@x()"#,
            r#"select(password=="x")"#,
            "A1: no row has mail = ann@example.com",
            "postgres://me@db:5432/shop",
        ] {
            assert_eq!(redact(text), text);
        }
    }
}
