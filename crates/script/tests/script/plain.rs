//! Plain lines with names, and code that goes on over several lines.

use crate::mistakes::check_error;
use crate::{check, check_shop};

#[test]
fn a_chain_goes_on_below() {
    check_shop("=A1.cursor()\n  .select(Amount>20)\n/ the largest first\n|.sortx(-Id).new(Id)", "Id / 5 / 2");
    check_shop("=A1.maxp(Amount)\n  .Seller", "bob");
    check_shop("for A1.cursor()\n  .select(Id>3)\n|=A3.len()", "2");
    check("=1\n.5\n=A1+A2", "1.5");
    check_error("=A1\n  .select(Id>1)\n=A4.len()", "A5", "A4", "goes on from A3");
    check_error("text\n.select(Id>1)", "A4", ".select(Id>1)", "no expression before");
    check_error("=least>1\n&& least<5", "A4", "&& least<5", "cannot start with an operator");
}

#[test]
fn an_open_bracket_goes_on_below() {
    check_shop("A1.groups(\n  Seller;\n  // how many\n  count(1):n\n).limit(1)", "Seller n / ann 2");
    check("x = (12\n  / 4\n  + len(\")\"))\nx", "4.0");
}

#[test]
fn plain_lines_are_code() {
    check_shop("rows = A1.cursor()\nlarge = rows.select(Amount > least)\nlarge.count()", "2");
    check("end = 3\nn = 0\nfor end|n += A3\nn * 2", "12");
    check("[3,1,2].sort()", "1 / 2 / 3");
    check("n = 1", "");
    check("'a=1|Total (USD)|a.csv|'f(x)\n=[A1:D1]", "a=1 / Total (USD) / a.csv / f(x)");
}

#[test]
fn a_result_that_nothing_keeps_is_an_error() {
    check_error(">A1.select(Id>1)", "A3", "select(Id>1)", "x = x.select(…)");
    check_error("rows = A1.cursor()\n>rows.sortx(Id)", "A4", "sortx(Id)", "gives a new cursor");
    let error = crate::run("t = create(a).record([1,2])\nt.select(a>1)\nt.len()").unwrap_err();
    assert!(error.to_string().starts_with("A2: `select` gives a new table"), "{error}");
    check("t = create(a).record([1,2])\nt.run(a=a*2)\nt.sum(a)", "6");
}

#[test]
fn a_cursor_goes_by_its_latest_name() {
    let start = "rows = A1.cursor()\nlarge = rows.select(Id>3)\n";
    check_error(
        &format!("{start}small = rows.select(Id<=3)"),
        "A5",
        "rows",
        "A4 has changed the cursor `rows` into `large`",
    );
    check_shop(&format!("{start}large = large.select(Id<5)\nsame = large\nsame.count()"), "1");
    check_shop(&format!("{start}=rows.count()"), "2");
    check_error("total = 1\ntotl", "A4", "totl", "did you mean `total`");
}
