//! A script's own values keep to the budget, which is 16 MiB here, and its tables grow in place.

use crate::{check, run};

#[test]
fn lists_and_texts_count_against_the_budget() {
    for grid in [
        "s = \"x\"\nfor 40|s = s+s",
        "=1000.((n=~,pad(\"\",\"x\",60000)))",
        "=100000.(pad(\"\",\"x\",60000))",
        "list = [1]\nfor 40|list = [list,list].conj()",
        "list = []\nfor 1000|list = [list,pad(\"\",\"x\",60000)]",
        "=replace(pad(\"\",\"x\",60000),\"x\",pad(\"\",\"y\",60000))",
    ] {
        let error = run(grid).expect_err(grid).to_string();
        assert!(error.contains("budget") || error.contains("too large"), "{grid}: {error}");
    }
}

#[test]
fn a_value_is_counted_once_and_only_while_it_is_held() {
    check("for 1000|s = pad(\"\",\"x\",60000)\nlen(s)", "60000");
    check("a = 100000.(~)\nfor 50|b = a\nc = [a].len()\nb.len()", "100000");
    check("for 40|list = 20.((n=~,pad(\"\",\"x\",60000)))\nlist.len()", "20");
}

#[test]
fn a_table_can_be_read_while_it_grows() {
    let grid = "t = create(#k,v)\ntotal = 0\nfor 600|t.insert(0,t.len()+1,A3*2)|total += t.m(-1).v+t(t.len()\\2+1).k";
    let expected: i64 = (1..=600).map(|n| n * 2 + n / 2 + 1).sum();
    check(&format!("{grid}\n=[total,t.find(333).v,t.sum(k)]"), &format!("{expected} / 666 / 180300"));
    check(
        "t = create(v).record([1,null,2])\nt.insert(0,2.5)\nt.insert(0,3)\nt.insert(1,0)\nt",
        "v / 0.0 / 1.0 / null / 2.0 / 2.5 / 3.0",
    );
    let error = run("t = create(v).record([1])\nt.insert(0,\"a\")\n=1").unwrap_err();
    assert_eq!(error.cell(), "A2");
}
