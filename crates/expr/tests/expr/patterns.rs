//! `replace@r` and `regex` against the `regex` crate.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};
use cursorx_expr::{Expr, Value, call, col, lit};
use fastrand::Rng;
use regex::Regex;

use crate::{batch, values};

fn pattern(rng: &mut Rng, depth: usize) -> String {
    const ATOMS: [&str; 16] = [
        "a",
        "b",
        "ab",
        "é",
        "/",
        "abababab/a",
        ".",
        "(?s:.)",
        "[^/]",
        "[^a/]",
        "[ab]",
        r"\w",
        "[aé]",
        "(?i:A)",
        "(?:^)",
        "(?:$)",
    ];
    const REPEATS: [&str; 14] = ["", "", "", "", "", "?", "*", "+", "??", "*?", "+?", "{2}", "{0,2}", "{1,3}?"];
    let piece = |_| {
        let atom = match rng.u8(..if depth == 0 { 5 } else { 9 }) {
            ..5 => ATOMS[rng.usize(..ATOMS.len())].to_owned(),
            5 | 6 => format!("({})", pattern(rng, depth - 1)),
            7 => format!("(?:{}|{})", pattern(rng, depth - 1), pattern(rng, depth - 1)),
            _ => format!("({}|)", pattern(rng, depth - 1)),
        };
        atom + REPEATS[rng.usize(..REPEATS.len())]
    };
    (0..3).map(piece).take(3 - depth % 2).collect()
}

#[track_caller]
fn agrees(pattern: &str, rows: &RecordBatch) {
    let regex = Regex::new(pattern).unwrap();
    let texts = || rows["s"].as_string::<i32>().iter().flatten();
    let evaluate = |expr: Expr| values(&expr.bind(&rows.schema()).unwrap().evaluate(rows).unwrap());
    for template in ["-", "<$0|$1|$2|${3}$$$name>"] {
        let expected: Vec<Value> = texts().map(|text| regex.replace_all(text, template).as_ref().into()).collect();
        let replace = Expr::parse(&format!("replace@r(s,{},{})", lit(pattern), lit(template))).unwrap();
        assert_eq!(evaluate(replace), expected, "{pattern}");
    }
    for (text, found) in texts().zip(evaluate(call("regex", [col("s"), lit(pattern)]))) {
        let skipped = usize::from(regex.captures_len() > 1);
        let groups =
            |all: regex::Captures| all.iter().skip(skipped).map(|group| group.map(|g| g.as_str()).into()).collect();
        let found = if let Value::List(members) = found { Some(values(&members)) } else { None };
        assert_eq!(found, regex.captures(text).map(groups), "{pattern} in {text:?}");
    }
}

#[test]
fn random_patterns_match_as_in_the_regex_crate() {
    const PIECES: [&str; 9] = ["a", "a", "b", "ab", "/", "é", "\n", "𝄞", "abababab/"];
    let mut rng = Rng::with_seed(1);
    for round in 0..240 {
        let mut text = |_| (0..rng.usize(..8)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect::<String>();
        let rows = batch([("s", Arc::new(StringArray::from_iter_values((0..30).map(&mut text))))]);
        let start = if rng.bool() { "^" } else { "" };
        let end = if rng.u8(..4) == 0 { "$" } else { "" };
        agrees(&format!("{start}{}{end}", pattern(&mut rng, round % 3)), &rows);
    }
}

#[test]
fn what_would_backtrack_without_end_is_left_to_the_automata() {
    let texts = ["a".repeat(60), "a".repeat(60) + "b", "ab".repeat(2000), "x ab".into()];
    let rows = batch([("s", Arc::new(StringArray::from_iter_values(texts)))]);
    for pattern in ["^(a+)+b", "^(a|aa)+b", "^(.*)(.*)(.*)(.*)(.*)(.*)b", "^(?<name>ab)+$", r"\b(a)", "(a){300}"] {
        agrees(pattern, &rows);
    }
}
