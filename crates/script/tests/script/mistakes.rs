//! Errors name the cell, point at the words, and say what would be right.

use crate::{SHOP, run};

#[track_caller]
pub fn check_error(grid: &str, cell: &str, words: &str, advice: &str) {
    let error = run(&format!("{SHOP}{grid}")).unwrap_err();
    let excerpt = error.excerpt().unwrap();
    assert_eq!((error.cell(), &excerpt.text[excerpt.range.clone()]), (cell, words), "{error}");
    assert!(error.to_string().contains(advice), "{error}");
}

#[test]
fn a_mistake_is_underlined() {
    check_error("=1|=A1.select(Amuont>1)", "B3", "Amuont", "did you mean `Amount`");
    check_error("=A1.cursor().selct(Id)", "A3", "selct(Id)", "did you mean `select`");
    check_error("=A1.new(Colour)", "A3", "Colour", "the fields are Id, Seller, Amount");
    check_error("=create(_1).new(Colour)", "A3", "Colour", "without @t");
    check_error(">n=0|=A1.new((n=n+1,n))", "B3", "n=n+1", "cum(x)");
    check_error("=fil(\"a\")", "A3", "fil(\"a\")", "did you mean `file`");
    check_error("=A1.sortx@z(Id).len()", "A3", "sortx@z(Id)", "takes @0");
    check_error("=A1.select(Id;2)", "A3", "select(Id;2)", "expected select(x)");
    check_error("=A1.limit(\"x\")", "A3", "\"x\"", "expected an integer");
    check_error("=lest+1", "A3", "lest", "did you mean `least`");
    check_error("=A1(6)", "A3", "A1(6)", "no member 6 of 5");
    check_error("if 1 2|=1", "A3", "2", "expected an operator");
    check_error("=file(\"a\").sortx(x)", "A3", "sortx(x)", "read it first");
    check_error("=A1.cursor()+1", "A3", "cursor()", "fetch()");
}

#[test]
fn a_lazy_verb_fails_in_the_cell_where_it_was_written() {
    check_error("=A1.cursor().derive(1\\(Id-3):x)\n=A3.fetch()", "A3", "1\\(Id-3)", "division by zero");
}

#[test]
fn a_malformed_grid_is_refused_before_it_runs() {
    check_error("else|=1", "A3", "else", "no `if`");
    check_error("for 2|=1\nbreak", "A4", "break", "no such loop");
    check_error("for 2\n  =1", "A3", "for 2", "with tabs");
    check_error("goto A1", "A3", "goto A1", "not supported");
    assert!(run("1+2").unwrap_err().to_string().contains("start an expression with `=`"));
    assert!(run(&"if true|".repeat(10_000)).unwrap_err().to_string().contains("nested too deeply"));
}

#[test]
fn a_channel_needs_its_cursor_read_to_the_end() {
    check_error("=A1.cursor()|=channel(A3).count()\n=B3.result()", "A4", "result()", "not read to its end");
    let export = ">file(\"DIR/a.txt\").export(channel(A3))";
    let error = run(&format!("{SHOP}=A1.cursor()|{export}\n=A3.fetch(1)")).unwrap_err().to_string();
    assert!(error.starts_with("B3: ") && error.contains("not read to its end"), "{error}");
}

#[test]
fn a_cell_that_may_hold_a_password_is_not_shown() {
    let error = run("=connect(\"postgres://me:hunter2@localhost:port/db\")").unwrap_err();
    assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
}

#[test]
fn a_list_past_the_budget_is_refused() {
    check_error("=1000000000000.(~)", "A3", "1000000000000.(~)", "budget");
}

#[test]
fn the_tallest_expression_fits_the_stack() {
    assert_eq!(run(&format!("=least{}", "+1".repeat(2000))).unwrap(), "2020");
}

/// Every call, on every kind of receiver, with arguments of odd shapes.
#[test]
fn no_arguments_make_a_call_panic() {
    let receivers = ["", "A1.", "A1.cursor().", "channel().", "[1,2].", "[].", "[A1,A1].", "null.", "file(\"DIR/a\")."];
    let names = "select new derive run rename drop limit conj news ordered sortx groups groupx group total id pivot \
                 switch join joinx fetch skip push cursor keys find record insert m merge export iselect create if top";
    let args =
        ["", ";", ",", ":", "Id", "0", "-1", "*", "#9", "A2", "Id:Id", "Id,A2", ",A2:", "Id;Id,Id", ";;;", "[]:[]"];
    let calls = receivers.iter().flat_map(|receiver| names.split(' ').map(move |name| (receiver, name)));
    for (turn, (receiver, name)) in calls.enumerate() {
        for args in args.iter().skip(turn % 4).step_by(4) {
            if let Err(error) = run(&format!("=create(Id)|=create(#Id)\n=B1|={receiver}{name}({args})")) {
                assert_eq!(error.cell(), "B2", "{error}");
            }
        }
    }
}

#[test]
fn what_would_be_silently_wrong_is_refused() {
    let codes =
        r#">file("DIR/a.btx").export(create(k).record([1]))|>file("DIR/a.btx").export@a(create(k).record(["007"]))"#;
    let floats =
        r#">file("DIR/a.btx").export(create(k).record(["x"]))|>file("DIR/a.btx").export@a(create(k).record([1.5]))"#;
    let wide = r#">file("DIR/a.csv":"UTF-16").export@tc(A1)|>file("DIR/a.csv").export@atc(A1)"#;
    let days = r#">file("DIR/a.csv").export@tc(create(d).record(["01/02/2013"]))|=file("DIR/a.csv").cursor@tc().select(d>"2013-01-01")"#;
    let spelled = r#">file("DIR/a.csv").export@tc(create(d).record(["25/02/2013"]))|>file("DIR/a.csv").export@atc(create(d).record([date(2013,2,26)]))"#;
    let twice = r#"=A1.cursor()|=channel(A3)|>file("DIR/a.btx").export@b(A1)|>file("DIR/a.btx").export@ab(B3)|>file("DIR/a.btx").export@ab(A3)"#;
    for (grid, words) in [
        ("=A1.cursor()|=joinx(A3:a,Id;A3:b,Id)", "input of another"),
        ("=A1.run(Amount=ifn(Amount,Amount[-1]))", "use derive"),
        ("=A1.group(;(x=Id*2,sum(x)))", "inside the aggregate"),
        (r#"=scratch.query("select 1 where 1 = ?",[1,2])"#, "json_each"),
        (codes, "spelling"),
        (floats, "spelling"),
        (wide, "UTF-16LE"),
        (days, "MM/dd/yyyy"),
        (spelled, "not spelled as"),
        (twice, "change it twice"),
    ] {
        let error = run(&format!("{SHOP}{grid}")).expect_err(grid).to_string();
        assert!(error.contains(words), "{grid}: {error}");
    }
}

#[test]
fn an_error_shows_no_password() {
    for location in ["postgres://me:hunter2@db/shop", "me:hunter2@db", "host=db PASSWORD = hunter2"] {
        let error = run(&format!("=abs(\"{location}\")")).unwrap_err();
        assert!(error.excerpt().is_none() && !error.to_string().contains("hunter2"), "{error}");
    }
    assert!(run("=abs(\"https://example.org\")").unwrap_err().excerpt().is_some());
}
