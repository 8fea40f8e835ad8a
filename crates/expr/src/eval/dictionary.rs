//! Evaluates an expression of one text column once for each distinct value.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, Int32DictionaryArray, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Int32Type};

use super::{Cost, Frame, Limit, Node, Slot};
use crate::Result;

/// `node`, which reads only `slot`, run on the slot's dictionary whenever that is shorter than the batch.
pub(super) fn once_per_value(node: Node, slot: Slot) -> Node {
    Node::computed(Cost::Low, [&node.clone()], node.data_type().clone(), move |frame| {
        let dictionary = frame.get(slot).as_dictionary_opt::<Int32Type>();
        let short = dictionary.filter(|dictionary| dictionary.values().len() < frame.len);
        // An error may come from an entry that no row uses, so only the rows themselves can confirm it.
        match short.map(|dictionary| on_values(&node, slot, dictionary, frame.limit())) {
            Some(Ok(result)) => Ok(result),
            _ => node.array(frame),
        }
    })
}

fn on_values(node: &Node, slot: Slot, dictionary: &Int32DictionaryArray, limit: Limit) -> Result<ArrayRef> {
    let mut keys = dictionary.keys().clone();
    let mut values = Arc::clone(dictionary.values());
    // The result for null need not be null, so null becomes an entry like the others.
    if keys.null_count() > 0 {
        let null_key = values.len() as i32;
        keys = Int32Array::from_iter_values(keys.iter().map(|key| key.unwrap_or(null_key)));
        values = concat(&[&values, &new_null_array(&DataType::Utf8, 1)])?;
    }
    let mut frame = Frame::new(values.len(), limit);
    frame.set(slot, values);
    let results = node.array(&frame)?;
    frame.limit().take(&results, &keys)
}
