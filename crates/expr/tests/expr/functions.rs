//! What each operator and function gives for chosen values.

use crate::{check, one_row};

#[test]
fn arithmetic() {
    check(
        &one_row(),
        r#"
        1+2*3-4 => 3
        7/2 => 3.5
        1/0 => Infinity
        -7\2 => -3
        7.9\2.9 => 3
        -7%3 => -1
        7.5%2 => 1.5
        1\0 => error: division by zero
        -9223372036854775808\-1 => error: overflow
        -9223372036854775808%-1 => 0
        -(-9223372036854775808) => error: overflow
        9223372036854775807+1 => error: overflow
        null+1 => null
        "a"+"b" => ab
        "a"+1 => error: text and a number
        (a=2, a*=5, b=a+1, a*b) => 110
        a=1 => error: `==` compares
        unit price>1 => error: single quotes
        sum(a) AS b => error: `x:F`
        a desc => error: `-x`
    "#,
    );
}

#[test]
fn decimals() {
    check(
        &one_row(),
        r#"
        decimal("1.10")*0.1 => 0.110
        decimal("1.10")+2 => 3.10
        decimal("90071992547409.93")==90071992547409.93 => true
        decimal("2")/3 => 0.6666666666666667
        decimal("-1")/decimal("0.00000000000000000000000000000008") => -12500000000000000000000000000000.000000
        decimal("1")/0 => error: division by zero
        decimal("-7.5")%2 => -1.5
        decimal("7.5")\2 => 3
        99999999999999999999999999999999999999+1 => error: overflow
        decimal("1e39") => error: overflow
        decimal("abc") => null
        decimal(2.675,2) => 2.68
        round(decimal(2.675),2) => 2.68
        round(decimal("-1250.5"),-2) => -1300
        floor(decimal("-1.21"),1) => -1.3
        if(true,decimal("1.5"),0.25) => 1.50
    "#,
    );
}

#[test]
fn comparisons_and_choices() {
    check(
        &one_row(),
        r#"
        9007199254740993>9007199254740992.0 => true
        9223372036854775807<9223372036854775808.0 => true
        0/0==0/0 && 0/0>1/0 && -0.0==0 => true
        null==null && !(null<1) && !(null>=null) && 1!=null => true
        "1"==1 => error: text and a number
        date(2020,1,2)>"2020-01-01 23:00" => true
        date(2020,1,2)>"soon" => error: "soon"
        [1,null]==[1.0,null] && [1]!=[1,2] => true
        0 && "" => true
        false && 1\0>0 => false
        if(true,1,1\0) => 1
        if(false,1,1\0) => error: division by zero
        if(false,1) => null
        if(1>2:"a",2>1:"b";"c") => b
        ifn(1,"a") => error: a number (integer) and text
        if(true) => error: if(c,a)
        case(3,1:"a",2:"b";"c") => c
        ifn(null,2,1\0) => 2
        nvl(null,"","x") => x
        between(2,2:3) && !between@l(2,2:3) && between(2,:3) && !between(null,:3) => true
        [between@b(1,2:3),between@b(2,2:3),between@br(3,2:3),between@b(null,2:3)] => [-1,0,1,null]
        [max(1,null,2.5),min(3,2,null)] => [2.5,2.0]
    "#,
    );
}

#[test]
fn numbers() {
    check(
        &one_row(),
        r##"
        [round(-2.5),round(2.675,2),round(0.49999999999999994),round(-0.2),round(1250.0,-2)] => [-3.0,2.68,0.0,0.0,1300.0]
        [floor(0.29,2),ceil(1.1,1),floor(-0.5),ceil(0.01)] => [0.29,1.1,-1.0,1.0]
        [round(1250,-2),floor(-1,-1),abs(-3)] => [1300,-10,3]
        [sqrt(9),power(3),power(2,10),ln(exp(0))] => [3.0,9.0,1024.0,0.0]
        [int("12abc"),int(" 2.7 "),int(-2.7),int(true)] => [null,2,-2,1]
        int(1e19) => error: overflow
        [float("1e3"),number("-$1,234.50","$#,##0.00"),number("12.5%","0.#%"),number("x")] => [1000.0,-1234.5,0.125,null]
        string(1234567.895,"#,##0.00") => 1,234,567.90
        [string(0.125,"0.#%"),string(7,"000"),string(-0.001,"0.00"),string(3,"0%")] => ["12.5%","007","0.00","300%"]
        string(1,"abc") => error: invalid pattern
    "##,
    );
}

#[test]
fn dates() {
    check(
        &one_row(),
        r#"
        (d=date(2024,2,29), [year(d),month(d),month@y(d),day(d),day@w(d)]) => [2024,2,202402,29,5]
        (t=datetime("1969-12-31T23:58:07"), [hour(t),minute(t),second(t),day(t)]) => [23,58,7,31]
        [date(2023,2,29),date("nope"),date("01.02.2013","dd.MM.yyyy"),date(20130201,"yyyyMMdd")] => [null,null,"2013-02-01","2013-02-01"]
        datetime("2020-01-01T00:30:00+01:00") => 2019-12-31 23:30:00Z
        [datetime(1500),datetime(2020,1,2,3,4,5)] => ["1970-01-01 00:00:01.500","2020-01-02 03:04:05"]
        long(datetime(1500)) => 1500
        datetime(date(2020,1,2),time(3,4,5))+1 => 2020-01-03 03:04:05
        date(2020,3,1)-date(2020,2,1) => 29
        date(2020,3,1)+9223372036854775807 => error: overflow
        now()-now() => error: interval@s
        (a="2019-12-31", b="2020-01-01", [interval(a,b),interval@y(a,b),interval@q(a,b),interval@w(a,b),interval@ms(a,b)]) => [1,1,1,0,86400000]
        interval@s(time("01:00"),time("01:01")) => 60
        interval@yq(now(),now()) => error: only one of
        [elapse@m("2023-02-28",1),elapse@me("2023-02-28",1),elapse@y("2024-02-29",-1),elapse("2023-02-28",1)] => ["2023-03-31","2023-03-28","2023-02-28","2023-03-01"]
        elapse@q("2023-01-31 10:00",1) => 2023-04-30 10:00:00
        (d=date(2024,2,14), [pdate@w(d),pdate@we(d),pdate@me(d),pdate@q(d),pdate@ye(d)]) => ["2024-02-11","2024-02-17","2024-02-29","2024-01-01","2024-12-31"]
        (b=date(1974,11,20), [age(b,"2020-11-19"),age(b,"2020-11-20"),age@m(b,"2020-11-01"),age@y(b,"2020-01-01")]) => [45,46,46,46]
        age(now()) => 0
        string(datetime(2013,2,1,15,8,5),"EEE d MMMM yy, h:mm a") => Fri 1 February 13, 3:08 PM
    "#,
    );
}

#[test]
fn text() {
    check(
        &one_row(),
        r#"
        [left("héllo",2),left("héllo",-2),right("héllo",4),right("héllo",-2),right("é",0),left(12345,9)] => ["hé","hél","éllo","llo","","12345"]
        [mid("héllo",2,3),mid("héllo",4),mid("héllo",9,1)] => ["éll","lo",""]
        [len("héllo"),pos("héllo","l"),pos("héllo","l",4),pos("héllo","x")] => [5,3,4,null]
        [upper("straße"),lower("ABC"),trim(" a "),trim@l(" a ")] => ["STRASSE","abc","a","a "]
        [pad(7,"0",3),pad@r("é","xy",4),pad("abc","x",2),pad("a","",5)] => ["007","éxyx","abc","a"]
        pad("a","x",1e15) => error: at most
        [replace("banana","an","_"),replace("ab","","_"),replace@r("a12","(\d)","<$1>")] => ["b__a","ab","a<1><2>"]
        concat(1,null,"-",2.5,date(2020,1,1)) => 1-2.52020-01-01
        ["a,,b".split(","),"hé".split(),"".split@c()] => [["a","","b"],["h","é"],[]]
        ["SKU-12".regex("(\w+)-(\d+)"),"x".regex("\d"),"a1".regex("\d")] => [["SKU","12"],null,["1"]]
        "x".regex("(") => error: invalid pattern
        like@c("ÉA","é?") && like("a*","a\*") && !like("ab","a\*") && !like(null,"*") => true
    "#,
    );
}

#[test]
fn lists() {
    check(
        &one_row(),
        r#"
        (L=[3,null,1], [L.len(),L.count(),L.sum(),min(L),L.max(),L.pos(1),L(1),L.m(-1),L(4),L(0)]) => [3,2,4,1,3,3,3,1,null,null]
        [[1,2].avg(),[0.5,1].sum()] => [1.5,1.5]
        [decimal("1.0"),2,2].avg() => 1.6666666666666667
        [9223372036854775807,1,-1].sum() => 9223372036854775807
        [[].sum(),[].max(),[](1)] => [null,null,null]
        [1,2].contain(2,1) && ![1,2].contain(2,3) && ![].contain(1) && [0.1].contain(decimal("0.10")) => true
        3.(~*10+#).concat("-") => 11-22-33
        2.((a=~, 2.(a*~))) => [[1,2],[2,4]]
        99999999999.(~) => error: at most
    "#,
    );
}

#[test]
fn errors_say_what_to_do() {
    check(
        &one_row(),
        r#"
        uper("a") => error: did you mean `upper`
        month@x(now()) => error: unknown option @x: `month` takes @y
        left("a") => error: left(s,n)
        sum(1) => error: groups
        median(1) => error: groups
        #+1 => error: derive
        rand() => error: derive
        1 and 2 => error: `&&`
        (1+ => error: found the end at column 4
        "abc => error: closing quote
    "#,
    );
}

#[test]
fn what_would_be_ignored_is_an_error() {
    crate::check(
        &crate::one_row(),
        r#"
        datetime(datetime(2026,3,6,14,30,0),"America/New_York") => error: `datetime`
        datetime(datetime(2026,3,6,14,30,0),"yyyy-MM-dd") => error: read already
        date(date(2026,3,6),"yyyy-MM") => error: pdate
        date(date(2026,3,6),"dd/MM/yyyy") => 2026-03-06
        date(datetime(2026,3,6,14,30,0),"yyyy-MM-dd") => 2026-03-06
        time(time(14,30,0),"HH:mm") => 14:30:00
        time(time(14,30,0),5) => error: constant text
        number(2.5,2) => error: constant text
        elapse@e(date(2026,3,6),1) => error: with @e
        between@l(1,:5) => error: with @l
        between@r(1,0:) => error: with @r
        (1>2,1<2) => error: `&&` joins
        1==2||3 => error: contain
        "#,
    );
}

#[test]
fn a_branch_that_is_not_taken_raises_no_error() {
    let column = arrow::array::Int64Array::from(vec![1, 2]);
    crate::check(
        &crate::batch([("v", std::sync::Arc::new(column))]),
        r#"
        "all"=="all" || v>"all" => true|true
        false && v+"a">1 => false|false
        if(true,v,v+"a") => 1|2
        if(false,"none",v) => 1|2
        if(true,v,2.5) => 1.0|2.0
        case(2,1:v+"a",2:v;"other") => 1|2
        if(v>5,date(2020,1,v)<"soon",false) => false|false
        if(v>1,date(2020,1,v)<"soon",false) => error: "soon"
        if(v>1,v+"a",0) => error: cannot apply
        if(true,v,w) => error: unknown field
        "#,
    );
}
