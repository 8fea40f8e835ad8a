//! Files as users read and write them.

mod text;
