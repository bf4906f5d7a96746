//! Text below the level of any format: its bytes, and Go's patterns for it.

pub mod ascii;
pub mod bytes;
pub mod go_regex;
