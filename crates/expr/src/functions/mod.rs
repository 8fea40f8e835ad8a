//! The table of functions. Each checks its arguments and chooses a kernel when it is bound.

mod call_site;
mod choice;
mod constants;
mod convert;
mod dates;
mod like;
mod lists;
mod math;
mod membership;
mod replace;
mod split;
mod text;

use std::cmp::Ordering;
use std::sync::LazyLock;

use call_site::CallSite;
use foldhash::HashMap;

use crate::eval::{Binder, Node, WHERE_WINDOWS_STAND, nested};
use crate::types::{Kind, Rounding};
use crate::{Call, Error, Result, TextKind};

/// What a function's value depends on. Verbs evaluate all but scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    /// Its arguments in the one row.
    Scalar,
    /// Many rows, which it folds into one value. Some are scalars too, when they are given a list.
    Aggregate,
    /// The row's place among the others.
    Window,
    /// Chance: no two calls give the same value.
    Random,
}

type Bind = fn(&mut CallSite) -> Result<Node>;

struct Function {
    name: &'static str,
    kind: FunctionKind,
    /// The letters allowed after `@`.
    options: &'static str,
    /// The forms of a call, for the message about a wrong one.
    usage: &'static str,
    /// How it is computed within one row, if it can be.
    bind: Option<Bind>,
}

const fn function(name: &'static str, options: &'static str, usage: &'static str, bind: Bind) -> Function {
    Function { name, kind: FunctionKind::Scalar, options, usage, bind: Some(bind) }
}

/// An aggregate that also folds the list in a row.
const fn fold(name: &'static str, usage: &'static str, bind: Bind) -> Function {
    Function { kind: FunctionKind::Aggregate, ..function(name, "", usage, bind) }
}

/// A function that only verbs evaluate, and whose arguments they check.
const fn of_verbs(name: &'static str, kind: FunctionKind) -> Function {
    Function { name, kind, options: "", usage: "", bind: None }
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
    function("replace", "r", "replace(s,old,new)", replace::replace),
    function("concat", "c", "concat(x,…) or list.concat(separator)", text::concat),
    function("split", "c", "s.split() or s.split(separator)", split::split),
    function("regex", "c", "s.regex(pattern)", split::captures),
    function("m", "", "list.m(i) or map.m(key)", lists::member),
    fold("count", "list.count()", lists::count),
    fold("sum", "list.sum()", lists::sum),
    fold("avg", "list.avg()", lists::avg),
    fold("min", "list.min() or min(a,b,…)", |site| lists::extreme(site, Ordering::Less)),
    fold("max", "list.max() or max(a,b,…)", |site| lists::extreme(site, Ordering::Greater)),
    of_verbs("icount", FunctionKind::Aggregate),
    of_verbs("median", FunctionKind::Aggregate),
    of_verbs("stdev", FunctionKind::Aggregate),
    of_verbs("variance", FunctionKind::Aggregate),
    of_verbs("corr", FunctionKind::Aggregate),
    of_verbs("first", FunctionKind::Aggregate),
    of_verbs("last", FunctionKind::Aggregate),
    of_verbs("top", FunctionKind::Aggregate),
    of_verbs("maxp", FunctionKind::Aggregate),
    of_verbs("minp", FunctionKind::Aggregate),
    of_verbs("cum", FunctionKind::Window),
    of_verbs("seq", FunctionKind::Window),
    of_verbs("rank", FunctionKind::Window),
    of_verbs("ranki", FunctionKind::Window),
    of_verbs("rand", FunctionKind::Random),
];

/// The functions that pick among values or tidy them, so that text which looked like numbers still does.
const KEEP_TEXT_KIND: [&str; 11] = ["if", "case", "ifn", "nvl", "m", "min", "max", "trim", "upper", "lower", "replace"];

/// The names of the functions whose kind is [`FunctionKind::Aggregate`].
pub static AGGREGATES: LazyLock<Vec<&str>> =
    LazyLock::new(|| function_names().filter(|name| function_kind(name) == Some(FunctionKind::Aggregate)).collect());

fn find(name: &str) -> Option<&'static Function> {
    static BY_NAME: LazyLock<HashMap<&str, &Function>> =
        LazyLock::new(|| FUNCTIONS.iter().map(|function| (function.name, function)).collect());
    BY_NAME.get(name).copied()
}

/// The kind of the function `name`, if the language has one.
pub fn function_kind(name: &str) -> Option<FunctionKind> {
    find(name).map(|function| function.kind)
}

/// Whether `name` is a function of the language, aggregates included.
pub fn is_function(name: &str) -> bool {
    find(name).is_some()
}

/// The names of all functions.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|function| function.name)
}

pub(crate) fn bind(binder: &mut Binder, call: &Call) -> Result<Node> {
    let name = call.name.as_str();
    let Some(function) = find(name) else {
        return index_by_name(binder, call)?.ok_or_else(|| Error::unknown_function(name, function_names()));
    };
    match (function.bind, function.kind) {
        (Some(bind), _) => {
            call.check_options(function.options)?;
            let node = bind(&mut CallSite { binder, call, function })?;
            Ok(if KEEP_TEXT_KIND.contains(&name) { node } else { node.of_kind(TextKind::Plain) })
        }
        (None, FunctionKind::Aggregate) => Err(misplaced_aggregate(name)),
        (None, _) => Err(Error::misplaced(format!("`{name}`"), WHERE_WINDOWS_STAND)),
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
