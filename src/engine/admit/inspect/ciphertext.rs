//! Catches SOPS ciphertext that would be deployed as if it were the value.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::Inspection;
use crate::api::{Kind, MERGE_LABEL};
use crate::engine::model::{Mode, Resource, Settings, Snapshot};
use crate::finding::{Code, Finding, MOST_FOUND, quote};
use crate::k8s::{Endpoint, HELM_RELEASES, Object};
use crate::sops::{File, MARKER};
use crate::yaml::{self, Content, Node};

/// CEL charges for a search by each ten characters sought. With no more than ten, even the
/// largest Secret stays within the cost limit.
const SOUGHT: usize = 10;

pub struct Ciphertext;

impl Inspection for Ciphertext {
    fn label(&self) -> &'static str {
        "mergegate.io/ciphertext"
    }

    fn default_mode(&self, settings: &Settings) -> Mode {
        settings.ciphertext
    }

    fn prefilters(&self) -> Vec<(&'static Endpoint, String)> {
        let any_value = |spellings: &[String]| {
            let tests: Vec<_> =
                spellings.iter().map(|spelling| format!("object.data[k].contains('{spelling}')")).collect();
            format!("has(object.data) && object.data.exists(k, {})", tests.join(" || "))
        };
        // In base64 the marker has three spellings, one for each offset at which it can begin.
        let encoded = [0, 1, 2].map(|skipped| BASE64_STANDARD.encode(&MARKER[skipped..])[..SOUGHT].to_owned());
        let plain = &MARKER[..SOUGHT];
        let in_values = format!(
            "has(object.spec) && has(object.spec.values) && '%s'.format([object.spec.values]).contains('{plain}')"
        );
        let releases = HELM_RELEASES.iter().map(|endpoint| (endpoint, in_values.clone()));
        [(Kind::ConfigMap.endpoint(), any_value(&[plain.to_owned()])), (Kind::Secret.endpoint(), any_value(&encoded))]
            .into_iter()
            .chain(releases)
            .collect()
    }

    fn findings(&self, snapshot: &Snapshot, resource: &Resource) -> Vec<Finding> {
        match resource {
            Resource::Object(object) => object
                .data
                .iter()
                .filter(|(_, text)| holds_ciphertext(text))
                .flat_map(|(key, text)| in_key(snapshot, object, key, text))
                .take(MOST_FOUND)
                .collect(),
            Resource::Release(release) => {
                let found = search(&Node::from_json(release.spec.get("values").unwrap_or(&Value::Null)));
                found
                    .into_iter()
                    .map(|(path, _)| finding(&path).at(&resource.place().key(format!("spec.values.{path}"))))
                    .collect()
            }
            _ => Vec::new(),
        }
    }
}

fn holds_ciphertext(text: &str) -> bool {
    text.contains("ENC[AES256_GCM,data:")
}

fn finding(path: &str) -> Finding {
    let what = if path.is_empty() { "the value".to_owned() } else { quote(path) };
    Finding::error(
        Code::Ciphertext,
        format!("{what} is SOPS ciphertext and would be used as it is; decrypt it first, or let a MergeSource do so"),
    )
}

fn in_key(snapshot: &Snapshot, object: &Object, key: &str, text: &str) -> Vec<Finding> {
    let is_file = File::parse(key, text).is_some();
    let readers: Vec<_> = snapshot.selecting(object).filter(|source| *source.key == *key).collect();
    // As a fragment it is decrypted, or refused in words of its own.
    if readers.iter().any(|source| is_file || source.decrypts()) {
        return Vec::new();
    }
    let by_line = || {
        let lines = text
            .lines()
            .zip(1..)
            .filter(|(line, _)| holds_ciphertext(line) && !line.starts_with("sops_") && !line.starts_with('#'));
        let name = |line: &str| {
            line.split_once('=')
                .map(|(name, _)| name)
                .filter(|name| crate::k8s::is_data_key(name))
                .unwrap_or_default()
                .to_owned()
        };
        lines.take(MOST_FOUND).map(|(line, number)| (name(line), number)).collect()
    };
    let documents =
        yaml::read_file(text).ok().filter(|documents| documents.iter().all(|document| document.scalar().is_none()));
    let found: Vec<_> = documents.map_or_else(by_line, |documents| documents.iter().flat_map(search).collect());
    // Its MergeSource may come later.
    let waiting = is_file && object.meta.labels.contains_key(MERGE_LABEL);
    let located = found.into_iter().map(|(path, line)| finding(&path).line(line).at(&object.id.place().key(key)));
    located.map(|finding| if waiting { finding.softened() } else { finding }).collect()
}

/// The path and line of each value that holds ciphertext, but for SOPS's own metadata.
fn search(root: &Node) -> Vec<(String, u32)> {
    fn walk(node: &Node, path: &str, found: &mut Vec<(String, u32)>) {
        match &node.content {
            _ if found.len() >= MOST_FOUND => {}
            Content::Scalar(text, _) => found.extend(
                holds_ciphertext(text).then(|| (crate::finding::cut(path.trim_start_matches('.'), 200), node.line)),
            ),
            Content::List(items) => {
                items.iter().enumerate().for_each(|(index, item)| walk(item, &format!("{path}[{index}]"), found))
            }
            Content::Map(pairs) => {
                let data =
                    pairs.iter().filter(|(key, value)| key.spelling() != Some("sops") || value.get("mac").is_none());
                data.for_each(|(key, value)| {
                    walk(
                        value,
                        &format!("{path}.{}", crate::finding::cut(key.spelling().unwrap_or_default(), 200)),
                        found,
                    )
                });
            }
        }
    }
    let mut found = Vec::new();
    walk(root, "", &mut found);
    found
}
