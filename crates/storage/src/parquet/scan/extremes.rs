//! Answering for a whole file from its footer, where only the count of rows and the fields' extremes are wanted.

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::compute::concat;
use cursorx_core::Result;
use cursorx_core::internal::{Stream, new_batch};
use parquet::basic::Type;
use parquet::file::metadata::RowGroupMetaData;

use super::{MAX_ROWS, Scanner};
use crate::parquet::row_groups::RowGroups;
use crate::stored::Summary;

impl Scanner {
    /// As many rows as the file has: one of the least values, one of the greatest, and then nulls.
    ///
    /// `None` unless the statistics of all its `groups` prove those values.
    pub fn extremes(&self, mut groups: RowGroups) -> Result<Option<Stream>> {
        let fields = || self.schema.fields().iter();
        let mut pairs: Vec<ArrayRef> = fields().map(|field| new_null_array(field.data_type(), 2)).collect();
        let mut rows = 0u64;
        while let Some(list) = groups.next_list()? {
            rows = list.groups.iter().fold(rows, |rows, group| rows.saturating_add(group.num_rows() as u64));
            for (pair, &place) in pairs.iter_mut().zip(&self.outputs) {
                let exact = self.exact_bounds(place, &list.groups);
                let Some([min, max]) = exact.filter(|[min, _]| min.data_type() == pair.data_type()) else {
                    return Ok(None);
                };
                *pair = Summary::of(&concat(&[&**pair, &min, &max])?, None).bounds;
            }
        }
        if rows < 2 || rows != self.footer.rows {
            return Ok(None);
        }
        let nulls = fields().map(|field| new_null_array(field.data_type(), MAX_ROWS)).collect();
        let nulls = new_batch(&self.schema, nulls, MAX_ROWS)?;
        let padding = move |start: u64| nulls.slice(0, (rows - start).min(MAX_ROWS as u64) as usize);
        let batches =
            [new_batch(&self.schema, pairs, 2)].into_iter().chain((2..rows).step_by(MAX_ROWS).map(padding).map(Ok));
        Ok(Some(Stream::from_iter(self.file.context(), batches)))
    }

    /// The least and the greatest value in each of the `groups`, or null where it has none.
    ///
    /// Only integers will do: text may be cut short, and floats leave out NaN and the sign of zero.
    fn exact_bounds(&self, place: usize, groups: &[RowGroupMetaData]) -> Option<[ArrayRef; 2]> {
        let bounds = self.statistics(place, groups)?.of_row_groups()?;
        let is_exact = |(at, group): (usize, &RowGroupMetaData)| {
            let chunk = group.column(self.columns[place].leaves.start);
            let are_values = chunk.statistics().is_some_and(|found| found.min_is_exact() && found.max_is_exact());
            let are_known = bounds.min.is_valid(at) && bounds.max.is_valid(at);
            let are_absent = bounds.min.is_null(at) && bounds.max.is_null(at);
            matches!(chunk.column_type(), Type::INT32 | Type::INT64)
                && if bounds.may_have_values.value(at) { are_values && are_known } else { are_absent }
        };
        groups.iter().enumerate().all(is_exact).then_some([bounds.min, bounds.max])
    }
}
