//! The caller's own row types, in and out.

use std::sync::Arc;

use chrono::NaiveDate;
use cursorx::Result;
use cursorx::arrow::datatypes::{DataType, Field, Schema};
use cursorx::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Parcel {
    id: u64,
    weight: f32,
    note: Option<String>,
    size: Size,
    stops: Vec<Stop>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Size {
    Small,
    Large,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Stop {
    depot: u8,
}

fn parcel(n: u64) -> Parcel {
    Parcel {
        id: u64::MAX - n,
        weight: (n * 7919 % 100) as f32 / 10.0,
        note: (n > 1000).then(|| format!("note {n}")),
        size: if n.is_multiple_of(3) { Size::Large } else { Size::Small },
        stops: (0..n % 3).map(|depot| Stop { depot: depot as u8 }).collect(),
    }
}

fn job() -> Context {
    Context::builder().memory(16 << 20).build().unwrap()
}

fn read<T: DeserializeOwned>(csv: &str) -> Vec<Result<T>> {
    let file = tempfile::NamedTempFile::with_suffix(".csv").unwrap();
    std::fs::write(&file, csv).unwrap();
    job().file(&file).cursor().unwrap().rows().unwrap().collect()
}

#[test]
fn rows_come_back_as_a_vector_would_sort_them() -> Result<()> {
    for count in [0, 1, 3000] {
        let mut parcels: Vec<_> = (0..count).map(parcel).collect();
        let sorted = Cursor::from_serde(&job(), parcels.clone())?.sortx(["weight"])?;
        parcels.sort_by(|a, b| a.weight.total_cmp(&b.weight));
        assert_eq!(sorted.rows()?.collect::<Result<Vec<Parcel>>>()?, parcels);
    }
    Ok(())
}

#[test]
fn endless_rows_stream() -> Result<()> {
    let rows = Cursor::from_serde(&job(), (0..).map(parcel))?.select("size == \"Large\"")?.rows()?;
    assert_eq!(rows.take(2).collect::<Result<Vec<Parcel>>>()?, [parcel(0), parcel(3)]);
    Ok(())
}

#[test]
fn guessed_columns_take_their_members_types() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Price {
        code: String,
        amount: f64,
        absent: Option<bool>,
    }
    let price = read::<Price>("amount,other,code\n3,x,42\n").remove(0).unwrap();
    assert_eq!(price, Price { code: "42".into(), amount: 3.0, absent: None });
    assert_eq!(read::<(i32, String)>("a,b\n1,x\n").remove(0).unwrap(), (1, "x".into()));
}

#[test]
fn a_value_that_does_not_fit_is_the_last_item() {
    for (csv, words) in
        [("depot\n256\n", "256"), ("depot\n1.5\n", "1.5"), ("depot\n\n1\n", "depot"), ("a\n1\n", "depot")]
    {
        let [Err(error)] = &read::<Stop>(csv)[..] else { panic!("{csv:?} was read") };
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn dates_need_a_schema_only_on_the_way_in() -> Result<()> {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Due {
        day: NaiveDate,
    }
    let due = |day| Due { day: NaiveDate::from_ymd_opt(2024, 2, day).unwrap() };
    assert!(Cursor::from_serde(&job(), [due(28)]).unwrap_err().to_string().contains("from_serde_as"));

    let schema = Arc::new(Schema::new(vec![Field::new("day", DataType::Date32, false)]));
    let later = Cursor::from_serde_as(&job(), schema, [due(28)])?.run(["day = day + 1"])?;
    assert_eq!(later.rows()?.collect::<Result<Vec<Due>>>()?, [due(29)]);
    Ok(())
}
