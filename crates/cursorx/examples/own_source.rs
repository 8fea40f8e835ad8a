//! Makes a cursor from the caller's own iterator of Arrow batches, which is advanced only as rows are needed.

use std::sync::Arc;

use cursorx::arrow::array::{Int64Array, RecordBatch};
use cursorx::arrow::datatypes::{DataType, Field, Schema};
use cursorx::prelude::*;

const PAGE_ROWS: i64 = 1000;

fn main() -> cursorx::Result<()> {
    let job = Context::builder().build()?;
    let schema = Arc::new(Schema::new(vec![Field::new("Id", DataType::Int64, false)]));

    // A feed with no end: `limit` is what stops it.
    let page_schema = schema.clone();
    let pages = (0..).map(move |page| {
        let ids = Int64Array::from_iter_values(page * PAGE_ROWS..(page + 1) * PAGE_ROWS);
        Ok(RecordBatch::try_new(page_schema.clone(), vec![Arc::new(ids)])?)
    });

    Cursor::from_batches(&job, schema, pages)?.select("Id % 4096 == 1")?.limit(5)?.export("-")
}
