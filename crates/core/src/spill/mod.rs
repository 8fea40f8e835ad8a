//! Rows as bytes, which stay in memory until someone needs the room and then move to disk.

mod block;
mod run;
mod spool;

pub use self::block::Block;
pub use self::run::Run;
pub use self::spool::{Spool, spool};
