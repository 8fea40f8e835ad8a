//! Workbooks, made and inspected through the libraries alone.

use std::fs;
use std::path::PathBuf;

use calamine::{Data, Reader, Xlsx, open_workbook};
use cursorx_core::{Context, ErrorKind, Result, Table, Verbs, conjx};
use cursorx_storage::{DataFile, Destination, Export, Files};
use rust_xlsxwriter::{Format, Workbook, Worksheet};
use tempfile::TempDir;

use crate::rows::*;

struct Book(TempDir);

impl Book {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// One sheet of `rows`, in which `/` ends a row and `,` a cell. What parses as a number is one.
    fn of(rows: &str) -> Self {
        Self::made(|book| fill(book.add_worksheet(), rows))
    }

    fn made(make: impl FnOnce(&mut Workbook)) -> Self {
        let (this, mut book) = (Self::new(), Workbook::new());
        make(&mut book);
        book.save(this.path()).unwrap();
        this
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("book.xlsx")
    }

    fn file(&self) -> DataFile {
        job().file(self.path())
    }
}

fn fill(sheet: &mut Worksheet, rows: &str) {
    for (row, cells) in (0..).zip(rows.split('/')) {
        for (column, cell) in (0..).zip(cells.split(',')) {
            match cell.parse::<f64>() {
                Ok(number) => sheet.write(row, column, number).unwrap(),
                Err(_) => sheet.write(row, column, cell.trim_start_matches('\'')).unwrap(),
            };
        }
    }
}

fn shown(file: DataFile) -> Result<String> {
    Ok(file.import()?.to_string().replace('\t', ",").replace('\n', "/"))
}

#[test]
fn text_is_no_formula_and_long_numbers_keep_their_digits() {
    let book = Book::new();
    let fields = [
        r#""=1+1":formula"#,
        r#""007":code"#,
        "999999999999999:short",
        "1234567890123456:long",
        r#"decimal("19.90"):price"#,
        r#"decimal("0.1234567890123456"):fine"#,
        r#"date("1850-01-01"):early"#,
        "0/0:nan",
        "true:flag",
        "[1,2]:list",
    ];
    Table::from_rows(&job(), ["n"], [[1]]).unwrap().project(fields).unwrap().export(book.path()).unwrap();
    let mut written: Xlsx<_> = open_workbook(book.path()).unwrap();
    let text = |text: &str| Data::String(text.into());
    assert_eq!(
        written.worksheet_range("Sheet1").unwrap().rows().nth(1).unwrap(),
        [
            text("=1+1"),
            text("007"),
            Data::Float(999_999_999_999_999.0),
            text("1234567890123456"),
            Data::Float(19.9),
            text("0.1234567890123456"),
            text("1850-01-01"),
            text("NaN"),
            Data::Bool(true),
            text("[1,2]"),
        ]
    );
    assert!(written.worksheet_formula("Sheet1").unwrap().is_empty());
}

#[test]
fn values_read_back_whole_and_in_segments() {
    let book = Book::new();
    let fields = [
        "k",
        "if(k%5>0,k/8):f",
        r#"s+" <&\t\n_x0041_é":s"#,
        r#"date("1899-01-01")+k*9:d"#,
        "datetime(k*86399999+1):t",
        "k>9:b",
    ];
    let rows = || cursor(&job(), &keyed(0..9000)).project(fields).unwrap();
    rows().export(book.path()).unwrap();
    let expected = try_all(rows()).unwrap();
    assert_rows(book.file().cursor(), &expected, "whole");
    let job = job();
    assert_rows(conjx((1..=3).map(|k| job.file(book.path()).segment(k, 3).cursor().unwrap())), &expected, "segments");
}

#[test]
fn the_table_is_found_without_dropping_a_row() {
    for (cells, expected) in [
        ("Sales//id,n/'007,5/'12", "id,n/007,5/12,null"),
        ("Sales/id,n/a,5", "id,n/a,5"),
        ("//,id,id/,1,2//,3,4.5//", "id,id_2/1,2.0/null,null/3,4.5"),
        ("name/ann/bob,left/cy/di", "name,_2/ann,null/bob,left/cy,null/di,null"),
        ("a,2024/x,1", "a,2024/x,1"),
        ("a,b", "a,b"),
    ] {
        assert_eq!(shown(Book::of(cells).file()).unwrap(), expected, "{cells}");
    }
    let report = Book::of("made,today/a,b/x,-/y,2/Total,2");
    assert_error(shown(report.file()), &["totals", "footer=1"]);
    assert_eq!(shown(report.file().skip_lines(1).footer(1).null_words(["-"])).unwrap(), "a,b/x,null/y,2");
    assert_eq!(shown(report.file().skip_lines(3).footer(0).header(false)).unwrap(), "_1,_2/y,2/Total,2");
    assert_error(shown(report.file().comment("#")), &["comment", "a workbook"]);
}

#[test]
fn a_late_value_widens_its_field() {
    let book = Book::of(&format!("n{}/2.5", "/1".repeat(30_000)));
    assert_eq!(book.file().import().unwrap().value(30_000, "n").unwrap(), 2.5.into());
}

#[test]
fn formulas_give_their_saved_results_and_formats_tell_dates() {
    let book = Book::made(|book| {
        let sheet = book.add_worksheet();
        fill(sheet, "sum,missing,day,clock,long");
        sheet.write_formula(1, 0, "=1+2").unwrap().set_formula_result(1, 0, "3");
        sheet.write_formula(1, 1, "=NA()").unwrap().set_formula_result(1, 1, "#N/A");
        for (column, serial, pattern) in [(2, 45_352.0, "dd/mm/yy"), (3, 0.75, "h:mm"), (4, 1.5, "[h]:mm")] {
            sheet.write_with_format(1, column, serial, &Format::new().set_num_format(pattern)).unwrap();
        }
    });
    assert_eq!(shown(book.file()).unwrap(), "sum,missing,day,clock,long/3,null,2024-03-01,18:00:00,36:00:00");
}

#[test]
fn a_formula_without_a_saved_result_is_no_blank() {
    let book = Book::of("a,b/1,2");
    let mut whole = zip::ZipArchive::new(fs::File::open(book.path()).unwrap()).unwrap();
    let mut edited = zip::ZipWriter::new(fs::File::create(book.0.path().join("edited.xlsx")).unwrap());
    for index in 0..whole.len() {
        let mut part = whole.by_index(index).unwrap();
        edited.start_file(String::from_utf8_lossy(part.name_raw()), zip::write::SimpleFileOptions::default()).unwrap();
        let xml = std::io::read_to_string(&mut part).unwrap().replace("<v>2</v>", "<f>A2*2</f><v/>");
        std::io::Write::write_all(&mut edited, xml.as_bytes()).unwrap();
    }
    edited.finish().unwrap();
    assert_eq!(shown(job().file(book.0.path().join("edited.xlsx"))).unwrap(), "a,b/1,#UNCALCULATED");
}

#[test]
fn a_sheet_is_chosen_and_none_is_lost() {
    let book = Book::made(|book| {
        book.add_worksheet().set_active(true);
        fill(book.add_worksheet().set_name("Secret").unwrap().set_hidden(true), "n/0");
        fill(book.add_worksheet().set_name("Q1").unwrap(), "n/1");
        fill(book.add_worksheet().set_name("Q2").unwrap(), "n/2");
    });
    assert_eq!(shown(book.file()).unwrap(), "n/1");
    assert_eq!(shown(book.file().sheet("q2")).unwrap(), "n/2");
    assert_error(shown(book.file().sheet("Q3")), &["no sheet \"Q3\"", "\"Q2\""]);
    let export = |sheet| cursor(&job(), &keyed(0..1)).export(Destination::new(book.path()).sheet(sheet));
    assert_error(export("Q3"), &["would be lost"]);
    assert_error(cursor(&job(), &keyed(0..1)).export(book.path()), &["would be lost"]);
    fs::remove_file(book.path()).unwrap();
    assert_error(export("a/b"), &["a/b"]);
    export("Q3").and_then(|()| export("Q3")).unwrap();
    assert_eq!(shown(book.file().sheet("Q3")).unwrap(), "k,s/0,s0");
}

#[test]
fn a_time_finer_than_a_millisecond_is_not_rounded() {
    let book = Book::new();
    let times = ["2023-11-14 23:59:59.999999", "2023-11-14 23:59:59.250"];
    let rows = times.map(|time| [cursorx_core::Value::parse_temporal(time).unwrap()]);
    Table::from_rows(&job(), ["t"], rows).unwrap().export(book.path()).unwrap();
    assert_eq!(shown(book.file()).unwrap(), format!("t/{}/{}", times[0], times[1]));
}

#[test]
fn what_a_sheet_cannot_hold_leaves_no_file() {
    let book = Book::new();
    let roomy = Context::builder().build().unwrap();
    let blank_rows = |count| cursor(&roomy, &keyed(0..count)).project(["if(k<0,1):n"]).unwrap();
    assert_error(blank_rows(1 << 20).export(book.path()), &["1,048,576 rows"]);
    let long = Table::from_rows(&job(), ["note"], [["x".repeat(40_000)]]).unwrap();
    assert_error(long.export(book.path()), &["field note of row 2"]);
    assert!(!book.path().exists());
    blank_rows((1 << 20) - 1).export(book.path()).unwrap();
}

#[test]
fn shared_texts_beyond_the_budget_and_damage_are_refused() {
    let texts: Vec<_> = (0..200).map(|n| format!("t{n}{}", "x".repeat(30_000))).collect();
    let book = Book::of(&texts.join("/"));
    assert!(matches!(book.file().cursor().unwrap_err().kind(), ErrorKind::OutOfMemory { .. }));
    let whole = fs::read(book.path()).unwrap();
    fs::write(book.path(), &whole[..whole.len() / 2]).unwrap();
    assert_error(book.file().cursor(), &["book.xlsx", "cut short"]);
}
