//! Writes SOPS files without the tool. `tests/it/sops` holds the reader to files from the real one.

use std::io::Write;
use std::sync::LazyLock;

use aes_gcm::AesGcm;
use aes_gcm::aead::consts::U32;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::aes::Aes256;
use age::pq::Identity;
use age::secrecy::ExposeSecret;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha512};

const DATA_KEY: [u8; 32] = [7; 32];
const MODIFIED: &str = "2030-01-01T00:00:00Z";

static IDENTITY: LazyLock<Identity> = LazyLock::new(Identity::generate);

pub fn identity() -> String {
    IDENTITY.to_string().expose_secret().to_owned()
}

pub fn other_identity() -> String {
    Identity::generate().to_string().expose_secret().to_owned()
}

/// A JSON file. All of its values must be strings.
pub fn encrypted(mut values: Value) -> Value {
    let mut mac = Sha512::new();
    seal_all(&mut values, "", &mut mac);
    let mac: String = mac.finalize().iter().map(|byte| format!("{byte:02X}")).collect();
    let age = json!([{"recipient": IDENTITY.to_public().to_string(), "enc": wrapped_key()}]);
    values["sops"] = json!({"age": age, "lastmodified": MODIFIED, "mac": sealed(&mac, MODIFIED)});
    values
}

pub fn encrypted_binary(text: &str) -> Value {
    encrypted(json!({"data": text}))
}

fn seal_all(value: &mut Value, place: &str, mac: &mut Sha512) {
    match value {
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(key, value)| seal_all(value, &format!("{place}{key}:"), mac))
        }
        Value::Array(items) => items.iter_mut().for_each(|item| seal_all(item, place, mac)),
        _ => {
            let text = value.as_str().unwrap();
            mac.update(text);
            *value = sealed(text, place).into();
        }
    }
}

fn sealed(text: &str, place: &str) -> String {
    let iv = [1; 32];
    let cipher = AesGcm::<Aes256, U32>::new_from_slice(&DATA_KEY).unwrap();
    let mut data = cipher.encrypt(&iv.into(), Payload { msg: text.as_bytes(), aad: place.as_bytes() }).unwrap();
    let tag = data.split_off(text.len());
    let [data, iv, tag] = [&data[..], &iv, &tag].map(|bytes| BASE64_STANDARD.encode(bytes));
    format!("ENC[AES256_GCM,data:{data},iv:{iv},tag:{tag},type:str]")
}

fn wrapped_key() -> String {
    let armor = age::armor::ArmoredWriter::wrap_output(Vec::new(), age::armor::Format::AsciiArmor).unwrap();
    let recipient = IDENTITY.to_public();
    let encryptor = age::Encryptor::with_recipients(std::iter::once(&recipient as _)).unwrap();
    let mut writer = encryptor.wrap_output(armor).unwrap();
    writer.write_all(&DATA_KEY).unwrap();
    String::from_utf8(writer.finish().unwrap().finish().unwrap()).unwrap()
}
