//! Reading JSON Lines.

use cursorx_core::{Result, Verbs, conjx};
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

#[test]
fn a_document_is_read_as_its_objects_whatever_its_name() {
    let folder = tempfile::tempdir().unwrap();
    let read = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        job().file(folder.path().join(name)).import().map(|table| table.to_string())
    };
    for text in [
        "{\"n\":1,\"s\":\"],\\\"\"}\n{\"n\":2}\n",
        "[{\"n\":1,\"s\":\"],\\\"\"},{\"n\":2}]",
        "[\r\n  {\r\n    \"n\": 1,\r\n    \"s\": \"],\\\"\"\r\n  },\r\n  {\"n\": 2}\r\n]\r\n",
        "{\n \"n\": 1,\n \"s\": \"],\\\"\"\n}\n{\n \"n\": 2\n}\n",
    ] {
        for name in ["t.json", "t.jsonl", "t.txt"] {
            assert_eq!(read(name, text).unwrap(), "n\ts\n1\t],\"\n2\tnull", "{name}: {text}");
        }
    }
    assert_eq!(read("t.jsonl", "```json\n{\"n\":1}\n```\n").unwrap(), "n\n1");
    assert_error(read("t.json", "[{\"n\":1},"), &["never closed"]);
    assert_error(read("t.json", "[{\"n\":1},7]"), &["line 2"]);
}

#[test]
fn numbers_that_json_lacks_are_read() {
    let file = tempfile::Builder::new().suffix(".jsonl").tempfile().unwrap();
    std::fs::write(&file, "{\"x\":NaN,\"s\":\"\\\" NaN\"}\n{\"x\": -Infinity,\"s\":null}\n{\"x\":1}\n").unwrap();
    let rows = job().file(&file).cursor().unwrap().project(["x>9:above", "x<-9e99:below", "s"]).unwrap();
    assert_eq!(
        rows.collect().unwrap().to_string(),
        "above\tbelow\ts\ntrue\tfalse\t\" NaN\nfalse\ttrue\tnull\nfalse\tfalse\tnull"
    );
}

#[test]
fn a_field_that_the_first_rows_lack_is_found_by_name() {
    let file = tempfile::Builder::new().suffix(".jsonl").tempfile().unwrap();
    let own_keys: String = (0..8000).map(|n| format!("{{\"n\":{n},\"own{n}\":5}}\n")).collect();
    std::fs::write(&file, own_keys).unwrap();
    let rows = || job().file(&file).cursor().unwrap();
    let last = rows().select("own7999 == 5").unwrap().project(["n", "own7998"]).unwrap();
    assert_eq!(last.collect().unwrap().to_string(), "n\town7998\n7999\tnull");
    assert_error(rows().select("own8000 == 5").and_then(|rows| rows.collect()), &["own8000"]);
}

#[test]
fn segments_and_the_files_of_a_glob_have_the_fields_of_the_whole() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("1.jsonl"), "{\"a\":1}\n".repeat(20_000) + "{\"a\":0.5,\"b\":2}\n").unwrap();
    std::fs::write(folder.path().join("0.jsonl"), "{\"a\":1}\n").unwrap();
    for name in ["1.jsonl", "*.jsonl"] {
        let first = job().file(folder.path().join(name)).segment(1, 2).cursor().unwrap().limit(1).unwrap();
        assert_eq!(first.collect().unwrap().to_string(), "a\tb\n1.0\tnull");
    }
}
