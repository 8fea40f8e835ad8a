//! Reads a file once, for a sorted copy and a summary.
//!
//! `cargo run --example report -- fixtures/orders.csv sorted.csv`

use cursorx::prelude::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, input, output] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: report ORDERS SORTED".into());
    };
    let job = Context::builder().memory(64 << 20).build()?;

    let mut large = job.file(input).cursor()?.select("Amount > 100")?;
    let by_product = large.channel()?.groups(["Product"], ["count(1):Orders", "round(sum(Amount),2):Total"])?;
    large.sortx([col("Date"), col("Amount").desc()])?.export(output)?;

    println!("{}", by_product.result()?);
    Ok(())
}
