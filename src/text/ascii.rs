//! Tests on every byte of a text, for the texts that nearly always pass them.

/// Without an early exit, which lets the compiler check many bytes at once.
pub fn all_bytes(text: &str, test: impl Fn(u8) -> bool) -> bool {
    text.bytes().fold(true, |all, byte| all & test(byte))
}

/// Whether it holds only visible ASCII, and so no space.
pub fn is_graphic(text: &str) -> bool {
    all_bytes(text, |byte| byte.is_ascii_graphic())
}
