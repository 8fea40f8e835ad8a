//! Text in and out: the scanner against csv-core, guesses, and files as people save them.

use std::fs;
use std::path::PathBuf;

use cursorx_core::{Context, ErrorKind, Result, Table, Value, Verbs};
use cursorx_storage::{DataFile, Destination, Export, FieldSpec, FieldType, Files};
use fastrand::Rng;
use tempfile::TempDir;

pub struct Folder(pub TempDir, pub Context);

impl Folder {
    pub fn new(threads: usize, batch_bytes: usize) -> Self {
        let job = Context::builder().memory(32 << 20).threads(threads).batch_bytes(batch_bytes).build().unwrap();
        Self(tempfile::tempdir().unwrap(), job)
    }

    pub fn plain() -> Self {
        Self::new(2, usize::MAX)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn file(&self, bytes: impl AsRef<[u8]>) -> DataFile {
        fs::write(self.path("in.csv"), bytes).unwrap();
        self.1.file(self.path("in.csv"))
    }

    /// The types and then the rows.
    pub fn show(&self, bytes: impl AsRef<[u8]>) -> String {
        show(self.file(bytes).import())
    }
}

pub fn show(table: Result<Table>) -> String {
    let Ok(table) = &table else { return table.unwrap_err().to_string() };
    let types: Vec<_> =
        table.schema().fields().iter().map(|field| cursorx_expr::types::name(field.data_type())).collect();
    format!("{}\n{table}", types.join("\t"))
}

fn texts(table: &Table) -> Vec<Vec<String>> {
    let text = |row, name| table.value(row, name).unwrap().as_str().unwrap_or_default().to_owned();
    (0..table.len()).map(|row| table.schema().fields().iter().map(|field| text(row, field.name())).collect()).collect()
}

fn csv_core_rows(mut text: &[u8], width: usize) -> Vec<Vec<String>> {
    use csv_core::ReadFieldResult::{End, Field};
    let (mut reader, mut rows, mut row, mut out, mut len) =
        (csv_core::Reader::new(), Vec::new(), Vec::new(), [0; 4096], 0);
    loop {
        let (result, read, written) = reader.read_field(text, &mut out[len..]);
        (text, len) = (&text[read..], len + written);
        match result {
            End => return rows,
            Field { record_end } => {
                row.push(String::from_utf8(out[..std::mem::take(&mut len)].to_vec()).unwrap());
                if record_end {
                    row.resize(width, String::new());
                    rows.push(std::mem::take(&mut row));
                }
            }
            _ => {}
        }
    }
}

/// A header, then rows with every kind of quoting; `is_messy` adds stray quotes, short rows and blank lines.
fn random_csv(random: &mut Rng, width: usize, is_messy: bool) -> String {
    let newline = *random.choice(&["\n", "\r\n"]).unwrap();
    let (quote_rate, longest) = (*random.choice(&[0, 1, 6]).unwrap(), *random.choice(&[3, 12, 90]).unwrap());
    let mut text = (0..width).map(|at| format!("f{at}")).collect::<Vec<_>>().join(",") + newline;
    for _ in 0..random.usize(..120) {
        let count = if is_messy && random.u8(..6) == 0 { random.usize(1..=width) } else { width };
        let field = |at| {
            let (is_quoted, len) = (random.u8(..10) < quote_rate, random.usize(..longest));
            let pieces: &[&str] = if is_quoted {
                &["a", "é", ",", "\n", "\r\n", "\"\"", " "]
            } else if is_messy {
                &["a", "東", " ", "7", "a\""]
            } else {
                &["a", "東", " ", "7"]
            };
            let body: String = (0..len).map(|_| *random.choice(pieces).unwrap()).collect();
            // No row is empty, since one at the end would not count.
            if is_quoted {
                format!("\"{body}\"")
            } else if at == 0 {
                format!("x{body}")
            } else {
                body
            }
        };
        text += &((0..count).map(field).collect::<Vec<_>>().join(",") + newline);
        text += if is_messy && random.u8(..10) == 0 { newline } else { "" };
    }
    if random.bool() { text.strip_suffix(newline).unwrap().into() } else { text }
}

#[test]
fn the_scanner_agrees_with_csv_core_however_the_text_is_cut() {
    for seed in 0..120 {
        let mut random = Rng::with_seed(seed);
        let (folder, width) =
            (Folder::new(random.usize(1..=4), *random.choice(&[9, 64, 300, 1000, 5000]).unwrap()), random.usize(2..9));
        let text = random_csv(&mut random, width, seed % 3 == 0);
        let expected = csv_core_rows(text.as_bytes(), width).split_off(1);
        let file = folder.file(&text).separator(",").skip_lines(0).all_text();
        assert_eq!(texts(&file.import().unwrap()), expected, "seed {seed}");

        let count = random.u64(2..7);
        let segments = (1..=count).flat_map(|k| texts(&file.clone().segment(k, count).import().unwrap()));
        assert_eq!(segments.collect::<Vec<_>>(), expected, "seed {seed}, in {count} segments");

        // Raw lines are copied to the same dialect, and printed afresh for another.
        for separator in [",", "||"] {
            file.cursor().unwrap().export(Destination::new(folder.path("out")).separator(separator)).unwrap();
            let written =
                folder.1.file(folder.path("out")).separator(separator).skip_lines(0).all_text().import().unwrap();
            assert_eq!(written.to_string(), file.import().unwrap().to_string(), "seed {seed}, through {separator}");
        }

        // Transcoded text takes the path of pipes and compressed files.
        let utf_16: Vec<u8> = format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect();
        assert_eq!(
            texts(&folder.file(utf_16).separator(",").skip_lines(0).all_text().import().unwrap()),
            expected,
            "seed {seed}, as UTF-16"
        );
    }
}

#[test]
fn a_guess_never_changes_a_value() {
    for (values, kind, shown) in [
        ("1|-20|NA", "integer", "1|-20|null"),
        ("1|2.50|NaN", "float", "1.0|2.5|NaN"),
        ("501|007", "text", "501|007"),
        ("1|+4930123", "text", "1|+4930123"),
        ("1|12E4", "text", "1|12E4"),
        ("1|70000000000000000001", "decimal", "1|70000000000000000001"),
        ("0.5|9007199254740993", "decimal", "0.5|9007199254740993.0"),
        ("7|\"-1,234,567.5\"", "float", "7.0|-1234567.5"),
        ("0.5|1'000", "float", "0.5|1000.0"),
        ("7|\"4,000\"", "text", "7|4,000"),
        ("0.5|\"12,34\"", "text", "0.5|12,34"),
        ("1|70000000000000000000", "decimal", "1|70000000000000000000"),
        ("2024-1-5|2024-10-01", "date", "2024-01-05|2024-10-01"),
        ("2024-01-05 9:05:00", "datetime", "2024-01-05 09:05:00"),
        ("9:05:00|10:05:00", "time", "09:05:00|10:05:00"),
        ("a;b|c;d", "text", "a;b|c;d"),
        ("T|F", "text", "T|F"),
        ("NA|null", "text", "NA|null"),
        ("TRUE|false", "boolean", "true|false"),
        ("2024-03-01|2024-03-01T18:45:00+02:00", "instant", "2024-03-01 00:00:00Z|2024-03-01 16:45:00Z"),
        ("2024-02-30", "text", "2024-02-30"),
        ("01/02/2013|25/02/2013", "date", "2013-02-01|2013-02-25"),
        ("1/2/2013 9:05|2/25/2013 17:00", "datetime", "2013-01-02 09:05:00|2013-02-25 17:00:00"),
        ("01/02/2013|03/04/2013", "text", "01/02/2013|03/04/2013"),
        ("12:30:00|08:00:01", "time", "12:30:00|08:00:01"),
    ] {
        assert_eq!(
            Folder::plain().show(format!("x|{values}|").replace('|', "\n")),
            format!("{kind}|x|{shown}").replace('|', "\n")
        );
    }
}

#[test]
fn an_open_day_and_month_is_settled_by_a_late_row_or_else_named() {
    let (folder, early) = (Folder::plain(), "01/02/2013\n".repeat(10_000));
    let months = |text: String| folder.file(text).cursor()?.project(["month(d):m"])?.limit(1)?.collect();
    assert_eq!(months(format!("d\n{early}02/25/2013\n")).unwrap().to_string(), "m\n1");
    let message = months(format!("d\n{early}")).unwrap_err().to_string();
    assert!(message.contains("dd/MM/yyyy") && message.contains("MM/dd/yyyy"), "{message}");
}

#[test]
fn files_as_people_save_them_read_like_the_clean_one() {
    let (folder, clean) = (Folder::plain(), "name,n,price\nZoë,1,2.5\nAl,,4.0\n");
    for saved in [
        "\u{FEFF}\"name\",\"n\",\"price\"\r\n\"Zoë\",\"1\",\"2.5\"\r\n\"Al\",\"\",\"4\"",
        "name;n;price\r\nZoë;1;2,5\r\nAl;;4\r\n",
        "sep=|\nname|n|price\nZoë|1|2.5\nAl|N/A|4\n",
        "name\tn\tprice\nZoë\t1\t2.5\nAl\t#N/A\t4\n",
        "Prices,,\n,,\nname, n , price\nZoë, 1 , 2.5\n\nAl, ,4\n,,\n,,\n",
        "Prices\n\nname,n,price\nZoë,1,2.5\nAl,,4\n\n\n",
        "name,n,price,,\nZoë,1,2.5,,\nAl,,4,,\n",
        "name,n,price\rZoë,1,2.5\rAl,,4\r",
    ] {
        assert_eq!(folder.show(saved), folder.show(clean), "{saved:?}");
    }
    assert_eq!(
        show(folder.file(b"name,n,price\nZo\xEB,1,2.5\nAl,,4\n").encoding("windows-1252").import()),
        folder.show(clean)
    );
    assert_eq!(folder.show("k;v\na;1,5\nb;2,25\n"), "text\tfloat\nk\tv\na\t1.5\nb\t2.25");
    assert_eq!(folder.show("k;v\na;1.234,5\nb;2\n"), "text\tfloat\nk\tv\na\t1234.5\nb\t2.0");
    assert_eq!(folder.show("k;v\na;10.100.200.123\n"), "text\ttext\nk\tv\na\t10.100.200.123");
    assert_eq!(folder.show("a,,a\n1,2,3\n"), "integer\tinteger\tinteger\na\t_2\ta_2\n1\t2\t3");
    assert_eq!(folder.show("s\n\"\"\n\nx\n"), "text\ns\n\nnull\nx");
}

#[test]
fn bad_text_is_an_error_that_names_its_line_at_any_batch_size() {
    let before = format!("a,b\n{}", "1,\"two\nlines\"\n".repeat(50));
    for (bad, cause) in [
        (&b"1,2,3\n4,5\n"[..], "3 fields"),
        (b"1,\"open\n2,x\n", "never closed"),
        (b"1,\"a\"b\n", "closing quote"),
        (b"1,Zo\xEB\n", "UTF-8"),
        (b"x7,2\n", "\"x7\" in field a"),
    ] {
        for batch_bytes in [1, 50, usize::MAX] {
            let folder = Folder::new(3, batch_bytes);
            let file = folder
                .file([before.as_bytes(), bad].concat())
                .fields([FieldSpec::rest(), ("a", FieldType::Int).into()]);
            let message = show(file.import());
            assert!(message.contains("in.csv, line 102:") && message.contains(cause), "{message}");
        }
    }
}

#[test]
fn a_row_past_the_limit_is_refused() {
    let folder = Folder::plain();
    for start in ["", "\""] {
        let error =
            folder.file(format!("a,b\n1,2\n3,{start}{}\n", "x".repeat(9 << 20))).cursor().unwrap().count().unwrap_err();
        assert!(
            matches!(error.kind(), ErrorKind::BadLine { line: 3, problem, .. } if problem.contains("4 MiB")),
            "{error}"
        );
    }
}

#[test]
fn rows_read_are_rows_kept_plus_rows_rejected() {
    let folder = Folder::new(3, 8);
    let file =
        folder.file("a,b\n1,x\n2,y,extra\nthree,z\n4,w\n").fields([FieldSpec::rest(), ("a", FieldType::Int).into()]);
    let kept = file.rejects(folder.path("bad.csv")).cursor().unwrap().project(["b"]).unwrap().collect().unwrap();
    assert_eq!(kept.to_string(), "b\nx\nw");
    let rejected = folder.1.file(folder.path("bad.csv")).fields(["line", "row"]).import().unwrap();
    assert_eq!(rejected.to_string(), "line\trow\n3\t2,y,extra\n4\tthree,z");
}

#[test]
fn declared_types_take_formats_and_refuse_to_round() {
    let folder = Folder::plain();
    let price = || FieldSpec::named("p").typed(FieldType::Decimal);
    let declared = [
        FieldSpec::at(3).typed(FieldType::Int),
        FieldSpec::named("d").typed(FieldType::Date).format("dd.MM.yy"),
        price(),
    ];
    assert_eq!(
        show(folder.file("p,d,z\n7.5,01.02.13,007\n-2e2,,8\n").fields(declared).import()),
        "integer\tdate\tdecimal\nz\td\tp\n7\t2013-02-01\t7.5\n8\tnull\t-200.0"
    );
    assert!(show(folder.file("p\n1.005\n").fields([price().format("2")]).import()).contains("line 2: \"1.005\""));
}

#[test]
fn an_append_adds_to_a_file_with_the_same_fields_only() {
    let folder = Folder::plain();
    let path = folder.file("k,v\n1,a").path().to_owned();
    let append = |names| {
        Table::from_rows(&folder.1, names, [[Value::Int(2), "b,c".into()]])
            .unwrap()
            .export(Destination::new(&path).append())
    };
    assert!(append(["v", "k"]).unwrap_err().to_string().contains("in.csv"));
    append(["k", "v"]).unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "k,v\n1,a\n2,\"b,c\"\n");
}

#[test]
fn a_glob_is_its_files_in_name_order() {
    let folder = Folder::plain();
    (0..70).for_each(|n| {
        fs::write(
            folder.path(&format!("{n:02}.csv")),
            if n % 2 == 0 { format!("n,s\n{n},x\n") } else { format!("s,n\nx,{n}\n") },
        )
        .unwrap()
    });
    let misplaced =
        folder.1.file(folder.path("*.csv")).cursor().unwrap().derive(["n + 1 != #:wrong"]).unwrap().collect().unwrap();
    assert_eq!((misplaced.len(), misplaced.select("wrong").unwrap().len()), (70, 0));
}

#[test]
fn last_rows_of_nulls_read_back() {
    let cases = [
        ("s,n\nx,1\n,\n,\ny,2\n", "s,n\nx,1\n,\n,\"\"\n", "text\tinteger\ns\tn\nx\t1\nnull\tnull\nnull\tnull"),
        ("s,t\nx,a\n, \ny,b\n", "s,t\nx,a\n,\" \"\n", "text\ttext\ns\tt\nx\ta\nnull\t "),
        ("s,t\nx,a\n,\ny,b\n", "s,t\nx,a\n\"\",\n", "text\ttext\ns\tt\nx\ta\n\tnull"),
        ("s\nx\n\ny\n", "s\nx\n\n", "text\ns\nx\nnull"),
    ];
    for folder in [Folder::plain(), Folder::new(3, 1)] {
        for (text, written, read) in cases {
            let path = folder.path("out.csv");
            folder.file(text).cursor().unwrap().select(r#"s != "y""#).unwrap().export(&path).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), written);
            assert_eq!(show(folder.1.file(&path).import()), read);
        }
    }
}

#[test]
fn every_segment_has_the_types_of_the_whole_file() {
    let folder = Folder::plain();
    for (last, expected) in [("word", "text\nx\nNA"), ("2.5", "float\nx\nnull"), ("7", "integer\nx\nnull")] {
        let file = folder.file(format!("x\nNA\n{}{last}\n", "12345\n".repeat(20_000)));
        assert_eq!(show(file.segment(1, 2).cursor().unwrap().limit(1).unwrap().collect()), expected);
    }
}
