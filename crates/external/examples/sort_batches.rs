//! Sorts more Arrow batches than the budget holds, with no file format involved.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use cursorx_core::{Context, Cursor, Result};
use cursorx_external::ExternalVerbs;

fn main() -> Result<()> {
    let job = Context::builder().memory(16 << 20).build()?;
    let schema = Arc::new(Schema::new(vec![Field::new("Key", DataType::Int64, false)]));

    let batch_schema = schema.clone();
    let batches = (0..300).map(move |_| {
        let keys = Int64Array::from_iter_values((0..8192).map(|_| fastrand::i64(..)));
        Ok(RecordBatch::try_new(batch_schema.clone(), vec![Arc::new(keys)])?)
    });

    let mut rows = 0;
    for batch in Cursor::from_batches(&job, schema, batches)?.sortx(["Key"])?.into_reader()? {
        rows += batch?.num_rows();
    }
    let stats = job.stats();
    println!("sorted {rows} rows in {} MiB, spilling {} MiB", stats.peak_memory >> 20, stats.bytes_spilled >> 20);
    Ok(())
}
