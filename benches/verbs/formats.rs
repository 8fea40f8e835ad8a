//! Writing, reading and looking up in each format.

use cursorx::prelude::*;
use cursorx::{DataFile, Result, Selection};

use crate::inputs::{Bench, Inputs};

fn write(inputs: &Inputs, name: &str) -> Result<()> {
    let keys = ["id"].into_iter().filter(|_| name.ends_with("btx") || name.ends_with("ctx"));
    inputs.orders()?.export(Destination::new(inputs.path(name)).ordered_by(keys)?)
}

fn written(inputs: &Inputs, name: &str) -> Result<DataFile> {
    if !inputs.path(name).exists() {
        write(inputs, name)?;
    }
    Ok(inputs.job.file(inputs.path(name)))
}

pub fn each(bench: &mut Bench<'_>) {
    for extension in ["txt", "csv.gz", "csv.zst", "jsonl", "btx", "ctx", "parquet", "arrow"] {
        let name = format!("copy.{extension}");
        bench.time(&format!("write {extension}"), |inputs| {
            // Replacing a file waits for the disk, which is not what is being timed.
            drop(std::fs::remove_file(inputs.path(&name)));
            write(inputs, &name)
        });
        bench.time(&format!("read {extension}"), |inputs| {
            written(inputs, &name)?.cursor()?.groups(["shop"], ["sum(amount)", "max(day)"])
        });
    }
    let middle = |inputs: &Inputs| Value::Int(inputs.rows as i64 / 2);
    for name in ["copy.txt", "copy.btx"] {
        bench.time_rows(&format!("iselect in {name}"), |inputs| {
            written(inputs, name)?.iselect(Selection::List(vec![middle(inputs)]), "id")
        });
    }
    bench.time("find in copy.ctx", |inputs| written(inputs, "copy.ctx")?.open_table()?.find([middle(inputs)]));
}
