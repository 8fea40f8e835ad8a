//! What is known of a field beyond its type: whether that is a guess, and why it is text.
//!
//! A reader works it out along with the type. It travels in the field's metadata, so it stays with a field that is
//! passed on, made a member of a record or stored in a btx or ctx, and the binder hands it to the expressions that give
//! the field's values back.

use std::sync::Arc;

use arrow::datatypes::Field;

// Stored files hold these keys, so they cannot change.
const GUESSED: &str = "cursorx:guessed";
const MAY_BE_CODES: &str = "cursorx:digits";
const HAS_CODES: &str = "cursorx:codes";
const LOOKALIKE: &str = "cursorx:lookalike";
const ADVICE: &str = "cursorx:advice";

/// How a field came by its type. The default is a type that was declared, or that holds for every row.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provenance {
    /// Whether unread rows could still prove the type wrong.
    pub is_guess: bool,
    /// Whether its integers were text until a guess, so that they may be read as text again to match codes.
    pub may_be_codes: bool,
    /// What its text is, or that of its list's members.
    pub text: TextKind,
}

/// What a reader found in a field that it left as text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum TextKind {
    /// Words, or whatever was declared to be text.
    #[default]
    Plain,
    /// Codes, of which some are all digits, as `00501` is. They are ordered as text.
    Codes {
        /// What a type error says of the field.
        advice: Arc<str>,
    },
    /// Mostly numbers, dates or times. It has no order, since `$9` would come after `$10`.
    Lookalike {
        /// Why it is text, and how to convert it.
        advice: Arc<str>,
        /// Whether some of its values are all digits.
        has_codes: bool,
    },
}

impl Provenance {
    /// That of a type which rests on the first rows only.
    pub const GUESSED: Self = Self { is_guess: true, may_be_codes: false, text: TextKind::Plain };

    /// That of `field`.
    pub fn of(field: &Field) -> Self {
        let notes = field.metadata();
        let has_codes = notes.contains_key(HAS_CODES);
        let text = match notes.get(ADVICE).map(|advice| Arc::from(&advice[..])) {
            Some(advice) if notes.contains_key(LOOKALIKE) => TextKind::Lookalike { advice, has_codes },
            Some(advice) => TextKind::Codes { advice },
            None => TextKind::Plain,
        };
        Self { is_guess: notes.contains_key(GUESSED), may_be_codes: notes.contains_key(MAY_BE_CODES), text }
    }

    /// `field` with this provenance in place of its own.
    pub fn mark(&self, field: Field) -> Field {
        let own = [
            (GUESSED, self.is_guess.then_some("")),
            (MAY_BE_CODES, self.may_be_codes.then_some("")),
            (HAS_CODES, self.text.has_codes().then_some("")),
            (LOOKALIKE, self.text.is_lookalike().then_some("")),
            (ADVICE, self.text.advice()),
        ];
        let mut notes = field.metadata().clone();
        for (key, note) in own {
            match note {
                Some(note) => notes.insert(key.to_owned(), note.to_owned()),
                None => notes.remove(key),
            };
        }
        field.with_metadata(notes)
    }

    /// That of a field which holds the values of both.
    pub fn union(self, other: Self) -> Self {
        Self {
            is_guess: self.is_guess || other.is_guess,
            may_be_codes: self.may_be_codes && other.may_be_codes,
            text: self.text.union(other.text),
        }
    }
}

impl From<TextKind> for Provenance {
    fn from(text: TextKind) -> Self {
        Self { text, ..Self::default() }
    }
}

impl TextKind {
    /// Whether ordering it as text would be a wrong answer.
    pub fn is_lookalike(&self) -> bool {
        matches!(self, Self::Lookalike { .. })
    }

    /// Whether some values are all digits, so that a key of integers may be read as text to match them.
    pub fn has_codes(&self) -> bool {
        matches!(self, Self::Codes { .. } | Self::Lookalike { has_codes: true, .. })
    }

    /// What a type error says of the field.
    pub fn advice(&self) -> Option<&str> {
        match self {
            Self::Plain => None,
            Self::Codes { advice } | Self::Lookalike { advice, .. } => Some(advice),
        }
    }

    /// The kind of text that holds the values of both.
    pub fn union(self, other: Self) -> Self {
        let has_codes = self.has_codes() || other.has_codes();
        match (self, other) {
            (Self::Lookalike { advice, .. }, _) | (_, Self::Lookalike { advice, .. }) => {
                Self::Lookalike { advice, has_codes }
            }
            (Self::Plain, kind) | (kind, _) => kind,
        }
    }
}
