//! The HTTPS side: routes, reviews, certificates, and the webhook's own registration.

mod body;
pub mod certificates;
mod entries;
pub mod listener;
pub mod registration;
mod review;
mod routes;
#[cfg(test)]
mod tests;

pub use routes::{Webhook, router};
