//! Whole columns against plain loops over their rows, on sliced arrays with hostile values under the nulls.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema};
use cursorx_expr::{Expr, ExprKind, Provenance, TextKind, Value, lit, types};
use fastrand::Rng;

use crate::{batch, check, evaluate, one_row};

const ROWS: usize = 150;
const WORDS: [&str; 10] = ["", "a", "b", "ab", "aba", "bab", "é", "abababab", "ababababa", "ababababb"];

fn random_batch(seed: u64) -> RecordBatch {
    let mut rng = Rng::with_seed(seed);
    let len = ROWS + 5;
    let mut ints = || {
        let valid: Vec<_> = (0..len).map(|_| rng.u8(..6) > 0).collect();
        let values = valid.iter().map(|valid| if *valid { rng.i64(-4..5) } else { [i64::MAX, 0][rng.usize(..2)] });
        Arc::new(Int64Array::new(values.collect(), Some(NullBuffer::from(valid)))) as ArrayRef
    };
    let (i, j, days, cents) = (ints(), ints(), ints(), ints());
    let floats = [0.0, -0.0, 1.0, 2.5, -3.0, f64::NAN, -f64::NAN, f64::INFINITY].map(Some);
    let mut floats = || {
        Float64Array::from_iter(
            (0..len).map(|_| rng.choice([None].iter().chain(&floats).collect::<Vec<_>>()).copied().flatten()),
        )
    };
    let (x, y) = (floats(), floats());
    let mut texts =
        || Arc::new(StringArray::from_iter((0..len).map(|_| WORDS.get(rng.usize(..=WORDS.len()))))) as ArrayRef;
    let (s, t) = (texts(), texts());
    let dictionary = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
    batch([
        ("i", i),
        ("j", j),
        ("x", Arc::new(x)),
        ("y", Arc::new(y)),
        ("d", cast(&cast(&days, &DataType::Int32).unwrap(), &DataType::Date32).unwrap()),
        ("m", cast(&cents, &types::decimal(2)).unwrap()),
        ("k", cast(&t, &dictionary).unwrap()),
        ("s", s),
        ("t", t),
        ("n", Arc::new(NullArray::new(len))),
    ])
    .slice(3, ROWS)
}

fn order(a: &Value, b: &Value) -> Option<Ordering> {
    if let (Some(a), Some(b)) = (a.as_str(), b.as_str()) {
        return Some(a.cmp(b));
    }
    let (a, b) = (a.as_float()?, b.as_float()?);
    Some(a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan())))
}

#[track_caller]
fn agrees(rows: &RecordBatch, text: &str, [left, right]: [&str; 2], expected: impl Fn(&Value, &Value) -> Value) {
    let (left, right) = (evaluate(left, rows).unwrap(), evaluate(right, rows).unwrap());
    let expected: Vec<_> = left.iter().zip(&right).map(|(a, b)| expected(a, b)).collect();
    assert_eq!(format!("{:?}", evaluate(text, rows).unwrap()), format!("{expected:?}"), "{text}");
}

#[test]
fn comparisons_agree_with_a_row_loop() {
    let rows = random_batch(1);
    let numbers = ["i", "j", "x", "y", "m", "1", "2.5", "0.0", "(0/0)", "n"];
    let texts = ["s", "t", "k", r#""ab""#, r#""""#, r#""abababab""#, r#""ababababb""#];
    for operands in [&numbers[..], &texts] {
        for pair @ [a, b] in operands.iter().flat_map(|a| operands.iter().map(|b| [*a, *b])) {
            let equal = |a: &Value, b: &Value| order(a, b).map_or(a.is_null() && b.is_null(), Ordering::is_eq);
            agrees(&rows, &format!("{a}=={b}"), pair, |a, b| equal(a, b).into());
            agrees(&rows, &format!("{a}!={b}"), pair, |a, b| (!equal(a, b)).into());
            let relations = [Ordering::is_lt, Ordering::is_le, Ordering::is_gt, Ordering::is_ge];
            for (symbol, holds) in ["<", "<=", ">", ">="].into_iter().zip(relations) {
                agrees(&rows, &format!("{a}{symbol}{b}"), pair, |a, b| order(a, b).is_some_and(holds).into());
            }
        }
    }
}

#[test]
fn arithmetic_agrees_with_a_row_loop() {
    let rows = random_batch(2);
    let ints = |text, op: fn(i64, i64) -> Option<i64>| {
        agrees(&rows, text, ["i", "j"], |a, b| a.as_int().zip(b.as_int()).and_then(|(a, b)| op(a, b)).into());
    };
    ints("i+j", i64::checked_add);
    ints("3-i-j", |a, b| Some(3 - a - b));
    ints("i*j*2", |a, b| Some(a * b * 2));
    ints(r"if(j!=0,i\j)", i64::checked_div);
    ints("if(j==0,null,i%j)", i64::checked_rem);
    let floats = |text, op: fn(f64, f64) -> f64| {
        agrees(&rows, text, ["x", "y"], |a, b| a.as_float().zip(b.as_float()).map(|(a, b)| op(a, b)).into());
    };
    floats("x*(1-y)", |x, y| x * (1.0 - y));
    floats("(x+1)/y-x", |x, y| (x + 1.0) / y - x);
    floats("(a=x*2, a-(a+y))", |x, y| x * 2.0 - (x * 2.0 + y));
}

#[test]
fn like_agrees_with_backtracking() {
    fn matches(text: &[char], pattern: &[char]) -> bool {
        match pattern {
            [] => text.is_empty(),
            ['*', rest @ ..] => (0..=text.len()).any(|skipped| matches(&text[skipped..], rest)),
            [c, rest @ ..] => text.first().is_some_and(|first| first == c || *c == '?') && matches(&text[1..], rest),
        }
    }
    let (rows, mut rng) = (random_batch(3), Rng::with_seed(3));
    for _ in 0..300 {
        let pattern: Vec<_> =
            (0..rng.usize(..6)).map(|_| rng.choice(['a', 'a', 'b', 'b', '*', '*', '*', '?']).unwrap()).collect();
        agrees(&rows, &format!("like(s,\"{}\")", String::from_iter(&pattern)), ["s", "s"], |text, _| {
            text.as_str().is_some_and(|text| matches(&text.chars().collect::<Vec<_>>(), &pattern)).into()
        });
    }
}

/// Constants take other paths than columns: they are folded one row at a time, and never filtered or hashed.
#[test]
fn columns_agree_with_their_rows_as_constants() {
    let rows = random_batch(4);
    let cases = r#"
        i!=0 && 12\i>3 || j!=0 && 12%j==0
        if(i>0:i*j,j>0:x;y)
        if(i>0,s+t,k)
        case(k,"a":1,"ab":i+1,null:3;j)
        ifn(i,j*2,n,7)
        nvl(k,s,"none")
        max(i,j,1)
        min(s,k)
        [i,j,null].max()
        [x,y].min()
        [m,i].sum()
        upper(k)+"!"==upper(s)+"!"
        len(ifn(k,"four"))
        like(s,t+"*")
        [1,2,3,5,8,13,21,null].contain(i)
        ["a","b","c","d","e","f","é"].contain(k)
        [i,j].contain(2)
        s.split("b").(~+t).concat("/")
        k.split("a")(i)
        s.regex("(b)(a)?")(2)
        if(i>0,i.(~*j)).sum()
        month(d-i)+interval(d,elapse@m(d,j))
        between(d,"1969-12-30":d+i)
        if(j!=0,m*m/j)
        concat(i,k,x,d)
        mid(s,i,j)+pad(k,"-",i)"#;
    for text in cases.trim().lines() {
        let expr = Expr::parse(text).unwrap();
        for (row, found) in evaluate(text, &rows).unwrap().into_iter().enumerate() {
            let constant = expr.rewrite(&mut |expr| {
                let ExprKind::Name(name) = &expr.kind else { return Ok::<_, ()>(None) };
                Ok(Some(lit(Value::from_array(&rows[name], row))))
            });
            let expected = evaluate(&constant.unwrap().to_string(), &one_row()).unwrap().remove(0);
            let is_same = order(&found, &expected).map_or(found == expected, Ordering::is_eq);
            assert!(is_same, "{text} in row {row}: {found} is not {expected}");
        }
        assert_eq!(evaluate(text, &rows.slice(0, 0)).unwrap(), []);
    }
}

#[test]
fn an_unused_dictionary_entry_raises_no_error() {
    let values = Arc::new(StringArray::from(vec!["0", "5"]));
    let keys = DictionaryArray::new(Int32Array::from(vec![Some(1), None, Some(1)]), values);
    let rows = batch([("k", Arc::new(keys))]);
    check(&rows, r"10\int(k) => 2|null|2");
}

#[test]
fn records_lists_and_foreign_types() {
    let member = |name, column: ArrayRef| (Arc::new(Field::new(name, column.data_type().clone(), true)), column);
    let (fields, columns, _) = StructArray::from(vec![
        member("a", create_array!(Int64, [1, i64::MAX, 3])),
        member("b", create_array!(Utf8, [Some("x"), Some("y"), None])),
    ])
    .into_parts();
    let nulls = Some(NullBuffer::from(vec![true, false, true]));
    let records: ArrayRef = Arc::new(StructArray::new(fields, columns, nulls.clone()));
    let list = ListArray::new(
        member("item", records.clone()).0,
        OffsetBuffer::from_lengths([2, 1, 0]),
        records.clone(),
        nulls,
    );
    let bytes = Arc::new(BinaryArray::from_opt_vec(vec![Some(b"\x01\xff"), None, Some(b"")]));
    let rows = batch([("r", records), ("L", Arc::new(list)), ("z", bytes), ("a", create_array!(Int64, [7, 8, 9]))]);
    check(
        &rows,
        r#"
        r.a+1 => 2|null|4
        r.(a*2+len(b)) => 3|null|null
        r.(5) => 5|null|5
        r==L(1) => true|true|false
        L.a => [1,null]|null|[]
        L.(a+#) => [2,null]|null|[]
        ~.a+#4 => 14|16|18
        (w=~, w.r.b) => x|null|null
        r => {"a":1,"b":"x"}|null|{"a":3,"b":null}
        if(a>7,z) => null|null|
        string(z) => 01ff|null|
        z==null => false|true|false
        z==z => true|true|true
        z==1 => error: Binary
        r.c => error: unknown field `c`
        a*9223372036854775807 => error: overflow
    "#,
    );
}

#[test]
fn a_fields_hint_follows_its_errors() {
    let field = Provenance::from(TextKind::Lookalike { advice: "try dd/MM/yyyy".into(), has_codes: false })
        .mark(Field::new("d", DataType::Utf8, true));
    let rows =
        RecordBatch::try_new(Arc::new(Schema::new(vec![field])), vec![create_array!(Utf8, ["01/02/2020"])]).unwrap();
    check(
        &rows,
        "
        month(d) => error: try dd/MM/yyyy
        d+1 => error: try dd/MM/yyyy
        d<date(2020,1,1) => error: try dd/MM/yyyy
        date(d) => error: try dd/MM/yyyy
    ",
    );
    assert!(evaluate("month(d)", &rows).unwrap_err().is_type_error());
}

#[test]
fn operators_on_values_agree_with_their_kernels() {
    use cursorx_expr::BinaryOp::*;
    let ints = [0, -1, 7, -7, 1 << 53, (1 << 53) + 1, i64::MAX, i64::MIN].map(Value::Int);
    let floats = [0.0, -0.0, 7.0, 2.5, 2f64.powi(53), 2f64.powi(63), f64::NAN, f64::INFINITY].map(Value::Float);
    let decimals = [(250, 2), (7, 0)].map(|(digits, scale)| Value::Decimal { digits, scale });
    let others = ["a".into(), "é".into(), Value::Date(3), Value::DateTime(3), Value::Time(3), Value::Null];
    let values = [&ints[..], &floats, &decimals, &others].concat();
    let mut applied = 0;
    for op in [Add, Sub, Mul, Div, IntDiv, Rem, Eq, Ne, Lt, Le, Gt, Ge] {
        for (left, right) in values.iter().flat_map(|left| values.iter().map(move |right| (left, right))) {
            let Some(found) = op.apply(left, right) else { continue };
            let row = crate::batch([("a", left.to_array(1)), ("b", right.to_array(1))]);
            let expected = crate::evaluate(&format!("a{}b", op.symbol()), &row).unwrap();
            assert_eq!(format!("{found:?}"), format!("{:?}", expected[0]), "{left} {op:?} {right}");
            applied += 1;
        }
    }
    assert!(applied > 2000, "{applied}");
}

#[test]
fn long_constant_lists_agree_with_comparing_each_member() {
    let numbers = Int64Array::from_iter((-3..40).map(Some).chain([None]));
    let rows = crate::batch([("i", std::sync::Arc::new(numbers))]);
    let kinds = [
        ("i", "N*3"),
        ("i", "N*1.5"),
        ("i", "decimal(N*1.5)"),
        ("i/2", "N"),
        ("i*-0.0", "N-3.0"),
        ("i/0", "(N-3)/0"),
        ("decimal(i/4,2)", "N*0.125"),
        ("decimal(i,2)", "decimal(N*7,3)"),
        ("date(2020,1,1)+i", "date(2020,1,N*2)"),
        ("date(2020,1,1)+i", "datetime(2020,1,N,N%2,0,0)"),
        ("date(2020,1,1)+i", "string(date(2020,1,N))"),
        ("string(date(2020,1,1)+i)", "date(2020,1,N)"),
        ("datetime(date(2020,1,1)+i)", "date(2020,1,N)"),
        ("time(1,i,0)", "time(1,N,0)"),
        ("string(i)", "string(N%5)"),
        ("i>3", "N>0"),
        ("[i,1]", "[N,1]"),
        ("[i/2]", "[N/1]"),
    ];
    for (wanted, member) in kinds {
        let mut members: Vec<_> = (1..=9).map(|n| member.replace('N', &n.to_string())).collect();
        members.insert(4, "null".into());
        let arms = |arm: &dyn Fn(usize, &String) -> String| {
            members.iter().enumerate().map(|(at, member)| arm(at + 1, member)).collect::<Vec<_>>().join(",")
        };
        let shown = |text: String| crate::evaluate(&text, &rows).unwrap_or_else(|error| panic!("{text}: {error}"));
        let position = format!("if({})", arms(&|at, member| format!("({wanted})==({member}):{at}")));
        let list = members.join(",");
        assert_eq!(shown(format!("[{list}].pos({wanted})")), shown(position.clone()), "{wanted} in {member}");
        assert_eq!(shown(format!("[{list}].contain({wanted})")), shown(format!("{position}!=null")), "{member}");
        let constant_arms = arms(&|at, member| format!("{member}:{at}"));
        assert_eq!(shown(format!("case({wanted},{constant_arms})")), shown(position.clone()), "{member}");
        let computed_arms = arms(&|at, member| format!("{member}:{at}+i"));
        assert_eq!(
            shown(format!("case({wanted},{computed_arms};i)")),
            shown(format!("ifn({position},0)+i")),
            "{member}"
        );
    }
}
