//! The expression language of cursorx.
