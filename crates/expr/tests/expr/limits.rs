//! Evaluation under a limit in bytes.

use std::sync::Arc;

use arrow::array::{DictionaryArray, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Schema;
use cursorx_expr::Expr;

use crate::{batch, values};

const LIMIT: usize = 256 << 10;

fn rows(len: usize) -> RecordBatch {
    let long_values = Arc::new(StringArray::from(vec!["d".repeat(5000), "e".repeat(3000)]));
    let keys = Int32Array::from_iter_values((0..len as i32).map(|row| row % 2));
    batch([
        ("i", Arc::new(Int64Array::from_iter_values(0..len as i64))),
        ("s", Arc::new(StringArray::new_repeated("y,y,y,y,y", len))),
        ("d", Arc::new(DictionaryArray::new(keys, long_values))),
    ])
}

#[test]
fn what_grows_is_refused_for_many_rows_and_right_for_few() {
    let growing = r#"
        LONG
        500.(~)
        pad(s,"ab",4000)
        replace(s,"y",LONG)
        replace@r(s,"(y)",LONG+"$1")
        concat(i,LONG)
        len(s+LONG)
        left(LONG,4000+i%2)
        LONG.split(left(s,1)).len()
        (i%2+1000).(~).sum()
        [1,2,3].(LONG+s).len()
        (i%2+100).(s).(~+s+s+s).len()
        (t=pad(s,"x",100), (i%2+50).(t)).len()
        [s,LONG].len()
        [LONG,LONG+"x"](i%2+1)
        s.split(",").concat(LONG)
        upper(d)+s
        d+s
        string([d,s])
        if(i%2==0,LONG,"short")
        case(i%2,0:LONG;s)
        ifn(if(i<0,s),LONG)
        max(s,"z"+LONG)
        [pad(s,"x",100),pad(s,"y",100),pad(s,"z",100)].len()"#;
    let many = rows(1000);
    for line in growing.trim().lines() {
        let text = line.replace("LONG", r#"pad("","x",5000)"#);
        let bound = Expr::parse(&text).unwrap().bind(&many.schema()).unwrap();
        let error = bound.evaluate_within(&many, LIMIT).err().unwrap_or_else(|| panic!("{line} passed"));
        assert!(error.too_large().is_some_and(|bytes| bytes > LIMIT), "{line}: {error}");
        let few = bound.evaluate_within(&many.slice(0, 3), LIMIT).unwrap_or_else(|error| panic!("{line}: {error}"));
        assert_eq!(values(&few), values(&bound.evaluate(&many).unwrap().slice(0, 3)), "{line}");
    }
}

#[test]
fn what_does_not_grow_needs_no_room() {
    let many = rows(1000);
    for text in ["i*2+1", "s", "d", "len(d)", r#"if(s=="x",1,i)"#, "7"] {
        Expr::parse(text).unwrap().bind(&many.schema()).unwrap().evaluate_within(&many, 0).unwrap();
    }
}

#[test]
fn a_column_past_two_gibibytes_is_too_large_without_a_limit() {
    let many = rows(600_000);
    for text in [r#"pad("","x",5000)"#, r#"pad(s,"x",5000)"#, "d+s", "1000.(~)", r#"if(i>0,pad("","x",5000),s)"#] {
        let error = Expr::parse(text).unwrap().bind(&many.schema()).unwrap().evaluate(&many).unwrap_err();
        assert!(error.too_large().is_some_and(|bytes| bytes > i32::MAX as usize), "{text}: {error}");
    }
}

#[test]
fn constants_are_computed_within_the_limit() {
    let bind = |text| Expr::parse(text).unwrap().bind_within(&Schema::empty(), LIMIT);
    assert!(bind(r#"100.(pad("","x",5000))"#).unwrap_err().too_large().is_some());
    let untaken = bind("if(true,1,100000.(~).len())").unwrap();
    assert_eq!(values(&untaken.evaluate_within(&rows(1), LIMIT).unwrap()), [1.into()]);
}
