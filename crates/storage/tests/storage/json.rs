//! Reading JSON Lines.

use cursorx_core::{Result, conjx};
use cursorx_storage::{Export, FieldType, Files};

use crate::rows::*;

/// The rows of `text`, written back as JSON Lines.
fn rewritten(text: &str) -> Result<String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.jsonl");
    std::fs::write(&path, text).unwrap();
    job().file(&path).cursor()?.export(&path)?;
    Ok(std::fs::read_to_string(&path).unwrap())
}

#[test]
fn what_is_written_is_read_back_whole_and_by_segment() {
    let (folder, job) = (tempfile::tempdir().unwrap(), job());
    let path = folder.path().join("t.jsonl");
    for rows in [mixed(41, 20_000).project(&[0, 1, 4, 5, 6, 8, 9]).unwrap(), nested(500).project(&[0, 1]).unwrap()] {
        cursor(&job, &rows).export(&path).unwrap();
        let text = std::fs::read_to_string(&path).unwrap();
        assert!(rewritten(&text).unwrap() == text);
        let segments = (1..=3).map(|k| job.file(&path).segment(k, 3).cursor().unwrap().settled().unwrap());
        assert_rows(
            conjx(segments.collect::<Vec<_>>()),
            &try_all(job.file(&path).cursor().unwrap()).unwrap(),
            "segments",
        );
    }
}

#[test]
fn a_late_value_widens_its_column_and_changes_no_other() {
    for (early, late, [first, last]) in [
        ("1", "2.5", ["1.0", "2.5"]),
        ("9007199254740993", "0.5", ["9007199254740993.0", "0.5"]),
        ("1", "70000000000000000001", ["1", "70000000000000000001"]),
        ("1", r#""007""#, [r#""1""#, r#""007""#]),
        ("0.5", "9007199254740993.0", ["0.5", "9007199254740993.0"]),
        ("null", "true", ["null", "true"]),
        (r#""2024-03-01""#, r#""2024-02-30""#, [r#""2024-03-01""#, r#""2024-02-30""#]),
        ("[1]", "[null,1.5]", ["[1.0]", "[null,1.5]"]),
        (r#"{"a":1}"#, r#"{"b":"\n"}"#, [r#"{"a":1,"b":null}"#, r#"{"a":null,"b":"\n"}"#]),
    ] {
        let line = |value: &str| format!("{{\"x\":{value}}}\n");
        let text = rewritten(&(line(early).repeat(10_000) + &line(late))).unwrap();
        assert!(text == line(first).repeat(10_000) + &line(last), "{early} then {late}: {:?}", text.lines().last());
    }
}

#[test]
fn a_late_field_is_not_lost() {
    let text = rewritten(&("{\"a\":1}\n".repeat(10_000) + "\n{\"b\":2}")).unwrap();
    assert_eq!([text.lines().next(), text.lines().last()], [Some(r#"{"a":1,"b":null}"#), Some(r#"{"a":null,"b":2}"#)]);
}

#[test]
fn a_declared_type_holds_or_fails() {
    let file = tempfile::Builder::new().suffix(".jsonl").tempfile().unwrap();
    std::fs::write(&file, "{\"a\":1}\n{\"a\":2.5}\n").unwrap();
    let read = |declared| job().file(&file).fields([("a", declared)]).import();
    assert_eq!(read(FieldType::Text).unwrap().value(0, "a").unwrap(), "1".into());
    assert_error(read(FieldType::Int), &["line 2", "2.5"]);
}

#[test]
fn a_malformed_line_is_an_error_with_its_number() {
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(10_000), "]".repeat(10_000));
    for line in ["{\"a\":", "[1]", "{\"a\":1,\"a\":2}", "{\"a\":1} x", &deep] {
        assert_error(rewritten(&("{\"a\":1}\n".repeat(10_000) + line)), &["t.jsonl, line 10001"]);
    }
}

#[test]
fn a_segment_counts_lines_from_the_top_of_the_file() {
    let file = tempfile::Builder::new().suffix(".jsonl").tempfile().unwrap();
    std::fs::write(&file, "{\"a\":1}\n".repeat(20_000) + "{\"a\":01}").unwrap();
    assert_error(job().file(&file).segment(2, 2).import(), &["line 20001"]);
}
