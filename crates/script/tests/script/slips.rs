//! Slips that would give a plausible result are errors.

use crate::mistakes::check_error;
use crate::{SHOP, check, check_shop, run};

#[track_caller]
fn check_refused(grid: &str, words: &str) {
    let error = run(&format!("{SHOP}{grid}")).expect_err(grid).to_string();
    assert!(error.contains(words), "{grid}: {error}");
}

#[test]
fn a_cursor_without_its_rows_names_the_cell_that_took_them() {
    let readers = [
        "=A3.groups(Seller;count(1))",
        "=A3.sum(Id)",
        "=A3.fetch()",
        "=A3.fetch(9)",
        "=A3.skip(9)",
        "=A3.fetch@x(1)",
        "=A3.sortx(Id)",
        "=[A3].conjx()",
        ">A3.close()",
        ">file(\"DIR/a.txt\").export(A3)",
        "for A3,2|=1",
    ];
    let users = [
        ">file(\"DIR/b.txt\").export(A3)",
        "=A3.select(Id>1)",
        "=A3.count()",
        "=A3.groupx(Id;count(1))",
        "=A3.(Id)",
        "=channel(A3)",
        "=[A3].merge(Id)",
        "=A3.split(\"DIR/{Id}.csv\")",
        ">file(\"DIR/c.ctx\").create(#Id,Seller,Amount).append(A3)",
        "return A3",
    ];
    for reader in readers {
        for user in users {
            check_refused(&format!("=A1.cursor()\n{reader}\n{user}"), "A5: A4 has");
        }
        check_shop(&format!("=A1.cursor()\n{reader}\n=[A3.fetch()==null,A3.skip()==0]"), "true / true");
    }
    check_refused("=A1.cursor()\n=A3.select(Id>A3.avg(Id))", "A4 has read");
    check_refused("=A1.cursor()\nfor A3,2|=1\nfor A3,2|=1", "A5: A4 has read");
    check_shop("=A1.cursor()|=A3.fetch(2)\n=A3.sum(Id)", "12");
}

#[test]
fn an_argument_or_option_that_would_be_ignored_is_refused() {
    for (grid, words) in [
        ("=A1.cursor().sortx(Seller;Id)", "n can only be a count"),
        ("=A1.groups(Seller;count(1);sum(Id))", "n can only be a count"),
        ("=A1.cursor().joinx(Seller,A2.cursor():Name,City;Bonus)", "n can only be a count"),
        ("=A1.cursor().cursor(1:2)", "expected cursor(n)"),
        ("=[A1.cursor()].mcursor(Id)", "n can only be a count"),
        ("=A1.mcursor(Id)", "unknown name"),
        ("=A1.join@d(Seller,A2,City)", "no fields to add"),
        ("=A1.insert(0,6,7:Id)", "two values"),
        ("=A1.sort(-1)", "sorts nothing"),
        ("=[1,2].max(7)", "same for every member"),
        ("=if()", "wrong arguments"),
        ("=[A2:A1]", "top left"),
        (">file(\"DIR/a.parquet\").export@c(A1)", "@c is for text"),
        (">file(\"DIR/a.parquet\").export@b(A1)", "@b is for a btx"),
        (">file(\"DIR/a.txt\").export@z(A1)", "@z is for a btx"),
        (">file(\"DIR/a.btx\":\"GBK\").export(A1)", "an encoding is for text"),
        (">file(\"DIR/a.txt\").export@c(A1;\";\")", "either it or a separator"),
        ("=file(\"DIR/a.btx\").cursor@f()", "@f is for text"),
        ("=file(\"DIR/a.btx\").cursor(;,\";\")", "a separator is for text"),
    ] {
        check_refused(grid, words);
    }
    check_shop("=A1.cursor().sortx(-Id;least*100).limit(1).new(Id)", "Id / 5");
    check_shop("=[A1(1),A1(2)].cursor(2:2).new(Id)", "Id / 2");
}

#[test]
fn a_quoted_field_or_condition_is_refused() {
    for call in ["id(X)", "icount(X)", "total(max(X))", "new(X)", "join(X,A2,City)", "cursor().fetch(;X)"] {
        check_refused(&format!("=A1.{}", call.replace('X', "\"Seller\"")), "the field is written Seller");
    }
    check_refused("=A1.select(\"Id>3\")", "without the quotes");
    check_shop("=A1.limit(1).new(\"Seller\":role)", "role / Seller");
}

#[test]
fn an_assignment_is_no_condition() {
    check_error("if least=5|=1", "A3", "least=5", "`==` compares");
    check_error("=if(least=5,1,2)", "A3", "least=5", "`==` compares");
    check_shop("if (row=A2.find(\"bob\"))|=row.City", "Rome");
}

#[test]
fn an_unknown_function_gets_a_suggestion() {
    check_error("=A1.groups(Seller;summ(Amount))", "A3", "summ(Amount)", "did you mean `sum`");
    check_error("=uper(\"a\")", "A3", "uper(\"a\")", "did you mean `upper`");
    check_error("=\"a\".uper()", "A3", "uper()", "did you mean `upper`");
    check_error("=[1].contians(1)", "A3", "contians(1)", "did you mean `contain`");
    check_error("=select(A1,Id>1)", "A3", "select(A1,Id>1)", "as in x.select(…)");
}

#[test]
fn a_branch_that_is_not_taken_does_not_run() {
    check("=[]|=case(1,1:\"a\",2:A1(1);A1(2))", "a");
    check("=[]|=ifn(7,A1(1))+nvl(\"\",1,A1(1))", "8");
    check_shop("=A1.cursor()|=ifn(1,A3.fetch())\n=A3.count()", "5");
    check_shop("=[]|=A1.select(A3.len()>0 && Id==A3(1)).len()", "0");
    check_shop("=[]|=A1.sum(if(A3.len()==0,Id,A3(1)))", "15");
    check_shop("all|=A1.select(A3==\"all\" || Id>A3).len()", "5");
    check_refused("=[]|=A1.select(A3.len()==0 && Id==A3(1))", "no member 1 of 0");
}
