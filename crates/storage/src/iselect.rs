//! Finding rows by key in an ordered file.

use std::sync::Arc;

use cursorx_core::engine::{Input, Output, Properties, Stage, Stream, Traits};
use cursorx_core::{Cursor, Error, Expr, Flow, IntoExpr, Result, SortKey, Verbs, col};

use crate::fields::pick;
use crate::{DataFile, FieldSpec, Selection};

impl DataFile {
    /// The rows whose `key` is selected, in a file that is ordered by it. They come in the file's order.
    ///
    /// Text is bisected, and a stored file gives the blocks whose bounds admit a selected key, so little else is
    /// read. What is read is checked for order. The key need not be among the [`fields`](Self::fields).
    ///
    /// ```
    /// # use cursorx_core::*;
    /// # use cursorx_storage::*;
    /// # let folder = tempfile::tempdir()?;
    /// # let orders = folder.path().join("orders.csv");
    /// # let job = Context::builder().build()?;
    /// std::fs::write(&orders, "Id,Item\n1,pen\n4,ink\n4,pad\n9,nib\n")?;
    /// let found = job.file(&orders).fields(["Item"]).iselect(Selection::Range(Some(2.into()), Some(4.into())), "Id")?;
    /// assert_eq!(found.collect()?.to_string(), "Item\nink\npad");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn iselect(&self, selection: Selection, key: impl IntoExpr) -> Result<Cursor> {
        if self.segment.is_some() {
            return Err(Error::usage("iselect searches a whole file, not a segment"));
        }
        if self.text.rejects.is_some() {
            return Err(Error::usage("iselect reads only parts of a file, so it keeps no rejects file"));
        }
        let (key, mut whole) = (key.into_expr()?, self.clone());
        whole.fields.push(FieldSpec::rest());
        whole.search = Some(Arc::new((key.clone(), selection.clone())));
        let all = whole.cursor()?;
        let (fields, key) = (all.schema().clone(), key.resolve(all.schema())?);
        let condition = selection.condition(key.clone());
        let found = all.attach(Seek(condition.clone()))?.ordered([SortKey::rising(key)])?.select(condition)?;
        let picked: Vec<_> = pick(&self.fields, &fields)?.into_iter().map(|(at, _)| at).collect();
        if picked.iter().copied().eq(0..fields.fields().len()) {
            return Ok(found);
        }
        found.project(picked.into_iter().map(|at| col(fields.field(at).name())))
    }
}

/// Lets the scan skip what cannot meet a condition, ahead of the order check that a filter would not pass.
struct Seek(Expr);

impl Stage for Seek {
    fn describe(&self) -> String {
        "iselect".into()
    }

    fn traits(&self, _: &Properties) -> Traits {
        Traits { hint: Some(self.0.clone()), ..Traits::default() }
    }

    fn open(&self, input: Input, _: &Output) -> Result<Stream> {
        Ok(input.stream)
    }
}
