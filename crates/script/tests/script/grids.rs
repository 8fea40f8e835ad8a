//! Cells, blocks, loops and lists.

use crate::{check, check_shop, run};

#[test]
fn the_answer_is_what_is_returned_or_else_the_last_computed_cell() {
    check("=1|=A1+1\n/a comment", "2");
    check("=1\n>a=2", "");
    check("return 1,\"x\"\n=3", "1 / x");
    check("=null", "");
    check("", "");
    check("//=1|=2\n|=3\n=B1==null && B2==null", "true");
}

#[test]
fn constants_are_typed_and_set_before_the_run() {
    check("=[A2:F2].(string(~))\n007|1.5|2024-02-28|'12|true|a b", "007 / 1.5 / 2024-02-28 / 12 / true / a b");
    check("2024-02-28|41\n=[A1+1,B1+1]", "2024-02-29 / 42");
    check("[x,\"a,b\",3]\n=[A1.len(),A1(2),A1(3)+1]", "3 / a,b / 4");
}

#[test]
fn a_parameter_wins_over_its_default() {
    check("#least=1\n#most=30\n=most-least", "10");
}

#[test]
fn a_grid_may_carry_its_letters_and_numbers() {
    check("|A|B\n1|5|=A1*2\n\n4|=B1+1|=A4+1", "12");
}

#[test]
fn a_long_call_continues_in_its_block() {
    check("=max(1,\n|7,|3)\n=A1+1", "8");
}

#[test]
fn loops_take_every_form() {
    let forms =
        [("3", "123"), ("0", ""), ("2,4", "234"), ("3,1", "321"), ("1,6,2", "135"), ("[7,8]", "78"), ("null", "")];
    for (form, turns) in forms {
        check(&format!(">s=\"\"\nfor {form}|>s=concat(s,A2)\nreturn s"), turns);
    }
    check("1\nfor A1<100|>A1*=3\nreturn A1", "243");
    check("for [5,6,7]|if A1==6|return #A1", "2");
    check("for|if #A1==4|return A1", "4");
}

#[test]
fn break_and_next_leave_the_loop_that_they_name() {
    let grid = |jump| format!(">s=\"\"\nfor 2|for 3|if B2==2|{jump}\n\t\t>s=concat(s,A2,B2,\" \")\nreturn trim(s)");
    check(&grid("next"), "11 13 21 23");
    check(&grid("break"), "11 21");
    check(&grid("next A2"), "11 21");
    check(&grid("break A2"), "11");
}

#[test]
fn else_follows_its_if_in_the_row_or_in_the_column() {
    for (value, word) in [(1, "one"), (2, "two"), (3, "many")] {
        check(&format!("{value}\nif A1==1|=\"one\"\nelse if A1==2|=\"two\"\nelse\n|=\"many\""), word);
        check(&format!("{value}\nif A1==1|=\"one\"|elseif A1==2|=\"two\"|else|=\"many\""), word);
    }
    check("if false|if true|=1\nelse|=2", "2");
}

#[test]
fn a_branch_that_is_not_taken_does_not_run() {
    check_shop(">if(false,A1.insert(0,9),null)\n>false && A1.insert(0,9)\n>true || A1.insert(0,9)\n=A1.len()", "5");
    check("=if(false:1\\0,null:2;3)", "3");
}

#[test]
fn loops_read_cursors_by_count_and_by_run() {
    check_shop(">s=\"\"\nfor A1.cursor(),2|>s=concat(s,A4.len())\nreturn s", "221");
    check_shop(
        ">s=\"\"\nfor A1.cursor().sortx(Seller);Seller|>s=concat(s,A4.Seller,A4.len())\nreturn s",
        "ann2bob2cy1",
    );
}

#[test]
fn lists_map_filter_and_fold() {
    check("=3.(~*~+#)", "2 / 6 / 12");
    check("=[3,1,2].sort(-~)", "3 / 2 / 1");
    check("=[3,1,2].select(~>1).sum()", "5");
    check("=[[3,1,2].select@1(~<3),[3,1,2].m(-1),[3].m(2),[3,1,2].maxp(-~)]", "1 / 2 / null / 1");
    check("=[[1,2],3,[4]].conj().concat(\"-\")", "1-2-3-4");
    check("=2.(2.(~*10)).conj()", "10 / 20 / 10 / 20");
}

#[test]
fn tables_are_built_row_by_row() {
    check(
        "=create(a,b)\n>A1.insert(0,1,\"x\").insert(0,2.5).insert(1,\"y\":b)\n=A1",
        "a b / null y / 1.0 x / 2.5 null",
    );
    check("=create(n)\n>3000.(A1.insert(0,~))\n=[A1.len(),A1.sum(n),A1(2049).n]", "3000 / 4501500 / 2049");
    check_shop("=create(s)\n>A2.(2.(A3.insert(0,A2.Name+string(~))))\n=A3.(s)", "ann1 / ann2 / bob1 / bob2");
}

#[test]
fn a_repeated_call_gives_what_each_gives_alone() {
    let calls = r#"string(x); len(x); decimal(x); int(x); max(x,2); round(2.567,x); pad("a","0",x); year(x); date(x)
        like("1.5",x); between(x,1:2.5); replace@r("1.50",x,"-"); concat(x,"-",x); abs(x); min(x,decimal("2.10"))"#;
    let values =
        r#"1 1 2 3 1.5 2.5 0.0 -0.0 null "1.5" "1.50" "2024-02-03" "2023-01-01" date(2020,1,1) date(2021,2,3) 4"#;
    for call in calls.lines().flat_map(|line| line.trim().split("; ")) {
        let alone = |value: &str| run(&format!("=(x={value}, ifn(string({call}),\"none\"))")).ok();
        let (values, expected): (Vec<_>, Vec<_>) =
            values.split(' ').filter_map(|value| Some((value, alone(value)?))).unzip();
        let arms: Vec<_> = values.iter().enumerate().map(|(index, value)| format!("{}:{value}", index + 1)).collect();
        let repeated = format!("={}.((x=case(~,{}), ifn(string({call}),\"none\")))", arms.len(), arms.join(","));
        check(&repeated, &expected.join(" / "));
    }
    assert!(run("=[1,2,3,-9223372036854775807-1].(abs(~))").unwrap_err().to_string().contains("overflow"));
}
