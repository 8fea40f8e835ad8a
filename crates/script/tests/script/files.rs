//! Files and databases, as scripts name them.

use crate::{check, check_shop};

#[test]
fn options_say_how_text_is_written_and_read() {
    let file = "=file(\"DIR/a.csv\")\n";
    check_shop(&format!("{file}>A3.export@tc(A2,Name,Bonus+1:b)\n=A3.import@tc()"), "Name b / ann 2 / bob 3");
    check_shop(&format!("{file}>A3.export(A2;\"::\")\n=A3.import(#3,_1;,\"::\")"), "_3 _1 / 1 ann / 2 bob");
    check_shop(&format!("{file}>A3.export@t(A2)\n=A3.cursor@t(Bonus:decimal:2)"), "Bonus / 1.00 / 2.00");
    check_shop(&format!("{file}>A3.export@t(A2)\n=A3.import@tf().(Bonus+\"!\")"), "1! / 2!");
    check_shop(
        &format!("{file}=A3.exists()|>A3.export@t(A2)|>A3.export@ta(A2)\n=[A4,A3.cursor@t().skip()]"),
        "false / 4",
    );
}

#[test]
fn a_channel_writes_its_file_when_the_answer_has_been_read() {
    check_shop("=A2.cursor()|>file(\"DIR/a.txt\").export@t(channel(A3))\n=A3.new(Name)", "Name / ann / bob");
}

#[test]
fn a_loop_is_not_surprised_by_a_late_type() {
    let rows = "create(x).record([1]).cursor().news(20000.(~);if(#<20000,\"1\",\"0.5\"),pad(\"\",\"x\",100))";
    check(
        &format!("=file(\"DIR/a.txt\")|>A1.export({rows})|0\nfor A1.cursor(),1000|>C1+=A2.sum(_1)\nreturn C1"),
        "19999.5",
    );
}

#[test]
fn stored_files_are_searched_and_joined() {
    let write = "=file(\"DIR/a.btx\")|>A3.export@b(A1;Id)\n";
    check_shop(&format!("{write}=A3.iselect@b([4,2],Id;Seller)"), "Seller / bob / cy");
    check_shop(&format!("{write}=A3.iselect@b(4:,Id;Id)"), "Id / 4 / 5");
    check_shop(&format!("{write}=A3.iselect@b(3,Id;Amount)"), "Amount / 5");
    check_shop(&format!("{write}=A2.cursor().joinx(Bonus,A3:Id,Amount;1000).new(Amount)"), "Amount / 10 / 25");
}

#[test]
fn an_entity_table_is_appended_to_and_rewritten() {
    let create = "=file(\"DIR/a.ctx\").create(#Id,Seller,Amount)|>A3.append(A1.select(Id!=2))\n";
    check_shop(&format!("{create}=file(\"DIR/a.ctx\").open().cursor(Id;Amount>5,Id>1)"), "Id / 5");
    check_shop(&format!("{create}=A3.append@m(A1(2)).find(2).Seller"), "bob");
    check_shop(
        &format!("{create}=A3.update(A1.limit(2).run(Amount=0)).delete(A1(5)).import().(Amount)"),
        "0 / 0 / 5 / null",
    );
}

#[test]
fn queries_bind_their_arguments() {
    check("$select ? + 1 as n, ';' as s; least", "n s / 21 ;");
    check("$select /* it's; */ ? as \"a;b\"; least", "a;b / 20");
    check("=connect(\"scratch\")\n$(A1) select 1 as n", "n / 1");
    check("=scratch.query@1(\"select ? as s\",\"it's\").s", "it's");
    check("=scratch.cursor(\"select 1 as n union all select 2\").sum(n)", "3");
}

#[test]
fn a_file_takes_options_by_name() {
    let write =
        "=file(\"DIR/a.csv\";decimal=\",\",bom=true,crlf=true,sync=false)\n>A3.export@t(A2,Name,Bonus/2:b;\";\")\n";
    check_shop(&format!("{write}=A3.import@t(;,\";\")"), "Name b / ann 0.5 / bob 1.0");
    let options = "skip=1,footer=1,comment=\"#\",quote=\"\",escape=\"\\\\\",nulls=[\"ann\"],encoding=\"utf-8\"";
    check_shop(
        &format!("{write}=file(\"DIR/a.csv\";{options}).import(;,\";\").new(_1==null:gone,_2)"),
        "gone _2 / true 0.5",
    );
    for (script, mend) in [
        ("=file(\"a\";skipp=1)", "`skip`"),
        ("=file(\"a\";decimal=\";\")", "decimal takes"),
        ("=file(\"a\":\"GBK\";encoding=\"GBK\")", "twice"),
        (">file(\"DIR/a\";skip=1).export(create(x))", "for reading"),
    ] {
        let message = crate::run(script).unwrap_err().to_string();
        assert!(message.contains(mend), "{message}");
    }
}

#[test]
fn a_name_says_what_is_written() {
    let lines = r#"=file("DIR/o.NAME";separator="~",format="text").import().(_1)"#;
    for (name, export, expected) in [
        ("csv", r#"file("DIR/o.csv").export(T)"#, "1,x"),
        ("csv", r#"file("DIR/o.csv").export(T;";")"#, "1;x"),
        ("csv", r#"file("DIR/o.csv";separator=":",header=true).export(T)"#, "a:b / 1:x"),
        ("txt", r#"file("DIR/o.txt";format="jsonl").export(T)"#, r#"{"a":1,"b":"x"}"#),
    ] {
        check(&format!("T = create(a,b).record([1,\"x\"])\n>{export}\n{}", lines.replace("NAME", name)), expected);
    }
    check(
        "T = create(a,b).record([1,2])\n>file(\"DIR/o.csv\").export(T)\n=file(\"DIR/o.csv\").import()",
        "_1 _2 / 1 2",
    );
}

#[test]
fn channels_load_one_database_in_one_pass() {
    let grid = r#"db = connect("DIR/shop.sqlite")
rows = A1.cursor()
>db.export(channel(rows).select(Amount>20),"large")
>db.export(channel(rows).select(Amount<20),"small")
>db.export@a(rows,"every")
=db.query("select (select sum(Id) from large) a, (select sum(Id) from small) b, count(*) c from every")"#;
    check_shop(grid, "a b c / 7 4 5");
}
