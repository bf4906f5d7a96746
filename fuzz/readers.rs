//! The fuzz target behind `cargo xtask fuzz`. The readers are not public, so their source is included.

#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../src/api/mod.rs"]
mod api;
#[path = "../src/finding/mod.rs"]
mod finding;
#[path = "../src/k8s/mod.rs"]
mod k8s;
#[path = "../src/sops/mod.rs"]
mod sops;
#[path = "../src/text/mod.rs"]
mod text;
#[path = "../src/yaml/mod.rs"]
mod yaml;

use std::cell::RefCell;
use std::collections::HashMap;

use text::{bytes, go_regex};

thread_local! {
    static IDENTITIES: sops::age::Identities = {
        let file = std::fs::read_to_string(std::env::var("SOPS_AGE_KEY_FILE").unwrap()).unwrap();
        sops::age::Identities::read([file.as_str()])
    };
    /// A key exchange for each input would leave little time for anything else.
    static OPENED: RefCell<HashMap<String, Option<sops::Key>>> = RefCell::default();
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = bytes::to_text(input);
    let _ = yaml::count_nodes(&text);
    let _ = yaml::respell_for_go(&text);
    let _ = regex::Regex::new(&go_regex::translate(&text));
    assert_agrees_with_libyaml(&text);
    assert_reading_by_item_gives_the_same(&text);
    // Whatever we read, we can write so that it means the same.
    for document in yaml::read_file(&text).iter().flatten() {
        let Ok(meaning) = document.to_json() else { continue };
        for written in [yaml::write(document), yaml::write(&document.flattened().0)] {
            let again = yaml::read_one(&written).unwrap_or_else(|error| panic!("{error} in {written:?}"));
            assert_eq!(again.map(|node| node.to_json().unwrap()), Some(meaning.clone()), "{written:?}");
        }
    }
    if let Some(Ok(file)) = sops::File::parse("key", &text) {
        let open = |key: &sops::Wrapped| match key {
            sops::Wrapped::Age { recipient, armored } => OPENED.with_borrow_mut(|opened| {
                opened
                    .entry(armored.clone())
                    .or_insert_with(|| IDENTITIES.with(|own| own.open(recipient, armored)))
                    .clone()
            }),
            _ => None,
        };
        let keys: Vec<_> = file.groups().iter().filter_map(|group| group.iter().find_map(open)).collect();
        let _ = file.decrypt(&keys, &mut 0);
    }
});

/// We must never read a text that libyaml's parser refuses. serde_yaml drives the same parser without our code.
fn assert_agrees_with_libyaml(text: &str) {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    if yaml::read_one(text).is_err() {
        return;
    }
    for document in serde_yaml::Deserializer::from_str(text) {
        if let Err(error) = <serde::de::IgnoredAny as serde::Deserialize>::deserialize(document) {
            panic!("libyaml refuses {text:?}: {error}");
        }
    }
}

fn assert_reading_by_item_gives_the_same(text: &str) {
    let mut items = Vec::new();
    let by_item = yaml::read_first_by_item(text, &mut |item| items.push(yaml::write(&item)));
    let whole = yaml::read_first(text);
    assert_eq!(by_item.is_ok(), whole.is_ok(), "{text:?}");
    if let Ok((Some(root), _)) = whole {
        let expected: Vec<_> = root.as_list().unwrap_or_default().iter().map(yaml::write).collect();
        assert_eq!(items, expected, "{text:?}");
    }
}
