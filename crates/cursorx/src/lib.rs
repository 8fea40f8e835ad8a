//! Lazy cursors over tables far larger than memory.

mod split;

pub use arrow;
pub use cursorx_channel::{Channel, Pending, Tappable};
pub use cursorx_core::{
    Batches, Context, ContextBuilder, Cursor, Error, ErrorKind, Flow, IntoSortKey, IoOperation, Join, MIN_MEMORY,
    Misses, NONE, Result, Run, Runs, SortKey, Stats, Table, Verbs, conjx, engine,
};
pub use cursorx_db::Database;
pub use cursorx_expr as expr;
pub use cursorx_expr::{Expr, IntoExpr, IntoNamed, Named, Value, col, lit};
pub use cursorx_external::{ExternalVerbs, JoinInput, JoinKind, MergeKind, Strategy, joinx, merge, merge_as};
pub use cursorx_storage::*;

pub use self::split::Split;

/// What nearly every program needs: `use cursorx::prelude::*;`.
pub mod prelude {
    pub use cursorx_expr::count_rows;

    pub use crate::{
        Channel, Context, Cursor, Database, Destination, Export, ExternalVerbs, FieldSpec, FieldType, Files, Join,
        JoinInput, JoinKind, MergeKind, Misses, NONE, Split, Strategy, Table, Tappable, Value, Verbs, col, conjx,
        joinx, lit, merge, merge_as,
    };
}
