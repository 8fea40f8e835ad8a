//! Text that comes plain in one batch and as a dictionary in the next.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Field, Int32Type};
use cursorx_expr::{Bound, Expr, types};

use crate::values;

fn entries(len: usize) -> ArrayRef {
    Arc::new(StringArray::from_iter_values((0..len).map(|n| if n == 1 { String::new() } else { format!("é{n}") })))
}

/// Rows with `k`, and `r.k`, over a new `Arc` of the same entries. A key under a null is out of range.
fn coded(entries: &ArrayRef, len: usize, rng: &mut fastrand::Rng) -> RecordBatch {
    let has_nulls = rng.bool();
    let valid: Vec<_> = (0..len).map(|_| !has_nulls || rng.u8(..5) > 0).collect();
    let keys = valid.iter().map(|valid| if *valid { rng.i32(0..entries.len() as i32) } else { -7 }).collect();
    let keys = Int32Array::new(keys, Some(valid.into()));
    let k: ArrayRef = Arc::new(DictionaryArray::new(keys, entries.slice(0, entries.len())));
    let r = StructArray::from(vec![(Arc::new(Field::new("k", k.data_type().clone(), true)), k.clone())]);
    nullable([k, Arc::new(r), Arc::new(Int64Array::from_iter_values(0..len as i64))])
}

fn decoded(rows: &RecordBatch) -> RecordBatch {
    nullable(["k", "r", "i"].map(|name| types::plain(&rows[name]).unwrap()))
}

fn nullable(columns: [ArrayRef; 3]) -> RecordBatch {
    let fields = ["k", "r", "i"].into_iter().zip(columns).map(|(name, column)| (name, column, true));
    RecordBatch::try_from_iter_with_nullable(fields).unwrap()
}

fn bind(text: &str, rows: &RecordBatch) -> Bound {
    Expr::parse(text).unwrap().bind(&decoded(rows).schema()).unwrap()
}

#[test]
fn either_form_gives_the_same_values() {
    let texts = r#"k; r; r.k; ~; k=="é2"; k!="é2"; k==null; k>"é2"; !like(k,"*1*"); len(k); upper(r.k); ifn(k,"none")
        nvl(k); if(k>"é2",k); if(k>"é2",true); if(i>9,upper(k),k); if(i>9,r); k.split("1"); [k,left(k,2)]; r==r
        i>3 && like(k,"é?"); (u=upper(k), u+string(i)); 2.(lower(k)); 2.(r); r.(k+k); min(k,left(r.k,2)); (x=~, x.r.k)
        if(k!="" && k!="é0", 10\int(mid(k,2))); case(k,"é2":upper(k);k); ["é0","é3",null].contain(k)"#;
    let mut rng = fastrand::Rng::with_seed(1);
    let dictionaries = [2, 5, 32, 33, 300, 5000].map(entries);
    for text in texts.lines().flat_map(|line| line.split("; ")) {
        let bound = bind(text, &coded(&dictionaries[0], 1, &mut rng));
        for entries in dictionaries.iter().flat_map(|entries| [entries; 3]) {
            let rows = coded(entries, rng.usize(1..150), &mut rng);
            let found = bound.evaluate(&rows).unwrap();
            found.to_data().validate_full().unwrap();
            assert_eq!(types::logical(found.data_type()), *bound.data_type(), "{text}");
            let expected = bound.evaluate(&decoded(&rows)).unwrap();
            assert_eq!(values(&types::plain(&found).unwrap()), values(&expected), "{text}");
        }
    }
}

#[test]
fn text_from_entries_stays_one_dictionary() {
    let mut rng = fastrand::Rng::with_seed(2);
    let entries = entries(500);
    let batches = [100, 100, 3].map(|len| coded(&entries, len, &mut rng));
    for text in ["k", "r.k", "nvl(upper(k))"] {
        let bound = bind(text, &batches[0]);
        assert_eq!(*bound.data_type(), DataType::Utf8);
        let results = batches.each_ref().map(|rows| bound.evaluate(rows).unwrap());
        let entries = results.each_ref().map(|texts| texts.as_dictionary::<Int32Type>().values().to_data());
        assert!(entries.iter().all(|data| data.ptr_eq(&entries[0]) && data.null_count() == 0), "{text}");
    }
}

#[test]
fn a_long_dictionary_is_evaluated_only_once_as_many_rows_have_come() {
    let rows = coded(&entries(1000), 10, &mut fastrand::Rng::with_seed(3));
    let bound = bind("upper(k)", &rows);
    let plain = (0..200).take_while(|_| *bound.evaluate(&rows).unwrap().data_type() == DataType::Utf8);
    assert_eq!(plain.count(), 99);
}

#[test]
fn dictionaries_that_end_after_few_rows_are_not_evaluated_for_long() {
    let mut rng = fastrand::Rng::with_seed(4);
    let batches = [100; 6].map(|len| coded(&entries(len), 10, &mut rng));
    let bound = bind("upper(k)", &batches[0]);
    let is_plain = batches.map(|rows| *bound.evaluate(&rows).unwrap().data_type() == DataType::Utf8);
    assert_eq!(is_plain, [false, false, false, true, true, true]);
}
