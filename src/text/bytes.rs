//! Carries arbitrary bytes in text, so that a Secret's binary value survives a `Text` merge.
//!
//! A byte that is not UTF-8 becomes one of the last 256 private-use characters. Those characters
//! themselves are carried as their bytes, which makes the mapping reversible.

const FIRST: u32 = 0x10_FF00;

fn carried(c: char) -> Option<u8> {
    u32::from(c).checked_sub(FIRST).map(|byte| byte as u8)
}

pub fn to_text(bytes: &[u8]) -> String {
    let carry = |byte: u8| char::from_u32(FIRST + u32::from(byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match carried(c) {
                None => text.push(c),
                Some(_) => text.extend(c.encode_utf8(&mut [0; 4]).bytes().filter_map(carry)),
            }
        }
        text.extend(chunk.invalid().iter().copied().filter_map(carry));
    }
    text
}

pub fn from_text(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match carried(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes
}

/// How many bytes `text` stands for.
pub fn len(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().map(|c| carried(c).map_or(c.len_utf8(), |_| 1)).sum() }
}

pub fn is_binary(text: &str) -> bool {
    len(text) != text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_as_they_were() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces: [&[u8]; 7] = [b"a", "é".as_bytes(), "\u{10ff41}".as_bytes(), b"\xf4\x8f", b"\xff", b"\x81", b"\0"];
        for _ in 0..2000 {
            let bytes: Vec<u8> = (0..random.usize(..6)).flat_map(|_| random.choice(pieces).unwrap().to_vec()).collect();
            assert_eq!((from_text(&to_text(&bytes)), len(&to_text(&bytes))), (bytes.clone(), bytes.len()));
        }
    }
}
