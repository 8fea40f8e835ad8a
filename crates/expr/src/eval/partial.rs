//! Evaluates a node for only some rows, so that the others raise no error and take no time.
//!
//! Picking those rows out costs as much as a quick kernel does. So a node is first run on all rows where that is
//! cheaper, and on the wanted ones only if that fails.

use arrow::array::{BooleanArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::FilterBuilder;

use super::limit::is_fixed;
use super::{Cost, Frame, Node, Operand, dictionary, loops};
use crate::Result;

/// One row in this many is few: even a quick kernel then gains by skipping the rest.
const FEW: usize = 16;

/// A result for all rows of a frame, or the frame of just the wanted ones.
enum Attempt<T> {
    Done(T),
    Narrowed(Frame),
}

impl Node {
    /// The rows among `rows` in which the node is true.
    pub(crate) fn test_where(&self, frame: &Frame, rows: &BooleanBuffer) -> Result<BooleanBuffer> {
        if !rows.has_true() {
            return Ok(rows.clone());
        }
        match self.attempt(frame, rows, Node::test)? {
            Attempt::Done(holds) => Ok(&holds & rows),
            Attempt::Narrowed(narrow) => {
                let holds = self.test(&narrow)?;
                let mut holds = holds.iter();
                Ok(loops::retain(rows, |_| holds.next() == Some(true)))
            }
        }
    }

    /// The node's values in `rows`, of which there is at least one, and anything in the others.
    pub(super) fn operand_where(&self, frame: &Frame, rows: &BooleanBuffer) -> Result<Operand> {
        let narrow = match self.attempt(frame, rows, Node::operand)? {
            Attempt::Done(values) => return Ok(values),
            Attempt::Narrowed(narrow) => narrow,
        };
        let mut places = vec![0; frame.len];
        rows.set_indices().zip(0..).for_each(|(row, place)| places[row] = place);
        // The other rows are copies of the first value, unless that could be long.
        let nulls = (!is_fixed(self.data_type())).then(|| rows.clone().into());
        let places = UInt32Array::new(places.into(), nulls);
        let values = self.plain_array(&narrow)?;
        frame.hold(|| narrow.limit().take(&values, &places)).map(Operand::column)
    }

    fn attempt<T>(
        &self,
        frame: &Frame,
        rows: &BooleanBuffer,
        run: fn(&Node, &Frame) -> Result<T>,
    ) -> Result<Attempt<T>> {
        if self.cost() == Cost::Low || !rows.has_false() {
            return run(self, frame).map(Attempt::Done);
        }
        let wanted = rows.count_set_bits();
        let is_tried = !frame.has_failed && self.is_cheaper_on_all(frame, wanted);
        if is_tried && let Ok(result) = run(self, frame) {
            return Ok(Attempt::Done(result));
        }
        let filter = FilterBuilder::new(&BooleanArray::new(rows.clone(), None)).build();
        let mut narrow = frame.narrow(self, wanted, |column, _| Ok(filter.filter(column)?))?;
        narrow.has_failed |= is_tried;
        Ok(Attempt::Narrowed(narrow))
    }

    fn is_cheaper_on_all(&self, frame: &Frame, wanted: usize) -> bool {
        if !self.cost().is_slow() {
            return wanted > frame.len / FEW;
        }
        // An unwanted row could make a text or a list of any size.
        let is_looked_up = |slot| dictionary::is_short(frame.get(slot), wanted);
        is_fixed(self.data_type()) && self.per_entry_of.is_some_and(is_looked_up)
    }
}
