//! Text as other people and programs write it: read right, or refused with the cause.

use std::fs;

use cursorx_core::{Table, Value, Verbs};
use cursorx_storage::{DataFile, Destination, Export, Files};

use crate::text::{Folder, show};

const CLEAN: &str = "part,bin,mass\nbolt,7,1.5\nnut,12,0.25\n";

/// `bytes` as a file called `name`, at the usual size of batches and at a tiny one, and also as transcoded text.
fn read(name: &str, bytes: &str, options: impl Fn(DataFile) -> DataFile) -> String {
    let utf_16: Vec<u8> = format!("\u{FEFF}{bytes}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let ways = [(usize::MAX, bytes.as_bytes()), (7, bytes.as_bytes()), (7, &utf_16)].map(|(batch_bytes, bytes)| {
        let folder = Folder::new(2, batch_bytes);
        fs::write(folder.path(name), bytes).unwrap();
        show(options(folder.1.file(folder.path(name))).import()).replace(folder.0.path().to_str().unwrap(), "")
    });
    assert!(ways.iter().all(|way| *way == ways[0]), "{bytes:?}: {ways:#?}");
    ways[0].clone()
}

fn csv(bytes: &str) -> String {
    read("t.csv", bytes, |file| file)
}

fn tsv(bytes: &str) -> String {
    read("t.tsv", bytes, |file| file)
}

#[track_caller]
fn assert_says(message: String, words: &[&str]) {
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn what_is_no_part_of_the_table_is_left_out() {
    let notes = "# a note\n".repeat(9000);
    for saved in [
        &format!("{notes}{CLEAN}"),
        &format!("# scale 4, shelf 2, Monday\n#\n# in grams, dry\n{CLEAN}"),
        "# stock\npart,bin,mass\nbolt,7,1.5\n# recounted\nnut,12,0.25\n",
        &format!("Depot:,North\nPrinted:,2024-05-01\n\n{CLEAN}"),
        &format!("Depot,North,\n,,\n{CLEAN}"),
        &format!("Depot,North\nShelves,40\n{CLEAN}"),
        &format!("```csv\n{CLEAN}```\n"),
        "Stock, by part\n\npart;bin;mass\nbolt;7;1,5\nnut;12;0,25\n",
        "part, bin, mass\nbolt, 7, 1.5\nnut, 12, 0.25\n",
        "\"part\", \"bin\", \"mass\"\n\"bolt\", 7, 1.5\n\"nut\", 12, 0.25\n",
        "part,bin,mass\nbolt,7,1.5,\nnut,12,0.25,,\n",
        "part,bin,mass\nbolt,7,\"1,5\"\nnut,12,\"0,25\"\n",
        "part,bin,mass\rbolt,7,1.5\r\nnut,12,0.25\n",
        "part,bin,mass\nbolt,7,1.5\rnut,12,0.25\r\n",
        "part,bin,mass\r\r\nbolt,7,1.5\r\r\nnut,12,0.25\r\r\n",
        "part,bin,mass\nbolt,+7,1.5\nnut,+12,0.25\x1A",
        &format!("{CLEAN}\x1A"),
    ] {
        assert_eq!(csv(saved), csv(CLEAN), "{:?}", &saved[saved.len().saturating_sub(120)..]);
    }
    let aligned = "  part  bin  mass\n  bolt    7   1.5 \n   nut   12  0.25\n";
    assert_eq!(read("t.txt", aligned, |file| file.separator(" ")), csv(CLEAN));
    assert_eq!(tsv("##made=today\n##by=<a,b>\n#at\tid\n5\tx\n"), "integer\ttext\n#at\tid\n5\tx");
    assert_eq!(csv("#,colour\n#1,red\n2,blue\n"), "text\ttext\n#\tcolour\n#1\tred\n2\tblue");
    assert_eq!(csv("a,b\nx,y\nz, w\n"), "text\ttext\na\tb\nx\ty\nz\t w");
}

#[test]
fn rows_are_dropped_or_joined_only_when_that_is_certain() {
    assert_says(tsv("reads\nab\t4\ncd\t9\n"), &["line 2", "skip="]);
    assert_says(tsv("reads\nab\tx\ncd\ty\n"), &["line 2", "skip="]);
    assert_says(csv("a,b\n1,2,3\n4,5,6\n"), &["line 2", "3 fields"]);
    assert_eq!(tsv("\"u\"\t\"v\"\n\"r1\"\t3\t4\n"), "text\tinteger\tinteger\n_1\tu\tv\nr1\t3\t4");

    let swallowing = "n\tsize\n1\t\"big\n2\tmid\n3\t9\"\n";
    assert_says(tsv(swallowing), &["line 2", "quote="]);
    assert_eq!(read("t.tsv", swallowing, |file| file.quote(None)), "integer\ttext\nn\tsize\n1\t\"big\n2\tmid\n3\t9\"");
    assert_eq!(read("t.tsv", swallowing, |file| file.quote(Some('"'))).lines().nth(2), Some("1\tbig"));
    assert_says(tsv(&format!("n\tsize\n{}1\t\"big\n3\t9\"\n", "0\tsmall enough\n".repeat(5000))), &["line 5002"]);
    assert_eq!(tsv("n\ts\n1\t\"Hi\" there\n2\t\"x\"\n"), "integer\ttext\nn\ts\n1\t\"Hi\" there\n2\t\"x\"");
    assert_eq!(tsv("n\ts\n1\t\"two\nlines\"\n"), "integer\ttext\nn\ts\n1\ttwo\nlines");
    assert_eq!(csv("s,n\n\"a \\\"b\\\", c:\\new\",1\n"), "text\tinteger\ns\tn\na \"b\", c:\\new\t1");
}

#[test]
fn a_last_row_of_totals_is_refused_until_it_is_kept_or_left_out() {
    let totalled = format!("{CLEAN}Grand Total:,,1.75\n,,\n");
    assert_says(csv(&totalled), &["Grand Total", "footer=1"]);
    assert_says(csv(&format!("{CLEAN}{}TOTAL,19,\n", "washer,3,0.125\n".repeat(5000))), &["footer=1"]);
    assert_eq!(read("t.csv", &totalled, |file| file.footer(1)), csv(CLEAN));
    assert!(read("t.csv", &totalled, |file| file.footer(0)).ends_with("Grand Total:\tnull\t1.75"));
    assert!(csv("brand,day,n\nAral,2024-05-01,4\nTotal,2024-05-02,6\n").ends_with("Total\t2024-05-02\t6"));
}

#[test]
fn stated_options_hold_in_every_segment() {
    let rows = "'bolt';7;1,5\n% checked\n'n;u\n%t';?;0,25\nw\\;\\tx;3;\\N\n".repeat(40);
    let text = format!("a;b\npart;bin;mass\n{rows}'made\ntoday'\n120 rows\n\n");
    let options = |file: DataFile| {
        let file = file.skip_lines(1).footer(2).comment("%").quote(Some('\'')).escape('\\');
        file.decimal_comma(true).null_words(["?", "\\N"])
    };
    let expected = format!("part\tbin\tmass{}", "\nbolt\t7\t1.5\nn;u\n%t\tnull\t0.25\nw;\tx\t3\tnull".repeat(40));
    let folder = Folder::plain();
    let segments = (1..=7).map(|k| options(folder.file(&text)).segment(k, 7).cursor().unwrap());
    assert_eq!(cursorx_core::conjx(segments.collect::<Vec<_>>()).unwrap().collect().unwrap().to_string(), expected);
    assert_eq!(
        read("t.csv", &text.replace("'made\ntoday'", "made"), options),
        format!("text\tinteger\tfloat\n{expected}")
    );
    assert_says(show(folder.file(CLEAN).quote(Some('é')).import()), &["ASCII"]);
}

#[test]
fn a_sign_or_a_decimal_comma_is_read_where_it_can_be_nothing_else() {
    for (values, kind) in [
        ("+4|-2|+11", "integer"),
        ("+31201234567|-5", "integer"),
        ("+31201234567|+4412345678", "text"),
        ("4|\\N", "integer"),
        ("12,50|3,99", "float"),
        ("-2,5|3", "float"),
        ("10,12|3,4", "text"),
        ("4,000|12,500", "text"),
    ] {
        assert!(tsv(&format!("x|{values}|").replace('|', "\tk\n")).starts_with(kind), "{values}");
    }
    assert!(csv("k;n\na;3.250\nb;75\n").starts_with("text\ttext"));
    assert!(csv("k;n\n0.5;3.250\n1;75\n").starts_with("float\tfloat"));
    assert!(read("t.csv", "k;n\na;3.250\nb;75\n", |file| file.decimal_comma(true)).ends_with("3250.0\nb\t75.0"));
    assert!(Folder::plain().show(format!("x\n{}+31201234567\n", "5\n".repeat(40_000))).ends_with("\n+31201234567"));
}

#[test]
fn a_glob_has_one_guess() {
    let folder = Folder::plain();
    fs::write(folder.path("1.csv"), "d;n;zip\n03/04/2024;1.500;501\n").unwrap();
    fs::write(folder.path("2.csv"), "zip;d;n;\n007;04/30/2024;2,5;\n").unwrap();
    let glob = folder.1.file(folder.path("*.csv"));
    assert_eq!(show(glob.import()), "date\tfloat\ttext\nd\tn\tzip\n2024-03-04\t1500.0\t501\n2024-04-30\t2.5\t007");
    assert_eq!(show(glob.clone().segment(1, 2).import()), "date\tfloat\ttext\nd\tn\tzip\n2024-03-04\t1500.0\t501");
    fs::write(folder.path("3.csv"), "d;n\n").unwrap();
    assert_says(show(glob.import()), &["3.csv", "zip"]);
}

#[test]
fn a_late_value_in_an_unnamed_column_makes_it_a_field() {
    let folder = Folder::plain();
    let file = folder.file(format!("a,b,\n{}3,4,check\n", "1,2,\n".repeat(20_000)));
    assert_eq!(
        file.cursor().unwrap().select("b == 4").unwrap().project(["a"]).unwrap().collect().unwrap().to_string(),
        "a\n3"
    );
    file.cursor().unwrap().export(folder.path("out.csv")).unwrap();
    assert!(fs::read_to_string(folder.path("out.csv")).unwrap().ends_with("1,2,\n3,4,check\n"));
}

#[test]
fn short_rows_under_a_wide_header_fit_the_least_budget() {
    let job = cursorx_core::Context::builder().memory(16 << 20).build().unwrap();
    let folder = Folder::plain();
    let header = (0..200).map(|at| format!("f{at}")).collect::<Vec<_>>().join(",");
    for full_rows in [0, 100] {
        let full = format!("0{}\n", ",1234".repeat(199)).repeat(full_rows);
        let file = job.file(folder.file(format!("{header}\n{full}{}9,x,,,y\n", "1,2\n".repeat(10_000))).path());
        let count = |condition: &str| file.cursor().unwrap().select(condition).unwrap().count().unwrap() as usize;
        assert_eq!(["f0 == 1", "f4 == \"y\"", "f199 != null"].map(count), [10_000, 1, full_rows]);
        let declared = file.fields([("f1", cursorx_storage::FieldType::Int)]);
        assert_says(show(declared.import()), &[&format!("line {}", 10_002 + full_rows)]);
    }
}

#[test]
fn a_format_is_told_by_its_bytes() {
    let folder = Folder::plain();
    for (start, name) in [
        (&b"PK\x03\x04\x14\0\0\0"[..], "zip archive"),
        (b"PK\x03\x04\x14\0[Content_Types].xml", "workbook"),
        (b"BZh91AY&SY\x01", "bzip2"),
        (b"\xFD7zXZ\0", "xz"),
        (b"SQLite format 3\0", "SQLite"),
        (b"<!DOCTYPE html>\n<html>", "HTML"),
    ] {
        assert_says(folder.show(start), &[name]);
    }
    assert_eq!(folder.show("ORC,PK\n1,2\n"), "integer\tinteger\nORC\tPK\n1\t2");
    #[cfg(all(feature = "gzip", feature = "zstd"))]
    for name in ["t.csv.gz", "t.csv.zst"] {
        folder.file(CLEAN).cursor().unwrap().export(folder.path(name)).unwrap();
        assert_eq!(folder.show(fs::read(folder.path(name)).unwrap()), csv(CLEAN));
    }
}

#[test]
fn text_is_written_as_a_spreadsheet_wants_it() {
    let folder = Folder::plain();
    let rows =
        || Table::from_rows(&folder.1, ["s", "x"], [["5\" nail".into(), 1.5.into()], [Value::Null, Value::Null]]);
    let written = |to: Destination| rows().unwrap().export(to).map(|()| fs::read_to_string(folder.path("o")).unwrap());
    let to = || Destination::new(folder.path("o"));
    assert_eq!(written(to()).unwrap(), "s\tx\n5\" nail\t1.5\n\t\"\"\n");
    assert_eq!(written(to().separator(",").decimal_comma(true)).unwrap(), "s,x\n\"5\"\" nail\",\"1,5\"\n,\"\"\n");
    let excel = || to().separator(";").bom(true).crlf(true).decimal_comma(true);
    let lines = "\"5\"\" nail\";1,5\r\n;\"\"\r\n";
    assert_eq!(written(excel()).unwrap(), format!("\u{FEFF}s;x\r\n{lines}"));
    assert_eq!(written(excel().append()).unwrap(), format!("\u{FEFF}s;x\r\n{lines}{lines}"));
    assert!(written(to().separator(";").append()).is_err());
}

#[test]
fn any_jumble_gives_the_same_rows_at_any_batch_size() {
    let pieces = [
        "a", "7", "1,5", ",", ", ", ";", "\t", " ", "\n", "\n", "\r", "\"", "\\", "\\\"", "# ", "```", "Total", "\x1A",
        "é", "$9", "-", "9/30/20", "8:05", "{\"a\":", "NaN", "}", "[", "]",
    ];
    let rounds = std::env::var("CURSORX_JUMBLES").map_or(300, |rounds| rounds.parse().unwrap());
    let folders = [Folder::new(1, usize::MAX), Folder::new(1, 5)];
    for seed in 0..rounds {
        let mut random = fastrand::Rng::with_seed(seed);
        let name = *random.choice(&["t.csv", "t.tsv", "t.jsonl"]).unwrap();
        let mut text = if name == "t.jsonl" { "{\"a\":1}\n{\"a\":[2]}\n" } else { CLEAN }.to_owned();
        text = if name == "t.tsv" { text.replace(',', "\t") } else { text };
        for _ in 0..random.usize(..8) {
            text.insert_str(text.floor_char_boundary(random.usize(..=text.len())), random.choice(&pieces).unwrap());
        }
        let [whole, cut] = folders.each_ref().map(|folder| {
            fs::write(folder.path(name), &text).unwrap();
            let file = folder.1.file(folder.path(name)).header(seed % 4 > 0);
            let file = if seed % 5 == 0 { file.escape('\\').comment("#") } else { file };
            file.import().ok().map(|table| show(Ok(table)))
        });
        assert_eq!(whole, cut, "{name}, seed {seed}: {text:?}");
    }
}

#[test]
fn the_space_after_a_separator_may_be_missing_before_a_quote() {
    assert_eq!(csv("bin, part\n7, bolt\n12,\"nut, hex\"\n"), csv("bin,part\n7,bolt\n12,\"nut, hex\"\n"));
    assert_eq!(csv("\"bin\",\"part\"\n7, bolt\n"), csv("bin,part\n7,\" bolt\"\n"));
}
