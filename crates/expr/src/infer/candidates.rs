//! Choosing among the types that a database's column may have.

use arrow::datatypes::DataType;

use super::Looks;
use crate::{Provenance, TextKind};

/// The types that hold every value seen so far, best first. There is always one.
#[derive(Clone)]
pub struct Candidates {
    types: Vec<DataType>,
    /// Kept unless the column was declared to be text.
    looks: Option<Looks>,
}

impl Candidates {
    pub fn new(types: Vec<DataType>) -> Self {
        let may_fall_to_text = types[1..].contains(&DataType::Utf8);
        Self { looks: may_fall_to_text.then(Looks::default), types }
    }

    pub fn best(&self) -> &DataType {
        &self.types[0]
    }

    /// Whether further values could change the type, or what its text is.
    pub fn is_guess(&self) -> bool {
        self.types.len() > 1
    }

    /// Whether any of the types `fits` a value.
    pub fn any(&self, fits: impl Fn(&DataType) -> bool) -> bool {
        // The widest is the likeliest to.
        self.types.iter().rev().any(fits)
    }

    /// Drops the types that a value does not fit. If it fits none, it drops none and gives false.
    pub fn narrow(&mut self, fits: impl Fn(&DataType) -> bool) -> bool {
        let fits_any = self.any(&fits);
        if fits_any && self.is_guess() {
            self.types.retain(fits);
        }
        fits_any
    }

    /// Takes in what a value looks like: a number, or else its `text`.
    pub fn observe(&mut self, text: Option<&str>) {
        match (&mut self.looks, text) {
            (Some(looks), Some(text)) => looks.observe(text),
            (Some(looks), None) => looks.observe_number(),
            (None, _) => {}
        }
    }

    /// Takes the guess for certain.
    pub fn make_certain(&mut self) {
        self.types.truncate(1);
    }

    /// That of the field called `name`.
    pub fn provenance(&self, name: &str) -> Provenance {
        let looks = self.looks.as_ref().filter(|_| *self.best() == DataType::Utf8);
        Provenance { is_guess: self.is_guess(), ..looks.map_or(TextKind::Plain, |looks| looks.kind(name)).into() }
    }
}
