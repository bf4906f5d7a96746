//! Joins the shares of a data key: Shamir's scheme over GF(2^8), each share ending in its x.

use super::Key;

pub fn combine(shares: &[Key]) -> Option<Key> {
    let points: Vec<(u8, &[u8])> =
        shares.iter().map(|share| share.split_last().map(|(x, y)| (*x, y))).collect::<Option<_>>()?;
    let mut key = Key::new(vec![0; points.first()?.1.len()]);
    for (index, (x, y)) in points.iter().enumerate() {
        // This point's Lagrange basis polynomial, at zero.
        let mut weight = 1;
        for (_, (other, _)) in points.iter().enumerate().filter(|(position, _)| *position != index) {
            if other == x || y.len() != key.len() {
                return None;
            }
            weight = multiply(weight, multiply(*other, invert(other ^ x)));
        }
        key.iter_mut().zip(*y).for_each(|(byte, y)| *byte ^= multiply(*y, weight));
    }
    Some(key)
}

/// Modulo the AES polynomial, with no branch on the operands.
fn multiply(mut a: u8, b: u8) -> u8 {
    (0..8).fold(0, |product, bit| {
        let term = a & (b >> bit & 1).wrapping_neg();
        a = a << 1 ^ (0x1b & (a >> 7).wrapping_neg());
        product ^ term
    })
}

fn invert(a: u8) -> u8 {
    (0..254).fold(1, |power, _| multiply(power, a))
}
