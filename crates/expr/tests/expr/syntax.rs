//! Parsing, printing, building and inspecting trees.

use arrow::datatypes::{DataType, Field, Fields, Schema};
use cursorx_expr::*;
use fastrand::Rng;

use crate::{batch, one_row, shown};

fn parse(text: &str) -> Expr {
    Expr::parse(text).unwrap()
}

#[test]
fn printed_text_is_the_text_that_was_parsed() {
    let cases = r#"
        a-(b-c)*-d.e[-1]\2||!(f<=1.5)&&'x y'.'null'!="q\"\\"
        f(p:"gbk").cursor@tc(*,b:string;1:3,).groups(;sum(#2):n)
        [A1:A4].(~.f(#K,#'a b',#,:2))
        12.((m=~,s.regex("a")(1)))
        -(3)+(-3).abs()+(a)(1)+100000000000000000000"#;
    for text in cases.trim().lines().map(str::trim) {
        assert_eq!(parse(text).to_string(), text);
    }
}

#[test]
fn any_text_fails_cleanly_or_prints_back_to_its_tree() {
    let words = r#"a b 'é' 1 2.5 -9223372036854775808 "s" "" null ( ) ( ) [ ] , , : ; . + - * / \ % == < && ! = += # #1 ~
        if( max( left( round( date( decimal( string( .split( .contain( .( pad( elapse@m( [1,2] ) )"#;
    let (words, mut rng) = (words.split_whitespace().collect::<Vec<_>>(), Rng::with_seed(1));
    let rows = batch([("a", Value::Int(2).to_array(2)), ("b", Value::from("x").to_array(2))]);
    let mut parsed = 0;
    for _ in 0..60_000 {
        let text: String = (0..rng.usize(1..8)).map(|_| *rng.choice(&words).unwrap()).collect();
        if let Ok(expr) = Expr::parse(&text) {
            assert_eq!(Expr::parse(&expr.to_string()).ok(), Some(expr), "{text}");
            assert!(!shown(&text, &rows).contains("Arrow"), "{text}");
            parsed += 1;
        }
    }
    assert!(parsed > 1000);
}

#[test]
fn the_builder_gives_the_parsers_trees() {
    assert_eq!((col("a") + 1).gt(-2).and(!col("b").like("x*")), parse(r#"a+1>-2 && !like(b,"x*")"#));
    assert_eq!(
        col("a").between(1, 2).or(col("r").member("b").is_in([1, 2])),
        parse("between(a,1:2)||[1,2].contain(r.b)")
    );
    assert_eq!(col("a").sum() / count_rows(), parse("sum(a)/count(1)"));
    assert_eq!(top_rows(-3, [col("a").desc(), call("month@y", [col("d")])]), parse("top(-3;-a,month@y(d))"));
    assert_eq!("a[-1]:b".into_named().unwrap(), col("a").offset(-1).named("b"));
    assert_eq!(["a.b", "f( x )"].map(|text| text.into_named().unwrap().name()), ["b", "f( x )"]);
    assert_eq!(Args::parse(";a:,").unwrap().0, [vec![], vec![vec![Some(col("a")), None], vec![None]]]);
}

#[test]
fn needs_prune_fields_and_members() {
    let int = |name| Field::new(name, DataType::Int64, true);
    let record = |name, members: &[&'static str]| {
        Field::new_struct(name, Fields::from_iter(members.iter().map(|m| int(*m))), true)
    };
    let schema = Schema::new(vec![int("a"), int("b"), record("r", &["x", "y"]), record("s", &["x"])]);
    let pruned = |text| parse(text).needs().prune(&schema);
    assert_eq!(pruned("(b=r.y, s==null && b>~.a)"), Schema::new(vec![int("a"), record("r", &["y"]), record("s", &[])]));
    assert_eq!(pruned("((a=1,a), a.(~), b(1))"), Schema::new(vec![int("a"), int("b")]));
    assert_eq!(pruned("f(~)"), schema);
    assert_eq!(parse("#2+~.a+r.(#1)").resolve(&schema).unwrap(), parse("b+a+r.(#1)"));
    assert!(parse("#5").resolve(&schema).is_err());
}

#[test]
fn trees_up_to_the_limits_fit_a_small_stack() {
    let nested = |open: &str, depth| format!("{}a{}", open.repeat(depth), ")".repeat(depth));
    let chain = |link: &str, len| format!("a{}", link.repeat(len));
    let run = move || {
        let rows = batch([("a", Value::Int(1).to_array(1))]);
        let tall = MAX_HEIGHT - 1;
        for (text, expected) in [
            (chain("+a", tall), "2048"),
            (chain("||a", tall), "true"),
            (chain(".abs()", tall), "1"),
            (nested("ifn(", MAX_NESTING), "1"),
        ] {
            let expr = parse(&text);
            assert_eq!(expr.clone().resolve(&rows.schema()).unwrap(), parse(&expr.to_string()));
            assert_eq!(expr.needs(), Needs::field("a"));
            assert_eq!(shown(&text, &rows), expected);
        }
        for text in [chain("+a", 100_000), nested("(", 100_000), "-".repeat(100_000)] {
            assert!(matches!(Expr::parse(&text).unwrap_err().kind(), ErrorKind::TooDeep { .. }));
        }
        assert_eq!(shown(&format!("max(1{})", ",2".repeat(10_000)), &one_row()), "2");
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap();
}

#[test]
fn substitution_respects_the_names_that_hide_others() {
    let row = crate::batch([("v", std::sync::Arc::new(arrow::array::Int64Array::from(vec![3])))]);
    let value_of = |name: &str| match name {
        "w" => Expr::parse("v*2").ok(),
        "pair" => Expr::parse("[v,10]").ok(),
        _ => None,
    };
    for (text, expected) in [("w+1", 7), ("(w=5,w+1)", 6), ("(w=w+1,w)+w", 13), ("(v=100,w+v)", 106), ("pair(2)+w", 16)]
    {
        let expr = Expr::parse(text).unwrap().substitute(value_of);
        let column = expr.bind(&row.schema()).unwrap().evaluate(&row).unwrap();
        assert_eq!(crate::values(&column), [expected.into()], "{text}");
    }
}
