//! Text that looks like numbers, dates or times is never ordered as text, and the advice on it works.

use cursorx::prelude::*;
use cursorx::{FieldType, Value, conjx};
use tempfile::TempDir;

struct Folder {
    path: TempDir,
    job: Context,
}

impl Folder {
    fn new() -> Self {
        Self { path: tempfile::tempdir().unwrap(), job: Context::builder().build().unwrap() }
    }

    fn write(&self, name: &str, text: &str) -> cursorx::DataFile {
        std::fs::write(self.path.path().join(name), text).unwrap();
        self.job.file(self.path.path().join(name))
    }

    /// A file of a key `k` and a field `x` with these `values`, between bars.
    fn column(&self, values: &str) -> cursorx::DataFile {
        let rows: String = values.split('|').map(|value| format!("1\t{value}\n")).collect();
        self.write("t.tsv", &format!("k\tx\n{rows}"))
    }
}

#[test]
fn the_advice_gives_the_right_values() {
    let folder = Folder::new();
    for (values, expected) in [
        ("8|.|11.5|?", "8.0|null|11.5|null"),
        ("kg|8|11", "null|8.0|11.0"),
        ("3e-500|0.25|#DIV/0!", "0.0|0.25|null"),
        ("$8.50|$1,200.00|-$3.00|7", "8.5|1200.0|-3.0|7.0"),
        ("7.50-|1,020.00|(3.25)|2", "-7.5|1020.0|-3.25|2.0"),
        ("8,50 €|1.200,00 €|-3,00 €", "8.5|1200.0|-3.0"),
        ("8%|12.5%|n/a", "8.0|12.5|null"),
        ("8 kg|11 kg|about 3", "8.0|11.0|null"),
        ("4,000|12,500", "4000.0|12500.0"),
        ("8/31/19|11/2/19", "2019-08-31|2019-11-02"),
        ("31.08.19|02.11.19|-", "2019-08-31|2019-11-02|null"),
        ("2019-08-31|13 Nov 2019", "2019-08-31|2019-11-13"),
        ("Tue, 3 Sep 2019 4:05 PM", "2019-09-03 16:05:00"),
        ("Sep-19|Jan-20", "2019-09-01|2020-01-01"),
        ("9:30|14:15", "09:30:00|14:15:00"),
        ("9:30:00|25:15:00", "9.5|25.25"),
    ] {
        let rows = || folder.column(values).cursor().unwrap();
        let message = rows().sortx(["x"]).map(drop).expect_err(values).to_string();
        let advice = message.split_once("convert it with ").unwrap_or_else(|| panic!("{message}")).1;
        let advice = [" (or", ", where", "; or"].iter().fold(advice, |advice, end| advice.split(end).next().unwrap());
        let converted = rows().project([format!("{advice}:y")]).and_then(Cursor::collect).unwrap().to_string();
        assert_eq!(converted, format!("y|{expected}").replace('|', "\n"), "{message}");
    }
    for values in ["8 kg|300 g", "1.2M|900K", "1.5|2,5 €|$3"] {
        let message = folder.column(values).cursor().unwrap().total(["max(x)"]).unwrap_err().to_string();
        assert!(message.contains("an expression that minds"), "{message}");
    }
}

#[test]
fn codes_words_and_declared_text_have_the_order_of_text() {
    let folder = Folder::new();
    for (values, greatest) in [
        ("00501|9|10115", "9"),
        ("01067|10115|-", "10115"),
        ("C-7|C-12|12B", "C-7"),
        ("1.2.9|1.2.10", "1.2.9"),
        ("red|green|7", "red"),
        ("09:30|14:15", "14:15"),
        ("2019-08|2019-11", "2019-11"),
    ] {
        assert_eq!(folder.column(values).cursor().unwrap().total(["max(x)"]).unwrap(), [Value::from(greatest)]);
    }
    let file = folder.column("$8|$11");
    assert_eq!(file.cursor().unwrap().total(["max(string(x))"]).unwrap(), [Value::from("$8")]);
    assert_eq!(file.fields([("x", FieldType::Text)]).cursor().unwrap().total(["max(x)"]).unwrap(), [Value::from("$8")]);
}

#[test]
fn the_guard_follows_the_values() {
    let folder = Folder::new();
    let file = folder.column("$8|$11");
    let rows = || file.cursor().unwrap();
    let words = || folder.write("w.tsv", "k\tx\n2\tnone yet\n").cursor().unwrap();
    let keys = || folder.write("k.tsv", "k\n1\n").cursor().unwrap();
    let stored = |name: &str, rows: Cursor| {
        rows.export(folder.path.path().join(name))?;
        folder.job.file(folder.path.path().join(name)).cursor()
    };
    let computed =
        ["trim(x)", "if(k>0,x,\"\")", "ifn(x,\"0\")", "x[-1]", "[x,x](1)", "[x].(upper(~)).m(1)", "(a=trim(x),a)"];
    let aggregated = ["first(x)", "last(x)", "maxp(k).x", "top(1;k).x.m(1)"];
    let mut ways = vec![
        rows().groupx(["x"], ["count(1):n"]),
        rows().groups(["x"], ["count(1):n"]).map(|table| table.cursor()),
        rows().collect().map(|table| table.cursor()),
        rows().project(["~:r"]).and_then(|rows| rows.project(["r.x"])),
        rows().news("[x]", ["~:x"]),
        conjx([words(), rows()]),
        keys()
            .join(&rows().limit(1).unwrap().collect().unwrap(), Join::on(["k"], ["k"]).unwrap().fields(["x"]).unwrap()),
        stored("t.btx", rows()),
        stored("r.btx", rows().project(["~:r"]).unwrap()).and_then(|rows| rows.project(["r.x"])),
        stored("t.ctx", rows()),
        stored("t.parquet", rows()),
        stored("t.arrow", rows()),
        stored("r.ctx", rows().project(["~:r"]).unwrap()).and_then(|rows| rows.project(["r.x"])),
        folder.write("t.jsonl", "{\"x\":8}\n{\"x\":\"?\"}\n").cursor(),
        folder.write("n.jsonl", "{\"r\":{\"x\":\"8.5\"}}\n").cursor().and_then(|rows| rows.project(["r.x"])),
    ];
    ways.extend(computed.map(|value| rows().project([format!("{value}:x")])));
    ways.extend(aggregated.map(|value| rows().groupx(["k"], [format!("{value}:x")])));
    for (at, way) in ways.into_iter().enumerate() {
        let table = way.and_then(Cursor::collect).unwrap_or_else(|error| panic!("way {at}: {error}"));
        for refused in [
            table.cursor().sortx(["-x"]).map(drop),
            table.cursor().select("between(x,\"1\":\"9\")").map(drop),
            table.cursor().project(["[x].max()"]).map(drop),
            table.cursor().total(["min(x)"]).map(drop),
            table.cursor().total(["top(2,x)"]).map(drop),
            table.cursor().total(["sum(x)"]).map(drop),
        ] {
            assert!(refused.is_err_and(|error| error.to_string().contains("read as text")), "way {at}");
        }
    }
}

#[test]
fn a_late_value_brings_the_guard_with_it() {
    let folder = Folder::new();
    for values in ["7|".repeat(30_000) + "10|?", "-|".repeat(30_000) + "7|10"] {
        let error = folder.column(&values).cursor().unwrap().total(["max(x)"]).unwrap_err();
        assert!(error.to_string().contains("read as text"), "{error}");
    }
}

#[test]
fn a_table_whose_integers_were_guessed_matches_codes() {
    let folder = Folder::new();
    let codes = || folder.column("007|120").cursor().unwrap();
    let on = || Join::on(["x"], ["code"]).unwrap().fields(["town"]).unwrap();
    let towns = folder.write("towns.csv", "code,town\n7,Ash\n120,Elm\n");
    let joined = codes().join(&towns.import().unwrap(), on()).unwrap().collect().unwrap();
    assert_eq!(joined.to_string(), "k\tx\ttown\n1\t007\tnull\n1\t120\tElm");
    let declared = towns.fields([("code", FieldType::Int), ("town", FieldType::Text)]).import().unwrap();
    assert!(codes().join(&declared, on()).is_err());
}
