//! Any Parquet file as the start of a plan.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, SchemaRef};
use cursorx_core::Result;
use cursorx_core::internal::{InputFile, Properties, Pushdown, Scan, Stream, schema_of};
use cursorx_expr::Needs;

use super::footer::Footer;
use super::scan::scan;
use super::schema::Root;
use crate::DataFile;
use crate::fields::pick_stored;
use crate::foreign::{foreign_properties, infer, our_fields};

pub(crate) struct ParquetScan {
    footer: Arc<Footer>,
    /// The fields that were picked, in the file's types and in ours.
    stored: SchemaRef,
    fields: SchemaRef,
    rows: Range<u64>,
}

impl ParquetScan {
    pub fn new(file: InputFile, request: &DataFile) -> Result<Self> {
        let footer = Arc::new(Footer::read(file)?);
        let picked = |field: fn(&Root) -> FieldRef| {
            let all = foreign_properties(footer.file.path(), &schema_of(footer.roots.iter().map(field)))?;
            pick_stored(&request.fields, &all).map(|picked| picked.fields)
        };
        let stored = picked(|root| root.given.clone())?;
        let declared = picked(|root| root.declared.clone())?;
        let rows = request.segment.map_or(0..footer.rows, |segment| segment.of(footer.rows));
        Ok(Self { footer, fields: our_fields(&declared), stored, rows })
    }
}

impl Scan for ParquetScan {
    fn name(&self) -> String {
        self.footer.file.path().display().to_string()
    }

    fn properties(&self) -> Result<Properties> {
        Ok(Properties::unordered(self.fields.clone()))
    }

    fn open(&self, wanted: &Pushdown) -> Result<Stream> {
        scan(&self.footer, &self.fields, self.rows.clone(), wanted)
    }

    fn applies_filters(&self) -> bool {
        true
    }

    fn infer(&mut self, needs: &Needs) -> Result<bool> {
        let open_stored = |wanted: &Pushdown| scan(&self.footer, &self.stored, self.rows.clone(), wanted);
        infer(&mut self.fields, needs, self.footer.file.context(), open_stored)
    }
}
