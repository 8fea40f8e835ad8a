//! The columns that operators add for each other. Their names start with a NUL, which no user's do.

use arrow::datatypes::{DataType, FieldRef};
use cursorx_expr::{Expr, col};

use super::nullable_field;
use crate::encoding::LINE;

/// A column that users never see.
#[derive(Clone, Copy)]
pub enum Hidden<'a> {
    /// A row's raw text, newline included.
    Line,
    /// The nth window in a verb's expressions, and how it was written.
    Window(usize, &'a str),
    /// Under `news` and `conj`, a list's member.
    Member,
    /// That member's position.
    MemberPosition,
    /// The number of a row's run.
    Run,
    /// A row's place before it was sorted for a join.
    Position,
    /// A group's nth key.
    Key(usize),
    /// A group's nth aggregate.
    Aggregate(usize),
    /// The list of an `A.(x)` among aggregates.
    List,
}

impl Hidden<'_> {
    /// Its name.
    pub fn name(self) -> String {
        match self {
            Self::Line => LINE.into(),
            Self::Window(number, text) => format!("\0{number}:{text}"),
            Self::Member => "\0member".into(),
            Self::MemberPosition => "\0position".into(),
            Self::Run => "\0run".into(),
            Self::Position => "\0position before the join".into(),
            Self::Key(at) => format!("\0key{at}"),
            Self::Aggregate(at) => format!("\0aggregate{at}"),
            Self::List => "\0list".into(),
        }
    }

    /// An expression that reads it.
    pub fn column(self) -> Expr {
        col(self.name())
    }

    /// Its field.
    pub fn field(self, data_type: DataType) -> FieldRef {
        nullable_field(self.name(), data_type)
    }

    /// Whether `name` is that of a hidden column.
    pub fn is_name(name: &str) -> bool {
        name.starts_with('\0')
    }
}

/// The field of the [`LINE`] column.
pub fn line_field() -> FieldRef {
    Hidden::Line.field(DataType::Binary)
}
