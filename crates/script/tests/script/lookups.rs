//! Calls on tables inside a verb.

use crate::{SHOP, check_shop, run};

#[test]
fn find_and_select_look_each_row_up() {
    for lookup in ["A2.find(Seller)", "A2.select@1(Name==Seller)", "A2.select@1(upper(Seller)==upper(Name))"] {
        check_shop(&format!("=A1.cursor().new({lookup}.City)"), "City / Oslo / Rome / Oslo / null / Rome");
        check_shop(&format!("=A1.cursor().select({lookup}==null)"), "Id Seller Amount / 4 cy null");
    }
}

#[test]
fn the_first_match_wins_among_those_that_meet_every_term() {
    check_shop("=A2.new(A1.select@1(Seller==Name).Id)", "Id / 1 / 2");
    check_shop("=A2.new(A1.select@1(Seller==Name && Id>2).Id)", "Id / 3 / 5");
    check_shop("=A2.new(A1.select@1(Seller==Name && Id==Bonus+2).Id)", "Id / 3 / null");
}

#[test]
fn a_key_sees_what_was_assigned_before_it() {
    check_shop("=A2.cursor().run((a=Name,Name=A2.select@1(Name==a).City)).new(Name)", "Name / Oslo / Rome");
    check_shop("=A1.cursor().limit(1).run(Seller=\"bob\",Id=A2.find(Seller).Bonus).new(Id)", "Id / 2");
    check_shop("=A1.cursor().limit(1).new(Id).derive(\"bob\":s,A2.find(s).City)", "Id s City / 1 bob Rome");
}

#[test]
fn lookups_nest_and_serve_groups() {
    check_shop("=A1.cursor().limit(2).new(A1.select@1(Id==A2.find(\"ann\").Bonus).Amount:x)", "x / 10 / 10");
    check_shop("=A1.cursor().groups(A2.find(Seller).City;sum(Amount):t)", "City t / null null / Oslo 15 / Rome 65");
}

#[test]
fn the_matched_record_is_no_part_of_the_row() {
    check_shop("=A1.cursor().limit(1).(if(A2.find(Seller)!=null,~))", "Id Seller Amount / 1 ann 10");
}

#[test]
fn any_other_call_that_depends_on_the_row_is_refused() {
    for call in ["A2.select(Name==Seller).len()", "A2.select@1(Bonus<Id)", "A2(Id)", "A2.(Name+Seller)", "A2.m(#)"] {
        let message = run(&format!("{SHOP}=A1.cursor().derive({call}:x)")).unwrap_err().to_string();
        assert!(message.starts_with("A3: ") && message.contains("T.find(k)"), "{call}: {message}");
    }
}
