//! `cursorx query`, `--with`, and `info` for programs.

use crate::Shell;

fn shell() -> Shell {
    let shell = Shell::new();
    std::fs::write(shell.path().join("t.csv"), "g,v\na,1\na,2\nb,5\n").unwrap();
    std::fs::write(shell.path().join("report.txt"), "made on Monday\n1;-\n2;?\n3;5\nend\n").unwrap();
    shell
}

#[test]
fn a_query_prints_or_writes_its_answer() {
    let shell = shell();
    for (command, expected) in [
        ("cursorx query t.csv 'select(v>least).sortx(-v)' least=1", "g\tv\nb\t5\na\t2\n"),
        ("cursorx query t.csv '.limit(1)' -f json", "[\n{\"g\":\"a\",\"v\":1}\n]\n"),
        (
            "cursorx query t.csv -o o.parquet --with compression=zstd; cursorx query - 'total(sum(v))' < o.parquet",
            "8\n",
        ),
        ("cursorx query t.csv 'groups(g;sum(v):v)' -o o.csv --with crlf=true; cat o.csv", "g,v\r\na,3\r\nb,5\r\n"),
        ("cursorx query t.csv 'total(min(v),max(v))' -o o.txt -f csv; cat o.txt", "value\n1\n5\n"),
        ("cp t.csv 'a \"b\".csv'; cursorx query 'a \"b\".csv' 'select(v>2)' -o 'a \"b\".csv'; cat a*", "g,v\nb,5\n"),
    ] {
        assert_eq!(shell.output_of(command), expected, "{command}");
    }
}

#[test]
#[cfg(feature = "xlsx")]
fn a_sheet_is_that_of_whichever_file_is_a_workbook() {
    let command =
        "cursorx query t.csv -o o.xlsx --with sheet=2024; cursorx query o.xlsx 'total(sum(v))' --with sheet=2024";
    assert_eq!(shell().output_of(command), "8\n");
}

#[test]
fn options_describe_the_file_to_query_and_to_info() {
    let options =
        "--with skip=1 --with footer=1 --with header=false --with separator=';' --with nulls=- --with 'nulls=?'";
    let shell = shell();
    assert_eq!(shell.output_of(&format!("cursorx query report.txt 'total(sum(_1),count(_2))' {options}")), "6\n1\n");
    assert_eq!(
        shell.output_of(&format!("cursorx info report.txt -f csv {options}")),
        "field,type\n_1,integer\n_2,integer\n"
    );
}

#[test]
fn info_gives_a_program_the_types_of_the_whole_file() {
    let command = "(echo n; seq 50000; echo 2.5) > late.csv; cursorx info late.csv -f jsonl";
    assert_eq!(shell().output_of(command), "{\"field\":\"n\",\"type\":\"float\"}\n");
}

#[test]
fn a_mistake_is_named_and_writes_nothing() {
    let shell = shell();
    for (arguments, words) in [
        ("--with skp=1", "did you mean `skip`"),
        ("--with skip=1 --with skip=2", "twice"),
        ("--with bom=true", "for an output"),
        ("--with sheet=Q1", "for a workbook"),
        ("--with format=orc", "unknown format"),
        ("-o o.orc", "writes no .orc"),
        ("-o o.csv -f table", "for the screen"),
        ("'select(w>1)' -o o.csv", "select(w>1)"),
    ] {
        let ran = shell.run(&format!("cursorx query t.csv {arguments}"));
        assert!(ran.status == 1 && ran.err.contains(words), "{arguments}: {ran:?}");
    }
    assert_eq!(shell.output_of("ls"), "report.txt\nt.csv\n");
}
