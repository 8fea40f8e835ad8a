//! Where a cell stands, and its name.

use std::fmt;

const LETTERS: usize = 26;

/// A row and a column, each from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub row: usize,
    pub column: usize,
}

impl Address {
    /// Reads a name such as `B7` or `AA10`.
    pub fn parse(name: &str) -> Option<Self> {
        let (letters, digits) = name.split_at(name.find(|c: char| !c.is_ascii_uppercase())?);
        let shift =
            |column: usize, letter: u8| column.checked_mul(LETTERS)?.checked_add(usize::from(letter - b'A') + 1);
        let column = letters.bytes().try_fold(0, shift)?.checked_sub(1)?;
        let row = digits.parse::<usize>().ok().filter(|_| !digits.starts_with(['0', '+']))? - 1;
        Some(Self { row, column })
    }

    /// Whether a `later` cell belongs to this one's block, given that all between them do.
    pub fn has_in_block(self, later: Self) -> bool {
        later.column > self.column
    }

    /// Whether `other` is neither below it nor to its right.
    pub fn covers(self, other: Self) -> bool {
        other.row <= self.row && other.column <= self.column
    }

    /// The rectangle from here to `last`, row by row.
    pub fn through(self, last: Self) -> impl Iterator<Item = Self> {
        (self.row..=last.row).flat_map(move |row| (self.column..=last.column).map(move |column| Self { row, column }))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = std::iter::successors(Some(self.column), |rest| (rest / LETTERS).checked_sub(1));
        let letters: Vec<_> = places.map(|place| char::from(b'A' + (place % LETTERS) as u8)).collect();
        write!(f, "{}{}", String::from_iter(letters.iter().rev()), self.row + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_those_of_a_spreadsheet() {
        for (name, row, column) in [("A1", 0, 0), ("Z9", 8, 25), ("AA10", 9, 26), ("ZZ1", 0, 701), ("AAA2", 1, 702)] {
            assert_eq!(Address::parse(name), Some(Address { row, column }));
            assert_eq!(Address { row, column }.to_string(), name);
        }
        for name in ["A", "1", "A0", "A01", "a1", "A1x", "A+1", "AAAAAAAAAAAAAAAAAAAA1"] {
            assert_eq!(Address::parse(name), None, "{name}");
        }
    }
}
