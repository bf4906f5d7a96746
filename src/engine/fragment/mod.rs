//! One fragment alone.

mod decrypt;
mod validate;

pub use decrypt::{Keyring, KmsAccess};
pub use validate::{Content, Validation, validate};
