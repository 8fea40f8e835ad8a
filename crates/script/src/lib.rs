//! Grid scripts in esProc's notation, run on cursorx.
//!
//! A [`Script`] is a grid of cells: one line a row, with tabs between the cells. A [`Session`] gives it a job,
//! parameters and databases, and hands over its [`Answer`].
//!
//! ```
//! use cursorx::{Context, Value};
//! use cursorx_script::{Answer, Script, Session};
//!
//! let script = Script::parse("=create(Item,Amount).record([\"pen\",3,\"ink\",12])\n=A1.select(Amount>least).len()")?;
//! let mut session = Session::new(&Context::builder().build()?);
//! session.set_parameter("least", "10");
//! session.run(&script, |answer| {
//!     assert!(matches!(answer, Answer::Value(Value::Int(1))));
//!     Ok(())
//! })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The crate holds no data logic. Cells are parsed by the expression crate's grammar; a call on a file, cursor or
//! table becomes the library's verb, and operators and functions on values are the expression crate's own.

mod answer;
mod branches;
mod calls;
mod capture;
mod error;
mod evaluate;
mod execute;
mod grid;
mod list;
mod lookup;
mod map;
mod memory;
mod names;
mod object;
mod repeated;
mod rows;
mod session;
mod shared;
mod table;
mod typed_options;

pub use self::answer::Answer;
pub use self::error::{Error, Excerpt};
pub use self::grid::Script;
pub use self::session::Session;
pub use self::typed_options::FileOptions;
