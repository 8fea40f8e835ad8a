//! Folders and globs as one table.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use cursorx_core::{Context, Cursor, IoOperation, Join, Misses, Result, Table, Verbs};
use cursorx_storage::{DataFile, Export, FieldSpec, FieldType, Files};
use tempfile::TempDir;

const FORMATS: [&str; 5] = ["csv", "jsonl", "parquet", "btx", "arrow"];

/// A folder, and a job that notes which files it opens.
struct Lake {
    folder: TempDir,
    job: Context,
    opened: Arc<Mutex<BTreeSet<PathBuf>>>,
}

impl Lake {
    /// Each file is given by its name and its rows as CSV, with a `|` between lines.
    fn new<'a>(format: &str, files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let opened = Arc::<Mutex<BTreeSet<_>>>::default();
        let noted = opened.clone();
        let job = Context::builder().memory(32 << 20).threads(3).on_io(move |operation, path| {
            if operation == IoOperation::Open && path.is_file() {
                noted.lock().unwrap().insert(path.to_owned());
            }
            Ok(())
        });
        let lake = Self { folder: tempfile::tempdir().unwrap(), job: job.build().unwrap(), opened };
        for (name, rows) in files {
            let text = lake.write(".rows.csv", &rows.replace('|', "\n"));
            let file = lake.write(&format!("{name}.{format}"), "");
            lake.job.file(text).cursor().unwrap().export(file).unwrap();
        }
        lake.take_opened();
        lake
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn file(&self, name: &str) -> DataFile {
        self.job.file(self.folder.path().join(name))
    }

    fn cursor(&self) -> Cursor {
        self.file("").cursor().unwrap()
    }

    /// The names of the files that were opened since the last call, without their folders and extensions.
    fn take_opened(&self) -> String {
        let opened = std::mem::take(&mut *self.opened.lock().unwrap());
        opened.iter().map(|path| path.file_stem().unwrap().to_str().unwrap()).collect()
    }
}

fn shown(rows: Result<Cursor>) -> String {
    match rows.and_then(Cursor::collect) {
        Ok(table) => table.to_string().replace('\n', "|").replace('\t', ","),
        Err(error) => error.to_string(),
    }
}

fn by_day(format: &str) -> Lake {
    let files = [
        ("day=2026-01-01/city=S%C3%A3o%20Paulo/a", "v|1|2"),
        ("day=2026-01-02/city=Oslo/b", "v|30"),
        ("day=2026-01-02/city=__HIVE_DEFAULT_PARTITION__/c", "v|400"),
        ("day=2026-01-10/city=Oslo/d", "v|5000"),
    ];
    Lake::new(format, files)
}

#[test]
fn folders_become_typed_fields_and_other_names_are_skipped() {
    for format in FORMATS {
        let lake = by_day(format);
        for name in ["_SUCCESS", ".a.crc", "_temporary/0/part.csv", "day=2026-01-01/.hidden/x.csv"] {
            lake.write(name, "not\nours");
        }
        let expected = "v,day,city,d|1,2026-01-01,São Paulo,1|2,2026-01-01,São Paulo,1|30,2026-01-02,Oslo,2|\
                        400,2026-01-02,null,2|5000,2026-01-10,Oslo,10";
        for name in ["", "day=*", &format!("day=*/*/*.{format}")] {
            assert_eq!(shown(lake.file(name).cursor().unwrap().derive(["day(day):d"])), expected, "{format} {name}");
        }
    }
}

#[test]
fn a_filter_opens_only_the_first_file_and_those_that_it_leaves() {
    for format in FORMATS {
        let lake = by_day(format);
        for (filter, expected, opened) in [
            (r#"city=="Oslo""#, "v|30|5000", "abd"),
            ("city==null", "v|400", "ac"),
            (r#"day(day)>5 && v>0"#, "v|5000", "ad"),
            (r#"day=="2026-01-10" && v>1 || day=="2026-01-01" && v>1"#, "v|2|5000", "ad"),
            (r#"day>"2027-01-01""#, "v", "a"),
            (r#"day(day)!=2 && 8\(day(day)-2)==1"#, "v|5000", "ad"),
        ] {
            let rows = || lake.cursor().select(filter)?.project(["v"]);
            assert_eq!((&*shown(rows()), &*lake.take_opened()), (expected, opened), "{format}: {filter}");
            let fetched = rows().unwrap().fetch(9).unwrap().map_or(0, |table| table.len());
            assert_eq!((fetched, &*lake.take_opened()), (expected.matches('|').count(), opened), "{format}: {filter}");
        }
    }
}

#[test]
fn the_keys_of_a_join_rule_files_out() {
    let lake = Lake::new("parquet", [("k=1/a", "v|1"), ("k=2/b", "v|2"), ("k=3/c", "v|3")]);
    let wanted = Table::from_rows(&lake.job, ["id"], [[3]]).unwrap();
    let joined = lake.cursor().join(&wanted, Join::on(["k"], ["id"]).unwrap().misses(Misses::Drop));
    assert_eq!((&*shown(joined), &*lake.take_opened()), ("v,k|3,3", "ac"));
}

#[test]
fn a_damaged_file_is_an_error_only_if_it_is_read() {
    let lake = by_day("parquet");
    lake.write("day=2025-12-31/city=Oslo/broken.parquet", "PAR1 broken");
    for file in [lake.file(""), lake.file("").union(true)] {
        assert_eq!(file.cursor().unwrap().select("year(day)==2026").unwrap().count().unwrap(), 5);
        assert!(shown(file.cursor()).contains("broken.parquet"));
    }
}

#[test]
fn types_widen_to_hold_every_file_however_the_rows_are_read() {
    for format in FORMATS {
        let lake = Lake::new(format, [("k=1/a", "v,w|1,"), ("k=2/b", "v,w|2,x"), ("k=3/c", "v,w|2.5,y")]);
        assert_eq!(shown(Ok(lake.cursor())), "v,w,k|1.0,null,1|2.0,x,2|2.5,y,3", "{format}");
        assert_eq!(shown(lake.cursor().select("v>1.5").unwrap().project(["upper(w):w"])), "w|X|Y", "{format}");
        assert_eq!(lake.cursor().fetch(1).unwrap().unwrap().to_string(), "v\tw\tk\n1.0\tnull\t1", "{format}");
        assert_eq!(shown(lake.file("").segment(1, 3).cursor()), "v,w,k|1.0,null,1", "{format}");
    }
}

#[test]
fn fields_may_differ_only_in_a_union() {
    for format in ["csv", "parquet", "btx"] {
        let lake = Lake::new(format, [("a", "v|1"), ("b", "w,v|x,2"), ("c", "w|y")]);
        assert!(shown(lake.file("").cursor()).contains("only one of them has w. To read it as null"), "{format}");
        let union = lake.file("").union(true);
        assert_eq!(shown(union.cursor()), "v,w|1,null|2,x|null,y", "{format}");
        assert_eq!(shown(union.cursor().unwrap().select("w==null")), "v,w|1,null", "{format}");
        assert_eq!(shown(union.clone().fields(["w", "v"]).cursor()), "w,v|null,1|x,2|y,null", "{format}");
        assert!(shown(union.fields(["z"]).cursor()).contains("`z`"), "{format}");
    }
    let lake = Lake::new("parquet", [("a", "v|1"), ("k=7/b", "v|2")]);
    assert!(shown(lake.file("").cursor()).contains("union"));
    assert_eq!(shown(lake.file("").union(true).cursor()), "v,k|1,null|2,7");
    let lake = Lake::new("parquet", [("a", "v|1"), ("b", "v|x")]);
    assert!(shown(Ok(lake.cursor())).contains("b.parquet: it does not go with the files before it"));
}

#[test]
fn the_source_names_each_rows_file() {
    for format in FORMATS {
        let lake = Lake::new(format, [("a", "v|1"), ("b", "v|2")]);
        let b = lake.folder.path().join(format!("b.{format}")).display().to_string();
        let only_b = lake.file("").source("from").cursor().unwrap().select(format!("from=={b:?}"));
        assert_eq!(shown(only_b), format!("v,from|2,{b}"));
        assert_eq!(shown(lake.job.file(&b).source("from").fields(["v"]).cursor()), format!("v,from|2,{b}"));
        assert!(shown(lake.file("").source("v").cursor()).contains("give source another name"));
    }
}

#[test]
fn partitions_are_picked_and_declared_like_other_fields() {
    for format in ["csv", "parquet"] {
        let lake = Lake::new(format, [("code=007/n=9/a", "v,w|1,2"), ("code=12/n=10/b", "v,w|3,4")]);
        let picked = |fields: Vec<FieldSpec>| shown(lake.file("").fields(fields).cursor());
        assert_eq!(picked(vec!["n".into(), FieldSpec::at(2), "code".into()]), "n,w,code|9,2,007|10,4,12");
        assert_eq!(picked(vec![("code", FieldType::Int).into()]), "code|7|12");
        assert_eq!(picked(vec!["*".into(), ("n", FieldType::Float).into()]), "v,w,code,n|1,2,007,9.0|3,4,12,10.0");
        assert!(picked(vec![("n", FieldType::Date).into()]).contains(r#""9" in field n is not a date"#));
    }
}

#[test]
fn partitions_that_would_be_one_number_stay_text() {
    let lake = Lake::new("csv", [("v=1.1/a", "n|1"), ("v=1.10/a", "n|2")]);
    assert_eq!(shown(Ok(lake.cursor())), "n,v|1,1.1|2,1.10");
}

#[test]
fn a_files_own_field_is_not_overridden_by_its_folder() {
    let lake = Lake::new("parquet", [("k=1/a", "k,v|5,1"), ("k=2/b", "k,v|1,2")]);
    assert_eq!(shown(lake.cursor().select("k==1")), "k,v|1,2");
}

#[test]
fn a_folder_without_data_or_with_a_log_is_refused() {
    let lake = Lake::new("parquet", []);
    assert!(shown(lake.file("").cursor()).contains("holds no files"));
    lake.write("_delta_log/0.json", "{}");
    assert!(shown(lake.file("").cursor()).contains("Delta Lake"));
}

#[test]
fn many_files_are_read_in_order_within_the_least_budget() {
    let lake = Lake::new("parquet", [(".one", "v|1|2")]);
    let one = fs::read(lake.folder.path().join(".one.parquet")).unwrap();
    for k in 0..3000 {
        fs::write(lake.write(&format!("k={}/part.parquet", 1000 + k), ""), &one).unwrap();
    }
    let job = Context::builder().memory(16 << 20).threads(2).build().unwrap();
    let rows = job.file(lake.folder.path()).cursor().unwrap();
    assert_eq!(rows.select("k*2 + v == # + 2000").unwrap().count().unwrap(), 6000);
    assert!(job.stats().peak_memory < 6 << 20, "{}", job.stats().peak_memory);
}
