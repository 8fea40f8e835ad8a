//! The sample tables, made a row at a time. Every name in them is put together from syllables.

use chrono::{Days, NaiveDate};
use fastrand::Rng;

const STATES: u64 = 24;
const CITIES: u64 = 90;
const EMPLOYEES: u64 = 200;

const SYLLABLES: [&str; 24] = [
    "al", "be", "cor", "da", "el", "fen", "gi", "har", "is", "jo", "kel", "lu", "mor", "na", "or", "pel", "qui", "ros",
    "sa", "tor", "ul", "ve", "wen", "zu",
];
const PRODUCTS: [&str; 8] = ["Books", "Cameras", "Coffee", "Games", "Lamps", "Shoes", "Tea", "Tools"];
const DEPARTMENTS: [&str; 6] = ["Finance", "Logistics", "Marketing", "Research", "Sales", "Support"];
const NOTES: [&str; 5] =
    ["gift wrap", "call first, then deliver", "leave at the \"blue\" door", "café pick-up", "urgent"];

/// How many rows the tables that can grow have.
#[derive(Clone, Copy)]
pub struct Sizes {
    orders: u64,
    personnel: u64,
}

impl Sizes {
    pub const SMALL: Self = Self { orders: 2000, personnel: 600 };

    pub fn of_megabytes(megabytes: u64) -> Self {
        const BYTES_PER_ORDER: u64 = 50;
        let orders = (megabytes * 1_000_000 / BYTES_PER_ORDER).max(1);
        Self { orders, personnel: orders.div_ceil(20) }
    }
}

pub struct Table {
    /// Each with its SQL type.
    pub fields: &'static [(&'static str, &'static str)],
    pub rows: Box<dyn Iterator<Item = Vec<String>>>,
}

/// A table whose rows are numbered from 1. Its stream of random numbers depends on the seed and on its own width.
fn table(
    fields: &'static [(&str, &str)],
    count: u64,
    seed: u64,
    row: impl Fn(u64, &mut Rng) -> Vec<String> + 'static,
) -> Table {
    let mut random = Rng::with_seed(seed ^ (fields.len() as u64) << 32);
    Table { fields, rows: Box::new((1..=count).map(move |id| row(id, &mut random))) }
}

fn pick(random: &mut Rng, choices: &[&str]) -> String {
    choices[random.u32(..choices.len() as u32) as usize].into()
}

fn capitalised(name: String) -> String {
    name[..1].to_uppercase() + &name[1..]
}

fn name(random: &mut Rng, syllables: u32) -> String {
    capitalised((0..syllables).map(|_| pick(random, &SYLLABLES)).collect())
}

/// A name that no other `id` below 576 has.
fn place(id: u64, ending: &str) -> String {
    let syllable = |at: u64| SYLLABLES[(at % 24) as usize];
    capitalised(format!("{}{}{ending}", syllable(id - 1), syllable(id * 7 + (id - 1) / 24)))
}

fn abbreviation(state: u64) -> String {
    place(state, "")[..2].to_uppercase()
}

fn day(year: i32, days_later: u64) -> String {
    (NaiveDate::from_yo_opt(year, 1).expect("the year is in range") + Days::new(days_later)).to_string()
}

/// Ordered by `OrderID` and by `Date`, over two years. Sellers are employees, and clients are personnel.
pub fn orders(sizes: Sizes, seed: u64) -> Table {
    const FIELDS: &[(&str, &str)] = &[
        ("OrderID", "integer"),
        ("Date", "date"),
        ("Product", "text"),
        ("SellerID", "integer"),
        ("ClientID", "integer"),
        ("Quantity", "integer"),
        ("Amount", "real"),
        ("Note", "text"),
    ];
    table(FIELDS, sizes.orders, seed, move |id, random| {
        let (quantity, price) = (random.u64(1..=12), random.u64(199..20_000));
        vec![
            id.to_string(),
            day(2025, (id - 1) * 730 / sizes.orders),
            pick(random, &PRODUCTS),
            random.u64(1..=EMPLOYEES).to_string(),
            random.u64(1..=sizes.personnel).to_string(),
            quantity.to_string(),
            format!("{}.{:02}", quantity * price / 100, quantity * price % 100),
            if random.u32(..4) == 0 { pick(random, &NOTES) } else { String::new() },
        ]
    })
}

/// Ordered by `ID`. A few live in the state `XX`, which does not exist.
pub fn personnel(sizes: Sizes, seed: u64) -> Table {
    const FIELDS: &[(&str, &str)] = &[
        ("ID", "integer"),
        ("Name", "text"),
        ("Gender", "text"),
        ("Birthday", "date"),
        ("City", "text"),
        ("State", "text"),
    ];
    table(FIELDS, sizes.personnel, seed, |id, random| {
        let city = random.u64(1..=CITIES);
        let state = if random.u32(..50) == 0 { "XX".into() } else { abbreviation(state_of(city)) };
        vec![
            id.to_string(),
            name(random, 3),
            pick(random, &["F", "M"]),
            day(1950, random.u64(..20_000)),
            place(city, "ton"),
            state,
        ]
    })
}

pub fn employees(seed: u64) -> Table {
    const FIELDS: &[(&str, &str)] = &[
        ("EID", "integer"),
        ("Name", "text"),
        ("Surname", "text"),
        ("Gender", "text"),
        ("State", "text"),
        ("Birthday", "date"),
        ("HireDate", "date"),
        ("Dept", "text"),
        ("Salary", "integer"),
    ];
    table(FIELDS, EMPLOYEES, seed, |id, random| {
        vec![
            id.to_string(),
            name(random, 2),
            name(random, 3),
            pick(random, &["F", "M"]),
            place(random.u64(1..=STATES), "ia"),
            day(1965, random.u64(..11_000)),
            day(2015, random.u64(..3600)),
            pick(random, &DEPARTMENTS),
            (random.u64(8..=32) * 500).to_string(),
        ]
    })
}

pub fn states(seed: u64) -> Table {
    const FIELDS: &[(&str, &str)] = &[
        ("StateID", "integer"),
        ("Name", "text"),
        ("Abbr", "text"),
        ("Capital", "text"),
        ("Area", "integer"),
        ("Population", "integer"),
        ("Region", "text"),
    ];
    table(FIELDS, STATES, seed, |id, random| {
        let (area, population) = (random.u64(5_000..300_000), random.u64(500_000..20_000_000));
        let region = pick(random, &["East", "North", "South", "West"]);
        let capital =
            (1..=CITIES).find(|&city| state_of(city) == id).map(|city| place(city, "ton")).unwrap_or_default();
        vec![
            id.to_string(),
            place(id, "ia"),
            abbreviation(id),
            capital,
            area.to_string(),
            population.to_string(),
            region,
        ]
    })
}

/// Ordered by `CID`, and not by `StateID`.
pub fn cities(seed: u64) -> Table {
    const FIELDS: &[(&str, &str)] =
        &[("CID", "integer"), ("Name", "text"), ("Population", "integer"), ("StateID", "integer")];
    table(FIELDS, CITIES, seed, |id, random| {
        vec![id.to_string(), place(id, "ton"), random.u64(20_000..500_000).to_string(), state_of(id).to_string()]
    })
}

fn state_of(city: u64) -> u64 {
    city * 11 % STATES + 1
}
