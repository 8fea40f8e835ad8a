//! The TPC-H queries, on tables with the fields that they use. A key is its row's index.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fastrand::Rng;

use super::{Kitchen, csv, decimal, money};

const DATES: [&str; 6] = ["1993-12-31", "1994-01-01", "1994-12-31", "1995-01-01", "1995-03-15", "1995-03-16"];
const COMMENTS: [(&str, bool); 3] =
    [("no special or late requests", true), ("requests are special", false), ("ok", false)];
const NATIONS: usize = 6;

struct Customer {
    nation: usize,
    builds: bool,
}

struct Order {
    customer: usize,
    date: &'static str,
    price: i64,
    comment: (&'static str, bool),
    lines: Vec<Line>,
}

struct Line {
    supplier: usize,
    quantity: i64,
    cents: i64,
    discount: i64,
    shipped: &'static str,
}

impl Line {
    /// In hundredths of a cent.
    fn revenue(&self) -> i64 {
        self.cents * (100 - self.discount)
    }
}

struct Tables {
    kitchen: Kitchen,
    customers: Vec<Customer>,
    orders: Vec<Order>,
}

/// Odd nations are in Asia, and a supplier's nation is its key modulo their number.
fn tables() -> Tables {
    let mut rng = Rng::with_seed(8);
    let customers = Vec::from_iter((0..400).map(|_| Customer { nation: rng.usize(..NATIONS), builds: rng.bool() }));
    let line = |rng: &mut Rng| Line {
        supplier: rng.usize(..20),
        quantity: rng.i64(20..=90),
        cents: rng.i64(100..1_000_000),
        discount: rng.i64(0..=10),
        shipped: DATES[rng.usize(..DATES.len())],
    };
    let orders = Vec::from_iter((0..1000).map(|_| Order {
        customer: rng.usize(..customers.len()),
        date: DATES[rng.usize(..DATES.len())],
        price: rng.i64(1..200),
        comment: COMMENTS[rng.usize(..COMMENTS.len())],
        lines: (0..rng.usize(1..=7)).map(|_| line(&mut rng)).collect(),
    }));

    let kitchen = Kitchen::new();
    kitchen.write("region.csv", "r_regionkey,r_name", ["0,EUROPE".into(), "1,ASIA".into()]);
    kitchen.write("nation.csv", "n_nationkey,n_name,n_regionkey", (0..NATIONS).map(|n| format!("{n},N{n},{}", n % 2)));
    kitchen.write("supplier.csv", "s_suppkey,s_nationkey", (0..20).map(|key| format!("{key},{}", key % NATIONS)));
    let rows = customers.iter().enumerate().map(|(key, Customer { nation, builds })| {
        format!("{key},C{key},{nation},{}", if *builds { "BUILDING" } else { "MACHINERY" })
    });
    kitchen.write("customer.csv", "c_custkey,c_name,c_nationkey,c_mktsegment", rows);
    let rows = orders.iter().enumerate().map(|(key, Order { customer, date, price, comment, .. })| {
        format!("{key},{customer},{price},{date},0,{}", comment.0)
    });
    kitchen.write("orders.csv", "o_orderkey,o_custkey,o_totalprice,o_orderdate,o_shippriority,o_comment", rows);
    let rows = orders.iter().enumerate().flat_map(|(key, order)| {
        order.lines.iter().map(move |Line { supplier, quantity, cents, discount, shipped }| {
            format!("{key},{supplier},{quantity},{},{},{shipped}", money(*cents), money(*discount))
        })
    });
    kitchen.write("lineitem.csv", "l_orderkey,l_suppkey,l_quantity,l_extendedprice,l_discount,l_shipdate", rows);
    Tables { kitchen, customers, orders }
}

/// The lines of the first `count` rows by their keys.
fn first<K: Ord>(count: usize, rows: impl Iterator<Item = (K, String)>) -> impl Iterator<Item = String> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    rows.into_iter().take(count).map(|row| row.1)
}

#[test]
fn query_3() {
    let Tables { kitchen, customers, orders } = tables();
    let due = orders.iter().enumerate().filter(|(_, o)| customers[o.customer].builds && o.date < "1995-03-15");
    let rows = due.map(|(key, order)| {
        let revenue = order.lines.iter().filter(|line| line.shipped > "1995-03-15").map(Line::revenue).sum();
        ((Reverse(revenue), order.date), format!("{key},{},0,{}", order.date, decimal(revenue, 4)))
    });
    assert_eq!(kitchen.run("q3.spl"), csv("l_orderkey,o_orderdate,o_shippriority,revenue", first(10, rows)));
}

#[test]
fn query_5() {
    let Tables { kitchen, customers, orders } = tables();
    let rows = (1..NATIONS).step_by(2).map(|nation| {
        let placed = orders.iter().filter(|o| o.date.starts_with("1994") && customers[o.customer].nation == nation);
        let local = placed.flat_map(|order| &order.lines).filter(|line| line.supplier % NATIONS == nation);
        let revenue = local.map(Line::revenue).sum();
        (Reverse(revenue), format!("N{nation},{}", decimal(revenue, 4)))
    });
    assert_eq!(kitchen.run("q5.spl"), csv("n_name,revenue", first(NATIONS, rows)));
}

#[test]
fn query_13() {
    let Tables { kitchen, customers, orders } = tables();
    let mut spread = BTreeMap::<usize, usize>::new();
    for key in 0..customers.len() {
        *spread.entry(orders.iter().filter(|order| order.customer == key && !order.comment.1).count()).or_default() +=
            1;
    }
    let rows = spread.iter().map(|(orders, customers)| (Reverse((customers, orders)), format!("{orders},{customers}")));
    assert_eq!(kitchen.run("q13.spl"), csv("c_count,custdist", first(spread.len(), rows)));
}

#[test]
fn query_18() {
    let Tables { kitchen, orders, .. } = tables();
    let rows = orders.iter().enumerate().filter_map(|(key, Order { customer, date, price, lines, .. })| {
        let quantity: i64 = lines.iter().map(|line| line.quantity).sum();
        (quantity > 300).then(|| ((-price, date), format!("C{customer},{customer},{key},{date},{price},{quantity}")))
    });
    let header = "c_name,o_custkey,o_orderkey,o_orderdate,o_totalprice,quantity";
    assert_eq!(kitchen.run("q18.spl"), csv(header, first(100, rows)));
}
