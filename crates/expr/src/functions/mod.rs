//! The table of functions. Each checks its arguments and chooses a kernel when it is bound.

mod choice;
mod convert;
mod dates;
mod like;
mod lists;
mod math;
mod membership;
mod site;
mod split;
mod text;

use std::cmp::Ordering;

use site::Site;

use crate::eval::{ALONG_AN_ORDER, Binder, Node, nested};
use crate::types::{Kind, Rounding};
use crate::{Call, Error, Result};

/// The functions that, without a receiver, fold many rows into one value. Verbs evaluate them.
pub const AGGREGATES: [&str; 12] =
    ["sum", "count", "avg", "min", "max", "icount", "median", "first", "last", "top", "maxp", "minp"];

/// The functions whose value depends on the row's place among the others. Verbs evaluate them too.
const ORDERED: [&str; 5] = ["cum", "seq", "rank", "ranki", "rand"];

struct Function {
    name: &'static str,
    /// The letters allowed after `@`.
    options: &'static str,
    /// The forms of a call, for the message about a wrong one.
    usage: &'static str,
    bind: fn(&mut Site) -> Result<Node>,
}

const fn function(
    name: &'static str,
    options: &'static str,
    usage: &'static str,
    bind: fn(&mut Site) -> Result<Node>,
) -> Function {
    Function { name, options, usage, bind }
}

const FUNCTIONS: &[Function] = &[
    function("if", "", "if(c,a), if(c,a,b) or if(c:a,…;default)", choice::when),
    function("case", "", "case(x,value:a,…;default)", choice::case),
    function("ifn", "", "ifn(x,…)", choice::ifn),
    function("nvl", "", "nvl(x,…)", choice::nvl),
    function("between", "lrb", "between(x,low:high)", choice::between),
    function("like", "c", "like(s,pattern)", like::like),
    function("contain", "b", "list.contain(x,…)", membership::contain),
    function("round", "", "round(x) or round(x,places)", |site| math::round(site, Rounding::Nearest)),
    function("floor", "", "floor(x) or floor(x,places)", |site| math::round(site, Rounding::Floor)),
    function("ceil", "", "ceil(x) or ceil(x,places)", |site| math::round(site, Rounding::Ceiling)),
    function("abs", "", "abs(x)", math::abs),
    function("sqrt", "", "sqrt(x)", |site| math::of_float(site, f64::sqrt)),
    function("exp", "", "exp(x)", |site| math::of_float(site, f64::exp)),
    function("ln", "", "ln(x)", |site| math::of_float(site, f64::ln)),
    function("power", "", "power(x) or power(x,n)", math::power),
    function("int", "", "int(x)", convert::int),
    function("long", "", "long(x)", convert::int),
    function("float", "", "float(x)", convert::float),
    function("number", "", "number(s) or number(s,format)", convert::number),
    function("decimal", "", "decimal(x) or decimal(x,places)", convert::decimal),
    function("string", "", "string(x) or string(x,format)", convert::string),
    function("date", "", "date(x), date(s,format) or date(y,m,d)", convert::date),
    function("datetime", "", "datetime(x), datetime(s,format) or datetime(y,m,d,h,m,s)", convert::datetime),
    function("time", "", "time(x), time(s,format) or time(h,m,s)", convert::time),
    function("year", "", "year(d)", dates::year),
    function("month", "y", "month(d)", dates::month),
    function("day", "w", "day(d)", dates::day),
    function("hour", "", "hour(t)", dates::clock_part::<0>),
    function("minute", "", "minute(t)", dates::clock_part::<1>),
    function("second", "", "second(t)", dates::clock_part::<2>),
    function("now", "", "now()", dates::now),
    function("age", "ym", "age(d) or age(d,on)", dates::age),
    function("interval", "yqmws", "interval(from,to)", dates::interval),
    function("elapse", "yqmwse", "elapse(d,n)", dates::elapse),
    function("pdate", "yqmwe", "pdate@w(d), pdate@m(d), pdate@q(d) or pdate@y(d)", dates::period),
    function("left", "", "left(s,n)", text::left),
    function("right", "", "right(s,n)", text::right),
    function("mid", "", "mid(s,start) or mid(s,start,n)", text::mid),
    function("len", "", "len(s) or list.len()", text::len),
    function("pos", "", "pos(s,part), pos(s,part,start) or list.pos(x)", text::pos),
    function("upper", "", "upper(s)", |site| text::recase(site, <[u8]>::make_ascii_uppercase, str::to_uppercase)),
    function("lower", "", "lower(s)", |site| text::recase(site, <[u8]>::make_ascii_lowercase, str::to_lowercase)),
    function("trim", "lr", "trim(s)", text::trim),
    function("pad", "r", "pad(s,filler,width)", text::pad),
    function("replace", "r", "replace(s,old,new)", text::replace),
    function("concat", "c", "concat(x,…) or list.concat(separator)", text::concat),
    function("split", "c", "s.split() or s.split(separator)", split::split),
    function("regex", "c", "s.regex(pattern)", split::captures),
    function("m", "", "list.m(i)", lists::member),
    function("count", "", "list.count()", lists::count),
    function("sum", "", "list.sum()", lists::sum),
    function("avg", "", "list.avg()", lists::avg),
    function("min", "", "list.min() or min(a,b,…)", |site| lists::extreme(site, Ordering::Less)),
    function("max", "", "list.max() or max(a,b,…)", |site| lists::extreme(site, Ordering::Greater)),
];

/// Whether `name` is a function of the language, aggregates included.
pub fn is_function(name: &str) -> bool {
    names().any(|known| known == name)
}

fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|function| function.name).chain(AGGREGATES).chain(ORDERED)
}

pub(crate) fn bind(binder: &mut Binder, call: &Call) -> Result<Node> {
    let name = call.name.as_str();
    match FUNCTIONS.iter().find(|function| function.name == name) {
        Some(function) => {
            call.check_options(function.options)?;
            (function.bind)(&mut Site { binder, call, function })
        }
        None if AGGREGATES.contains(&name) => Err(misplaced_aggregate(name)),
        None if ORDERED.contains(&name) => Err(Error::misplaced(format!("`{name}`"), ALONG_AN_ORDER)),
        None => index_by_name(binder, call)?.ok_or_else(|| Error::unknown_function(name, names())),
    }
}

fn misplaced_aggregate(name: &str) -> Error {
    Error::misplaced(format!("the aggregate `{name}`"), "in total, or after the `;` of groups, groupx and group")
}

/// `L(i)` or `r.L(i)`, if `L` is a list.
fn index_by_name(binder: &mut Binder, call: &Call) -> Result<Option<Node>> {
    let args = call.args.plain().filter(|_| call.options.is_empty());
    let Some(&[position]) = args.as_deref() else { return Ok(None) };
    let list = match &call.receiver {
        Some(record) => binder.bind(record).map(|record| binder.member(record, &call.name))?,
        None => binder.name(&call.name),
    };
    let list = list.ok().filter(|list| matches!(list.kind(), Kind::List | Kind::Null));
    list.map(|list| nested::index(list, binder.bind(position)?)).transpose()
}
