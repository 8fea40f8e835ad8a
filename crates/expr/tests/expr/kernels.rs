//! The kernels that work on whole buffers, each against a plain loop over the rows.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::i256;
use cursorx_expr::{Expr, Value, lit, types};
use fastrand::Rng;

use crate::{batch, evaluate, shown};

/// Two words of a bitmap and a part of a third.
const ROWS: usize = 140;

/// Numbers of up to `bits` bits, many of them at that edge.
fn digits(rng: &mut Rng, bits: u32) -> Vec<i128> {
    let edge = 1_i128 << bits;
    let number = |_| [-edge, edge - 1, 0, rng.i128(-edge..edge), rng.i128(-edge..edge)][rng.usize(..5)];
    (0..ROWS).map(number).collect()
}

fn decimals(digits: &[i128], scale: i8) -> ArrayRef {
    let padded = Decimal128Array::from([&[i128::MAX], digits].concat());
    Arc::new(padded.with_data_type(types::decimal(scale)).slice(1, digits.len()))
}

#[test]
fn decimals_of_any_width_agree_with_wide_integers() {
    const BITS: [u32; 12] = [0, 4, 30, 31, 32, 33, 56, 61, 62, 63, 64, 119];
    let mut rng = Rng::with_seed(1);
    for (a_bits, b_bits) in BITS.into_iter().flat_map(|a| BITS.map(|b| (a, b))) {
        let (a, b, i) = (digits(&mut rng, a_bits), digits(&mut rng, b_bits), digits(&mut rng, b_bits.min(63)));
        let ints = Arc::new(Int64Array::from_iter_values(i.iter().map(|int| *int as i64)));
        let rows = batch([("a", decimals(&a, 2)), ("b", decimals(&b, 2)), ("c", decimals(&b, 1)), ("i", ints)]);
        let operands = [("b", &b[..], 2), ("c", &b, 1), ("i", &i, 0), ("7", &[7; ROWS], 0)];
        for (name, other, scale) in operands {
            let aligned = |y: i256| y * i256::from_i128(10_i128.pow(2 - scale));
            let agrees = |text: &str, expected: &dyn Fn(i256, i256) -> Option<Value>| {
                let text = text.replace('y', name);
                let pairs = a.iter().zip(other).map(|(x, y)| expected(i256::from_i128(*x), i256::from_i128(*y)));
                assert_eq!(evaluate(&text, &rows).ok(), pairs.collect(), "{text} of {a_bits} and {b_bits} bits");
            };
            let decimal = |digits: i256, scale: u32| {
                let digits = digits.to_i128().filter(|digits| digits.unsigned_abs() < 10_u128.pow(38))?;
                Some(Value::Decimal { digits, scale: scale as i8 })
            };
            agrees("a+y", &|x, y| decimal(x + aligned(y), 2));
            agrees("y-a", &|x, y| decimal(aligned(y) - x, 2));
            agrees("a*y", &|x, y| decimal(x * y, 2 + scale));
            agrees("a<y", &|x, y| Some((x < aligned(y)).into()));
            agrees("y==a", &|x, y| Some((x == aligned(y)).into()));
            agrees("if(a>y,a,0)", &|x, y| decimal(if x > aligned(y) { x } else { i256::ZERO }, 2));
        }
    }
}

#[test]
fn text_kernels_agree_with_the_standard_library() {
    let mut rng = Rng::with_seed(2);
    for round in 0..24 {
        let pieces = &["a", "b", " ", "abababab", "abababababababababababababababab", "é", "𝄞"][..[3, 5, 7][round % 3]];
        let mut text = |most| (0..rng.usize(..=most)).map(|_| pieces[rng.usize(..pieces.len())]).collect::<String>();
        let texts: Vec<_> = (0..ROWS + 2).map(|row| (row % 50 != round).then(|| text(4))).collect();
        let (x, y) = (text(2), text(2));
        let rows = batch([("s", Arc::new(StringArray::from(texts.clone()).slice(1, ROWS + round % 2)))]);
        let agrees = |text: &str, for_null: Value, expected: &dyn Fn(&str) -> Value| {
            let of_row = |text: &Option<String>| text.as_deref().map_or(for_null.clone(), expected);
            let expected: Vec<_> = texts[1..].iter().take(rows.num_rows()).map(of_row).collect();
            assert_eq!(evaluate(text, &rows).unwrap(), expected, "{text}");
        };
        let like = |pattern: String, expected: &dyn Fn(&str) -> bool| {
            agrees(&format!("like(s,{})", lit(pattern)), false.into(), &|s| expected(s).into());
        };
        let part = |s: &str, skipped, len| s.chars().skip(skipped).take(len).collect::<String>().into();
        let len = |s: &str| s.chars().count();
        let n = round * round / 12;
        agrees("len(s)", Value::Null, &|s| (len(s) as i64).into());
        agrees(&format!("left(s,{n})"), Value::Null, &|s| part(s, 0, n));
        agrees("left(s,-2)", Value::Null, &|s| part(s, 0, len(s).saturating_sub(2)));
        agrees(&format!("right(s,{n})"), Value::Null, &|s| part(s, len(s).saturating_sub(n), n));
        agrees(&format!("mid(s,3,{n})"), Value::Null, &|s| part(s, 2, n));
        agrees("trim(s)", Value::Null, &|s| s.trim().into());
        agrees(&format!("s!={}", lit(&x[..])), true.into(), &|s| (s != x).into());
        agrees(r#"s=="""#, false.into(), &|s| s.is_empty().into());
        for old in [&x[..], "a", "aba", "bababa"].into_iter().filter(|old| !old.is_empty()) {
            agrees(&format!("replace(s,{},{})", lit(old), lit(&y[..])), Value::Null, &|s| s.replace(old, &y).into());
            agrees(&format!(r#"s.split({}).concat("|")"#, lit(old)), Value::Null, &|s| s.replace(old, "|").into());
            like(format!("*{old}*"), &|s| s.contains(old));
        }
        like(format!("a*{x}*b"), &|s| {
            s.strip_prefix('a').and_then(|s| s.strip_suffix('b')).is_some_and(|s| s.contains(&x))
        });
        like(x.clone(), &|s| s == x);
        like(format!("{x}*{y}"), &|s| s.strip_prefix(&x).is_some_and(|rest| rest.ends_with(&y)));
        like(format!("*{x}*"), &|s| s.contains(&x));
        like(format!("*{x}*{y}*"), &|s| s.split_once(&x).is_some_and(|(_, rest)| rest.contains(&y)));
    }
}

#[test]
fn a_branch_tried_on_all_rows_fails_only_in_its_own() {
    let rows = batch([("i", create_array!(Int64, [1, i64::MAX, 2, i64::MAX - 1]))]);
    assert_eq!(shown("if(i<9,i*2,0)", &rows), "2|0|4|0");
    assert_eq!(shown("i<9 && i+2>3", &rows), "false|false|true|false");
    assert!(shown("i>1 && i+1>3", &rows).contains("overflow"));

    // Each level drops one row, and the last row fails at the bottom: retrying at each level would never end.
    let rows = batch([("i", Arc::new(Int64Array::from_iter_values((0..60).chain([i64::MAX]))))]);
    let nested = (0..50).rev().fold("i+1".to_owned(), |inner, level| format!("if(i>{level},{inner},0)"));
    assert!(shown(&nested, &rows).contains("overflow"));
}

#[test]
fn can_fail_tells_errors_from_slowness() {
    let rows = batch([
        ("i", create_array!(Int64, [1])),
        ("s", create_array!(Utf8, ["x"])),
        ("m", decimals(&[1], 2)),
        ("d", Arc::new(Date32Array::from(vec![1]))),
    ]);
    let can_fail = |text| Expr::parse(text).unwrap().bind(&rows.schema()).unwrap().can_fail();
    let safe = r#"i>1 && !(m<=0.05 || m==i); between@r(d,"1994-01-01":date(1995,1,1)); like@c(s,"*a?b*"); year(d)==1
        [1,2,3].contain(i); ["a","b","c","d","e","f","g"].contain(left(s,2)); [s,"a"].contain(s); i%7==1; 1/i==1
        len(replace@r(s,"a+","b"))>1; if(s=="",m,i)>1; s.split(",").len()>1; pad(s,"0",9)==upper(s)"#;
    for text in safe.lines().flat_map(|line| line.split("; ")) {
        assert!(!can_fail(text), "{text}");
    }
    for text in ["i+1>1", "m*m>1", "7%i==1", "m/i>1", "d+i>d", "d<s", "int(s)==1", "i>1 && -i<0", r#"pad(s,"0",i)"#] {
        assert!(can_fail(text), "{text}");
    }
}
