//! Each verb, on a cursor, a table and a channel.

use crate::{check, check_shop};

#[test]
fn a_streaming_verb_means_the_same_on_every_kind_of_rows() {
    let cases = [
        ("select(Amount>least).new(Id)", "Id / 2 / 5"),
        ("limit(1).derive(Amount*2:B1,B1+1).drop(#1,Seller)", "Amount B1 B1+1 / 10 20 21"),
        ("limit(1).run(a=Id+1,Id=a*a,upper(Seller):Seller).rename(Seller:Who)", "Id Who Amount / 4 ANN 10"),
        ("sortx@0(Amount).new(Id)", "Id / 3 / 1 / 2 / 5 / 4"),
        ("groupx(Seller;sum(Amount):t)", "Seller t / ann 15 / bob 65 / cy null"),
        ("group(Id\\3:k;count(1):n)", "k n / 0 2 / 1 3"),
        ("group@i(Seller==\"ann\";last(Id):z)", "z / 2 / 5"),
        ("group@1(Id\\3).new(Id)", "Id / 1 / 3"),
        ("limit(1).news([7,8];Id,~+#:x)", "Id x / 1 8 / 1 10"),
        ("groupx(;top(-2;Amount):best).conj(best).new(Id)", "Id / 5 / 2"),
        ("pivot(Id\\3:k;Seller,Amount;\"ann\",\"bob\":b)", "k ann b / 0 10 25 / 1 5 40"),
        ("limit(1).pivot@r(Seller;f,v)", "Seller f v / ann Id 1 / ann Amount 10"),
        ("switch@i(Seller,A2).new(Seller.City)", "City / Oslo / Rome / Oslo / Rome"),
        ("join@d(Seller,A2).new(Id)", "Id / 4"),
        ("limit(2).join(Seller,A2:Name,Bonus*least:b).new(b)", "b / 20 / 40"),
    ];
    for (verbs, expected) in cases {
        check_shop(&format!("=A1.cursor().{verbs}"), expected);
        check_shop(&format!("=A1.{verbs}"), expected);
        check_shop(&format!("=A1.cursor()|=channel(A3).{verbs}.fetch()\n>A3.skip()\n=B3.result()"), expected);
    }
}

#[test]
fn an_ending_verb_means_the_same_on_every_kind_of_rows() {
    let cases = [
        ("groups(Seller;count(Amount):n)", "Seller n / ann 2 / bob 2 / cy 0"),
        ("total(sum(Amount),max(Seller))", "80 / cy"),
        ("id(Seller)", "ann / bob / cy"),
        ("count()", "5"),
        ("maxp(Amount)", "Id Seller Amount / 5 bob 40"),
        ("new(Seller).joinx@i(Seller,A2.cursor():Name,Bonus)", "Seller Bonus / ann 1 / bob 2 / ann 1 / bob 2"),
    ];
    for (verbs, expected) in cases {
        check_shop(&format!("=A1.cursor().{verbs}"), expected);
        check_shop(&format!("=A1.{verbs}"), expected);
        check_shop(&format!("cursor A1.cursor()|>A3.{verbs}"), expected);
    }
}

#[test]
fn a_streaming_verb_changes_the_cursor_and_a_sort_makes_another() {
    check_shop("=A1.cursor()|>A3.fetch(1)\n>A3.select(Seller==\"ann\")\n=A3.new(Id)", "Id / 3");
    check_shop("=A1.cursor()|=A3.sortx(Amount)\n=[A3.skip(),B3.skip()]", "0 / 5");
}

#[test]
fn only_run_and_switch_change_a_table() {
    check_shop(
        "=A1.select(Id>3)\n>A1.run(Id=-Id)\n>A1.switch(Seller,A2)\n=[A1.len(),A1(1).Id,A1(1).Seller.City]",
        "5 / -1 / Oslo",
    );
}

#[test]
fn a_verb_captures_cells_when_it_is_attached_and_a_field_hides_them() {
    check_shop("30|=A1.cursor().select(Amount>A3)\n>A3=0\n=B3.skip()", "1");
    check_shop(">Amount=1000\n=A1.cursor().select(Amount>=A1.max(Amount)-A2(2).Bonus*10).new(Id)", "Id / 2 / 5");
    check_shop("[ann,cy]\n=A1.select(A3.contain(Seller) && !A2.(Name).contain(Seller)).(Id)", "4");
}

#[test]
fn reading_gives_null_at_the_end() {
    check_shop(
        "=A1.cursor()\n=[A3.fetch(;Id\\3).len(),A3.skip(2),A3.fetch().Id,A3.fetch(1).len()]",
        "2 / 2 / 5 / null",
    );
    check_shop("=A1.cursor()\n=[A3.fetch@x(1).len(),A3.fetch()==null]", "1 / true");
}

#[test]
fn lists_of_cursors_combine() {
    let sides = "=create(k).record([1,2,2])|=create(k).record([2,3])\n=[A1:B1].(~.cursor())";
    let cases = [
        ("conjx()", "12223"),
        ("merge@u(k)", "1223"),
        ("merge@i(k)", "2"),
        ("merge@d(k)", "12"),
        ("cursor()", "12223"),
    ];
    for (call, keys) in cases {
        check(&format!("{sides}.{call}.fetch().(k).concat()"), keys);
    }
    check(&format!("{sides}\n=joinx@f(A2(1):a,k;B1:b,k).new(a.k:a,b.k:b)"), "a b / 1 null / 2 2 / 2 2 / null 3");
}

#[test]
fn segments_of_a_table_hold_each_row_once() {
    check_shop("=3.(A1.cursor(~:3)).conjx().fetch().(Id).concat()", "12345");
}

#[test]
fn cursor_cells_share_one_pass() {
    check_shop("cursor A1.cursor()|>A3.sum(Amount)\ncursor|>A4.select(Id>3).count()\nreturn A3,A4", "80 / 2");
}

#[test]
fn a_table_pivots_on_the_values_it_has() {
    check_shop("=A1.limit(2).pivot(Id;Seller,Amount)", "Id ann bob / 1 10 null / 2 null 25");
}

#[test]
fn members_and_locals_hide_fields_in_groups_and_along_an_order() {
    check_shop(
        "=A1.limit(3).groups(Seller;top(-2;Amount).(Id):a,minp(Amount).(Amount):b)",
        "Seller a b / ann [1,3] 5 / bob [2] 25",
    );
    check_shop(
        "=A1.limit(3).groups(Seller:s;top(1,Id).(s+string(~+Amount)):a)",
        r#"s a / ann ["ann11"] / bob ["bob27"]"#,
    );
    check_shop("=A1.groups(;(Amount=sum(Amount),Amount+1):a)", "a / 81");
    check_shop("=A1.limit(3).new((Id=Id*2,cum(Id)):a,(b=Id*3,b[-1]):c)", "a c / 2 null / 6 3 / 12 6");
}

#[test]
fn loose_spellings_convert_or_are_null() {
    check(r#"=[date("2024-2-3"),date("2024/01/31")]"#, "2024-02-03 / 2024-01-31");
    check(r#"=time("9:05:00")"#, "09:05:00");
    check(r##"=["1,234.5","1.234,5","12,5"].(number(~,"#,##0.0"))"##, "1234.5 / null / null");
    check(r#"=replace@r("ab","(.)","$1x$$1")"#, "ax$1bx$1");
}
