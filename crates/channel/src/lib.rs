//! Many results from one pass over a cursorx cursor.
//!
//! A [`Channel`] looks at the rows that pass one point of a cursor, and takes the same verbs. It is an
//! ordinary plan whose source is pushed, and runs on the cursor's workers and within its budget. Rows flow only
//! while someone reads the cursor, and results are there once it has been read to its end.
//!
//! ```
//! use cursorx_channel::*;
//! use cursorx_core::*;
//!
//! let job = Context::builder().build()?;
//! let mut orders = Table::from_rows(&job, ["Amount"], [[40], [250], [900]])?.cursor();
//! let large = orders.channel()?.select("Amount > 100")?.collect()?;
//! let small = orders.channel()?.select("Amount <= 100")?.collect()?;
//! assert_eq!(orders.count()?, 3);
//! assert_eq!((large.result()?.len(), small.result()?.len()), (2, 1));
//! # Ok::<(), Error>(())
//! ```

// From the bottom up: a module uses only those that stand before it here.
mod running;

mod channel;

mod branch;

pub use self::channel::{Channel, Pending, Tappable};
