//! The jobs on sales, snapshots, clicks, payments and a price list.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::{Kitchen, csv, money};

const SALE_FIELDS: &str = "SaleID,Time,Store,Customer,Product,Quantity,Amount";

struct Sale {
    id: u32,
    month: u32,
    day: u32,
    store: u32,
    customer: u32,
    product: char,
    cents: i64,
}

impl Sale {
    /// Days and amounts are few, so that there are ties.
    fn random(id: u32, rng: &mut Rng) -> Self {
        let (month, day, store, customer) = (rng.u32(1..=3), rng.u32(1..=4), rng.u32(1..=30), rng.u32(1..=200));
        Self { id, month, day, store, customer, product: rng.char('A'..='H'), cents: 1010 * rng.i64(1..=3) }
    }

    fn line(&self) -> String {
        let Self { id, month, day, store, customer, product, cents } = self;
        format!("{id},2025-{month:02}-{day:02} 09:30:00,{store},{customer},{product},1,{}", money(*cents))
    }
}

fn with_sales(rng: &mut Rng) -> (Kitchen, Vec<Sale>) {
    let (kitchen, mut sales) = (Kitchen::new(), Vec::from_iter((1..=2000).map(|id| Sale::random(id, rng))));
    rng.shuffle(&mut sales);
    kitchen.write("sales.csv", SALE_FIELDS, sales.iter().map(Sale::line));
    (kitchen, sales)
}

#[test]
fn latest_row_for_each_key() {
    let (kitchen, mut sales) = with_sales(&mut Rng::with_seed(1));
    sales.sort_by_key(|sale| (sale.customer, Reverse((sale.month, sale.day))));
    sales.dedup_by_key(|sale| sale.customer);
    kitchen.run("latest.spl");
    // The amounts are guessed to be floats, which are written without a last zero.
    let lines = sales.iter().map(|sale| sale.line().trim_end_matches('0').to_owned());
    assert_eq!(kitchen.read("latest.csv"), csv(SALE_FIELDS, lines));
}

#[test]
fn diff_of_snapshots() {
    let (kitchen, mut rng) = (Kitchen::new(), Rng::with_seed(2));
    let [old, new] = ["yesterday.csv", "today.csv"].map(|file| {
        let mut row = |id| (rng.u8(..10) > 0).then(|| (id, format!("{id},{}", ["free", "pro", ""][rng.usize(..3)])));
        let rows: BTreeMap<u32, String> = (1..500).filter_map(&mut row).collect();
        kitchen.write(file, "ID,Plan", rows.values().cloned());
        rows
    });
    kitchen.run("diff.spl");
    for (file, here, not_here) in [("added.csv", &new, &old), ("removed.csv", &old, &new)] {
        let rows = here.iter().filter(|(id, _)| !not_here.contains_key(id));
        assert_eq!(kitchen.read(file), csv("ID,Plan", rows.map(|(_, row)| row.clone())));
    }
    let changed =
        old.iter().filter_map(|(id, was)| new.get(id).filter(|is| *is != was).map(|is| format!("{was},{is}")));
    assert_eq!(kitchen.read("changed.csv"), csv("Old.ID,Old.Plan,New.ID,New.Plan", changed));
}

#[test]
fn visits_and_funnel() {
    const PAGES: [&str; 4] = ["product", "cart", "paid", "home"];
    let (kitchen, mut rng) = (Kitchen::new(), Rng::with_seed(3));
    let mut clicks = Vec::from_iter((0..3000).map(|_| (rng.u32(..40), rng.u32(..24 * 60), PAGES[rng.usize(..4)])));
    let line = |(user, minute, page): &_| format!("2025-01-01 {:02}:{:02}:00,{user},{page}", minute / 60, minute % 60);
    kitchen.write("clicks.csv", "Time,User,Page", clicks.iter().map(line));
    clicks.sort();
    let mut reached = [0; 4];
    for visit in clicks.chunk_by(|a, b| a.0 == b.0 && b.1 - a.1 <= 30) {
        let firsts = PAGES[..3].iter().map_while(|page| visit.iter().find(|click| click.2 == *page));
        let minutes = Vec::from_iter(firsts.map(|click| click.1));
        (0..=minutes.len()).filter(|&steps| minutes[..steps].is_sorted()).for_each(|steps| reached[steps] += 1);
    }
    let counts = reached.map(|count| count.to_string()).join(",");
    assert_eq!(kitchen.run("funnel.spl"), csv("Visits,Viewed,Carted,Bought", [counts]));
}

#[test]
fn top_products() {
    let (kitchen, sales) = with_sales(&mut Rng::with_seed(4));
    let mut revenue = BTreeMap::<_, BTreeMap<char, i64>>::new();
    for sale in sales {
        *revenue.entry((sale.store, sale.month)).or_default().entry(sale.product).or_default() += sale.cents;
    }
    let rows = revenue.into_iter().flat_map(|((store, month), products)| {
        let ranked = BTreeSet::from_iter(products.into_iter().map(|(product, cents)| (-cents, product)));
        let line = move |(place, (cents, product)): (_, (i64, _))| {
            format!("{store},2025{month:02},{place},{product},{}", money(-cents))
        };
        (1..=3).zip(ranked).map(line)
    });
    assert_eq!(kitchen.run("top3.spl"), csv("Store,Month,Place,Product,Revenue", rows));
}

#[test]
fn reconciliation() {
    let (kitchen, mut rng) = (Kitchen::new(), Rng::with_seed(5));
    let mut sums = BTreeMap::<u32, [Option<i64>; 2]>::new();
    for (side, file) in ["bank.csv", "ledger.csv"].into_iter().enumerate() {
        // As floats, 0.10 and 0.20 would not add up to 0.30.
        let payment = |_| {
            let (reference, cents) = (rng.u32(1000..1500), [10, 20, 30, 31, -10][rng.usize(..5)]);
            *sums.entry(reference).or_default()[side].get_or_insert(0) += cents;
            format!("PAY-{reference},{}", money(cents))
        };
        kitchen.write(file, "Ref,Amount", (0..800).map(payment));
    }
    let rows = sums.into_iter().filter(|(_, [bank, ledger])| bank != ledger).map(|(reference, sums)| {
        let [bank, ledger] = sums.map(|sum| sum.map(money).unwrap_or_default());
        format!("PAY-{reference},{bank},{ledger},{}", money(sums[0].unwrap_or(0) - sums[1].unwrap_or(0)))
    });
    assert_eq!(kitchen.run("reconcile.spl"), csv("Ref,Bank,Ledger,Difference", rows));
}

#[test]
fn wide_price_list() {
    let (kitchen, mut rng) = (Kitchen::new(), Rng::with_seed(6));
    let (mut dirty, mut clean) = (Vec::new(), Vec::new());
    for item in 0..200 {
        let (day, month, cents) = (rng.u32(1..=12), rng.u32(1..=12), rng.i64(10_000..100_000));
        let rest: String = (0..193).map(|_| [",oak", ",007", ",\"flat, small\"", ","][rng.usize(..4)]).collect();
        let price = (format!("\"$1,{}\"", money(cents)), money(100_000 + cents));
        let price = if item % 7 == 0 { ("call us".into(), String::new()) } else { price };
        let stock = if item % 5 == 0 { ("N/A", "") } else { ("12", "12") };
        let sku = if item % 11 == 0 { String::new() } else { format!(" sku-{item} ") };
        dirty.push(format!("{sku}, Oak   shelf ,{},{day:02}/{month:02}/2025,{},seen,7{rest}", price.0, stock.0));
        if !sku.is_empty() {
            clean.push(format!("SKU-{item},Oak shelf,{},2025-{month:02}-{day:02},{}{rest}", price.1, stock.1));
        }
    }
    let rest: String = (1..=193).map(|n| format!(",Attr{n}")).collect();
    let header = format!("Item No,Description,Unit Price,Updated,Stock,Internal Note,Legacy Code{rest}");
    kitchen.write("vendor.csv", &header, dirty);
    kitchen.run("clean.spl");
    assert_eq!(kitchen.read("clean.csv"), csv(&format!("SKU,Description,Price,Updated,Stock{rest}"), clean));
}

#[test]
fn corrections_to_a_ctx() {
    let mut rng = Rng::with_seed(7);
    let (kitchen, sales) = with_sales(&mut rng);
    let mut rows = BTreeMap::from_iter(sales.iter().map(|sale| (sale.id, sale.line())));
    let mut corrections = Vec::new();
    for id in (0..2200).rev().step_by(7) {
        let (line, action) = (Sale::random(id, &mut rng).line(), if rng.bool() { "upsert" } else { "delete" });
        corrections.push(format!("{action},{line}"));
        rows.remove(&id);
        rows.extend((action == "upsert").then_some((id, line)));
    }
    kitchen.write("corrections.csv", &format!("Action,{SALE_FIELDS}"), corrections);
    kitchen.run("load.spl");
    for _ in 0..2 {
        kitchen.run("correct.spl");
        let stored = kitchen.0.output_of(r#"cursorx eval 'file("sales.ctx").open().cursor()' --format csv"#);
        assert_eq!(stored, csv(SALE_FIELDS, rows.values().cloned()));
    }
}
