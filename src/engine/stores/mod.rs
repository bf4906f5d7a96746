//! Turns what is desired into writes, as values. `text` plans the write to the target and its record, and `eks` the
//! calls for access entries. The two are carried out apart, so neither waits for the other. `audit` says who gains
//! and loses, and `remaining` who keeps what was taken away.

pub mod audit;
pub mod eks;
pub mod remaining;
pub mod text;
