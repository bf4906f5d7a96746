//! A file's `sops` field: its keys, its MAC and which values are encrypted.

use std::collections::BTreeMap;

use regex::{Regex, RegexBuilder};
use regex_automata::nfa::thompson;
use serde_json::Value;

use super::Error;
use super::age::LONGEST_WRAPPED_KEY;
use crate::k8s::items;
use crate::text::go_regex;

/// Each key may cost a call or a key exchange.
pub const MOST_KEYS: usize = 64;
const LARGEST_REGEX: usize = 1 << 18;
const OTHER_KEY_TYPES: [&str; 5] = ["pgp", "gcp_kms", "azure_kv", "hc_vault", "hckms"];

/// The data key, or a share of it, as one master key encrypted it.
pub enum Wrapped {
    Age {
        recipient: String,
        armored: String,
    },
    Kms(KmsKey),
    /// The name of a type of key that we lack.
    Other(&'static str),
}

/// The file's author chooses all of this. Its `aws_profile` is ignored.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KmsKey {
    pub arn: String,
    pub role: Option<String>,
    pub context: BTreeMap<String, String>,
    /// In base64.
    pub ciphertext: String,
}

pub enum Rule {
    /// Whether values are encrypted under a key that matches, or everywhere else. Matching one byte can take a step
    /// for each of the pattern's `states`.
    ByKey { encrypted: bool, pattern: Regex, states: usize },
    /// Comments decide. They are not read, so a value that looks encrypted is taken to be.
    ByLook,
}

pub struct Metadata {
    pub groups: Vec<Vec<Wrapped>>,
    pub threshold: usize,
    pub modified: String,
    pub mac: String,
    pub mac_only_encrypted: bool,
    pub rule: Rule,
}

fn text<'a>(value: &'a Value, field: &str) -> Option<&'a str> {
    value[field].as_str().filter(|text| !text.is_empty())
}

impl Metadata {
    pub fn read(sops: Value) -> Result<Self, Error> {
        let required = |field: &str| {
            text(&sops, field).map(str::to_owned).ok_or_else(|| Error::Damaged(format!("sops.{field} is missing")))
        };
        let groups: Vec<_> = Some(keys(&sops))
            .filter(|keys| !keys.is_empty())
            .map_or_else(|| items(&sops["key_groups"]).iter().map(keys).collect(), |keys| vec![keys]);
        if !(1..=MOST_KEYS).contains(&groups.iter().map(Vec::len).sum()) || groups.len() > MOST_KEYS {
            return Err(Error::Damaged(format!("it must name 1 to {MOST_KEYS} keys")));
        }
        let is_too_long =
            |key: &Wrapped| matches!(key, Wrapped::Age { armored, .. } if armored.len() > LONGEST_WRAPPED_KEY);
        if groups.iter().flatten().any(is_too_long) {
            return Err(Error::Damaged(format!("the enc of an age key is longer than {LONGEST_WRAPPED_KEY} bytes")));
        }
        // In a dotenv file every field is text.
        let spelling = |field: &str| sops[field].as_str().map_or_else(|| sops[field].to_string(), str::to_owned);
        let threshold = spelling("shamir_threshold")
            .parse()
            .ok()
            .filter(|threshold| (2..=groups.len()).contains(threshold))
            .unwrap_or(groups.len());
        Ok(Self {
            threshold,
            groups,
            modified: required("lastmodified")?,
            mac: required("mac")?,
            mac_only_encrypted: spelling("mac_only_encrypted") == "true",
            rule: rule(&sops)?,
        })
    }
}

fn keys(group: &Value) -> Vec<Wrapped> {
    let field = |key: &Value, name: &str| text(key, name).unwrap_or_default().to_owned();
    let age = items(&group["age"]).iter().map(|key| match text(key, "recipient") {
        Some(recipient) if recipient.starts_with("ssh-") => Wrapped::Other("age with an SSH key"),
        _ => Wrapped::Age { recipient: field(key, "recipient").trim().to_owned(), armored: field(key, "enc") },
    });
    let kms = items(&group["kms"]).iter().map(|key| {
        let context = key["context"]
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())))
            .collect();
        Wrapped::Kms(KmsKey {
            arn: field(key, "arn"),
            role: text(key, "role").map(str::to_owned),
            context,
            ciphertext: field(key, "enc"),
        })
    });
    let others = OTHER_KEY_TYPES.into_iter().filter(|kind| !items(&group[kind]).is_empty()).map(Wrapped::Other);
    age.chain(kms).chain(others).collect()
}

fn rule(sops: &Value) -> Result<Rule, Error> {
    const RULES: [&str; 6] = [
        "unencrypted_suffix",
        "encrypted_suffix",
        "unencrypted_regex",
        "encrypted_regex",
        "unencrypted_comment_regex",
        "encrypted_comment_regex",
    ];
    let given: Vec<_> = RULES.into_iter().filter_map(|name| Some((name, text(sops, name)?))).collect();
    let (name, value) = match given.as_slice() {
        [] => (RULES[0], "_unencrypted"),
        [only] => *only,
        _ => return Err(Error::Damaged("it has more than one rule for which values are encrypted".into())),
    };
    if name.contains("comment") {
        return Ok(Rule::ByLook);
    }
    let pattern = if name.ends_with("suffix") { regex::escape(value) + "$" } else { go_regex::translate(value) };
    let invalid = || Error::Damaged(format!("sops.{name} does not compile"));
    let limit = thompson::Config::new().nfa_size_limit(Some(LARGEST_REGEX));
    let states = thompson::Compiler::new().configure(limit).build(&pattern).map_err(|_| invalid())?.states().len();
    let pattern = RegexBuilder::new(&pattern).size_limit(LARGEST_REGEX).build().map_err(|_| invalid())?;
    Ok(Rule::ByKey { encrypted: name.starts_with("encrypted"), pattern, states })
}
