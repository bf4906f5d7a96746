//! All YAML: reading it with positions, as Go's reader does, and writing it so that no reader
//! can take it for something else.

mod error;
mod events;
mod go;
mod hints;
mod json;
mod node;
mod read;
mod scalar;
mod splice;
mod write;

pub use error::{Error, Problem};
pub use go::respell_for_go;
pub use hints::odd_space;
pub use json::read_file;
pub use node::{BINARY, Content, Field, Node, Style};
pub use read::{MOST_NODES, count_nodes, read_first, read_first_by_item, read_one, too_many_nodes};
pub use scalar::Scalar;
pub use splice::splice;
pub use write::{write, write_item, write_json};

/// Reads each document of a manifest that we ship. Users' text goes through [`read_file`].
pub fn read_own<T: serde::de::DeserializeOwned>(text: &str) -> Result<Vec<T>, serde_yaml::Error> {
    serde_yaml::Deserializer::from_str(text).map(T::deserialize).collect()
}

/// Writes one of our own types, such as a CRD. Users' text goes through [`write`].
#[cfg(test)]
pub fn write_own<T: serde::Serialize>(value: &T) -> String {
    serde_yaml::to_string(value).expect("our types are valid YAML")
}
