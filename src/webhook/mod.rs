//! The HTTPS side.
//!
//! `listener` accepts connections, `body` and `review` read a request, and `routes` gets the engine's verdict:
//! at once if that is cheap, and otherwise in the namespace's own lane. `registration` keeps the installed
//! `configuration` current, with the `entries` that other selectors need and the CA from `certificates`.

mod body;
pub mod certificates;
mod configuration;
mod entries;
mod first_merges;
pub mod listener;
pub mod registration;
mod review;
mod routes;
#[cfg(test)]
mod tests;
mod verdict_log;

pub use routes::{Webhook, router};
