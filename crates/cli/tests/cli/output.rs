//! What is printed, in each format.

use crate::{Shell, output_of};

const ROWS: &str = r#"cursorx eval 'create(n,s).record([1,"a,b",null,"c"])'"#;

#[test]
fn rows_print_in_every_format() {
    assert_eq!(output_of(ROWS), "n\ts\n1\ta,b\n\tc\n");
    assert_eq!(output_of(&format!("{ROWS} --format csv")), "n,s\n1,\"a,b\"\n,c\n");
    assert_eq!(output_of(&format!("{ROWS} --format jsonl")), "{\"n\":1,\"s\":\"a,b\"}\n{\"n\":null,\"s\":\"c\"}\n");
    assert_eq!(output_of(&format!("{ROWS} --format table")), "   n  s\n────  ───\n   1  a,b\nnull  c\n");
    let read_back = r#"cursorx eval 'file("a.arrow").cursor()'"#;
    assert_eq!(output_of(&format!("{ROWS} --format arrow > a.arrow && {read_back}")), output_of(ROWS));
}

#[test]
fn values_take_a_line_each_and_null_none() {
    assert_eq!(output_of("cursorx eval '-1+x' x=3"), "2\n");
    assert_eq!(output_of("cursorx eval null"), "");
    assert_eq!(output_of(r#"cursorx eval '[1,null,"a",[2,3]]'"#), "1\n\na\n[2,3]\n");
    assert_eq!(output_of(r#"cursorx eval '[1,null,"a"]' --format jsonl"#), "1\nnull\n\"a\"\n");
}

#[test]
fn a_table_shows_control_characters_as_text() {
    let command = r#"printf 'x\n\033[2Jboo\n' | cursorx eval 'file("-").cursor@t()' --format table"#;
    assert_eq!(output_of(command).lines().last(), Some(r"\u{1b}[2Jboo"));
}

#[test]
fn an_error_underlines_its_words_in_a_long_cell() {
    let ran = Shell::new().run(&format!("printf '1\\t=0{0}+oops{0}' | cursorx run -", "+A1".repeat(100)));
    let [message, cell, carets] = ran.err.lines().collect::<Vec<_>>()[..] else { panic!("{ran:?}") };
    assert!(ran.status == 1 && message.starts_with("error: B1: unknown name `oops`"), "{ran:?}");
    let underlined: String =
        cell.chars().zip(carets.chars()).filter(|(_, mark)| *mark == '^').map(|(c, _)| c).collect();
    assert!(underlined == "oops" && cell.starts_with("    …") && cell.ends_with('…'), "{ran:?}");
}

#[test]
fn figures_go_to_standard_error() {
    let ran = Shell::new().run(r#"seq 1500 | CURSORX_MEMORY=32M cursorx eval 'file("-").cursor().skip()' --stats"#);
    assert!(ran.out == "1500\n" && ran.err.starts_with("1,500 rows") && ran.err.contains("of 32.00 MiB"), "{ran:?}");
}

#[test]
fn a_seed_repeats_random_numbers() {
    let draw = |seed| output_of(&format!("cursorx eval '5.(rand())' --seed {seed}"));
    assert_eq!(draw(1), draw(1));
    assert_ne!(draw(1), draw(2));
}

#[test]
fn a_job_that_fails_fails_the_reader_of_its_arrow() {
    let late = r#"cursorx eval 'file("a.txt").cursor().new(5\_1)'"#;
    for writer in [late, "cursorx eval oops"] {
        let reader = r#"cursorx eval 'file("-").cursor().skip()'"#;
        let ran = Shell::new().run(&format!("seq 30000 -1 0 > a.txt; {writer} -f arrow 2> /dev/null | {reader}"));
        assert!(ran.out.is_empty() && ran.err.contains("standard input") && ran.err.contains("cut short"), "{ran:?}");
    }
}

#[test]
fn a_log_behind_a_descriptor_is_added_to() {
    let export = |name| format!(r#"cursorx eval 'file("{name}").export(create(n).record([1]))'"#);
    for name in ["/dev/stderr", "/dev/fd/2", "link"] {
        let command = format!("ln -s /dev/stderr link; (echo a >&2; {}; echo z >&2) 2> log; cat log", export(name));
        assert_eq!(output_of(&command), "a\n1\nz\n", "{name}");
    }
    assert_eq!(output_of(&format!("echo a > log; {} 5>> log; cat log", export("/dev/fd/5"))), "a\n1\n");
}

#[test]
fn a_late_value_does_not_fail_a_job_that_prints() {
    let shell = Shell::new();
    shell.output_of("(echo x; seq 1000000; echo 0.5) > a.csv");
    let print = r#"cursorx eval 'file("a.csv").cursor@tc()'"#;
    assert_eq!(shell.output_of(&format!("{print} | tail -n 2")), "1000000.0\n0.5\n");
    let read_back = r#"cursorx eval 'file("a.arrow").cursor().total(min(x))'"#;
    assert_eq!(shell.output_of(&format!("{print} --format arrow | cat > a.arrow; {read_back}")), "0.5\n");
}

#[test]
fn explain_shows_dimensions_and_channels_and_with_stats_what_each_node_did() {
    let shell = Shell::new();
    shell.output_of("(echo k; seq 3) > a.csv; printf 'k,name\\n1,one\\n' > b.csv");
    let script = [
        r#"rows = file("a.csv").cursor@tc()"#,
        "sum = channel(rows).total(sum(k))",
        r#"return rows.joinx(k,file("b.csv").cursor@tc():k,name)"#,
    ];
    std::fs::write(shell.path().join("job.spl"), script.join("\n")).unwrap();
    let report = shell.run("cursorx run job.spl --explain --stats").err;
    let rows_of = |node: &str| {
        let line = report.lines().find(|line| line.contains(node) && line.contains(" ms"));
        line.and_then(|line| line.split("rows: ").nth(1)?.split(' ').next())
    };
    assert_eq!([rows_of("a.csv"), rows_of("b.csv"), rows_of("sum(k)")], [Some("3"), Some("1"), Some("1")], "{report}");
}
