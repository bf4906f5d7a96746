//! How much memory a JSON text takes once it is parsed, told without parsing it. A list of small maps
//! takes a hundred times its text.

/// A map that holds anything takes a whole node of a B-tree.
const PER_MAP: usize = 700;
const PER_VALUE: usize = 100;

pub fn in_memory(json: &[u8]) -> usize {
    let mut size = json.len();
    let mut bytes = json.iter().peekable();
    let mut in_string = false;
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'{', false) if bytes.peek() != Some(&&b'}') => size += PER_MAP,
            (b',' | b'[', false) => size += PER_VALUE,
            _ => {}
        }
    }
    size
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_structure_outside_strings_counts() {
        let json = br#"{"a":"{,\"[","b":{}}"#;
        assert_eq!(in_memory(json), json.len() + PER_MAP + PER_VALUE);
    }
}
