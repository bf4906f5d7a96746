//! One encrypted value: AES-256-GCM with a 32-byte IV.

use aes_gcm::aead::consts::U32;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::aes::Aes256;
use aes_gcm::{AesGcm, Nonce};
use base64::prelude::{BASE64_STANDARD, Engine};
use zeroize::Zeroizing;

use super::{Error, MARKER};

pub struct Cipher(AesGcm<Aes256, U32>);

impl Cipher {
    pub fn new(key: &[u8]) -> Result<Self, Error> {
        AesGcm::new_from_slice(key).map(Self).map_err(|_| Error::Damaged("its data key is not 32 bytes long".into()))
    }

    /// The plaintext and the name of its type, if `value` is well formed and authentic in this place.
    pub fn open<'a>(&self, value: &'a str, place: &str) -> Option<(Zeroizing<Vec<u8>>, &'a str)> {
        let (data, rest) = value.strip_prefix(MARKER)?.strip_suffix(']')?.strip_prefix("data:")?.split_once(",iv:")?;
        let (iv, rest) = rest.split_once(",tag:")?;
        let (tag, kind) = rest.split_once(",type:")?;
        let decode = |text| BASE64_STANDARD.decode(text).ok();
        let sealed = [decode(data)?, decode(tag)?].concat();
        let iv = Nonce::<U32>::try_from(decode(iv)?.as_slice()).ok()?;
        let plaintext = self.0.decrypt(&iv, Payload { msg: &sealed, aad: place.as_bytes() }).ok()?;
        Some((plaintext.into(), kind))
    }
}
