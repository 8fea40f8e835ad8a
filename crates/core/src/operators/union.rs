//! The fields of several inputs that are read as one.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, SchemaRef};
use cursorx_expr::{Provenance, original, types};

use crate::batch::schema_of;
use crate::error::{Error, Result};
use crate::plan::Properties;

/// The fields of `inputs`, which have these `names`, matched by name and widened to common types, in the first's order.
///
/// A field that is a guess or a lookalike in any input is one in the whole.
pub fn union_fields(inputs: &[&Properties], names: &[String]) -> Result<SchemaRef> {
    let first = &inputs[0].fields;
    let mut common: Vec<FieldRef> = first.fields().to_vec();
    for (input, name) in inputs.iter().zip(names).filter(|(input, _)| input.fields != *first) {
        let mut others: HashMap<_, _> = input.fields.fields().iter().map(|field| (field.name(), field)).collect();
        let differ = |odd: &str| {
            Error::usage(format!("the fields of {} and {name} differ: only one of them has {odd}", names[0]))
        };
        for field in &mut common {
            let other = others.remove(field.name()).ok_or_else(|| differ(field.name()))?;
            let both = [field.data_type(), other.data_type()];
            let clash = || Error::wrong_types(&format!("one field, {},", field.name()), both);
            let data_type = types::common(both[0], both[1]).ok_or_else(clash)?;
            let provenance = Provenance::of(field).union(Provenance::of(other));
            let widened = provenance.mark(field.as_ref().clone().with_data_type(data_type));
            *field = Arc::new(original::united(widened, field, other));
        }
        if let Some(odd) = others.into_keys().min() {
            return Err(differ(odd));
        }
    }
    Ok(schema_of(common))
}

/// The names of the first few `inputs`.
pub fn union_name(inputs: &[&str]) -> String {
    let mut names: Vec<_> = inputs.iter().copied().take(3).collect();
    names.dedup();
    names.join(", ") + if inputs.len() > 3 { ", …" } else { "" }
}
