//! Checks a class's `secretObjects`: the Secrets that the driver makes from the mounted files.

use std::collections::HashMap;

use serde_json::Value;

use super::{Checked, Material};
use crate::finding::{Code, Finding, LISTED, cut, is_full, quote, suggest};
use crate::k8s::{Place, items, name};

const TLS: &str = "kubernetes.io/tls";
const TLS_KEYS: [&str; 2] = ["tls.crt", "tls.key"];
const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
/// The API server refuses a Secret of each type that has none of these keys.
const NEEDED_KEYS: [(&str, &[&str]); 6] = [
    (TLS, &["tls.crt"]),
    (TLS, &["tls.key"]),
    ("kubernetes.io/dockercfg", &[".dockercfg"]),
    ("kubernetes.io/dockerconfigjson", &[".dockerconfigjson"]),
    ("kubernetes.io/basic-auth", &["username", "password"]),
    ("kubernetes.io/ssh-auth", &["ssh-privatekey"]),
];

/// `objects` is absent if nobody knows which files will be mounted.
pub(super) fn check(secrets: &[Value], objects: Option<&[Checked]>, place: &Place) -> Vec<Finding> {
    let mut files = HashMap::new();
    for object in objects.unwrap_or_default() {
        // A file that is surely mounted wins over one that only may be.
        for file in &object.files.possible {
            files.entry(file.as_str()).or_insert(object);
        }
        files.extend(object.files.mounted.iter().map(|file| (file.as_str(), object)));
    }
    let mut checker = Checker { objects, files, place, findings: Vec::new() };
    let mut by_name: HashMap<&str, &Value> = HashMap::new();
    for (index, secret) in secrets.iter().enumerate() {
        if is_full(&mut checker.findings) {
            break;
        }
        let field = format!("spec.secretObjects[{index}]");
        let name = text(secret, "secretName");
        match by_name.get(name) {
            Some(first) if *first == secret => checker.repeated(&field, format!("the Secret {}", quote(name))),
            Some(_) if !name.is_empty() => {
                let message =
                    format!("the Secret {} is listed twice, and only the first counts; join the two", quote(name));
                checker.refuse(&field, message);
            }
            _ => checker.secret(secret, &field),
        }
        by_name.entry(name).or_insert(secret);
    }
    checker.findings
}

struct Checker<'a> {
    objects: Option<&'a [Checked]>,
    /// The object that gives each file.
    files: HashMap<&'a str, &'a Checked>,
    place: &'a Place,
    findings: Vec<Finding>,
}

impl Checker<'_> {
    fn refuse(&mut self, field: &str, message: String) {
        self.findings.push(Finding::error(Code::InvalidSync, message).at(&self.place.key(field)));
    }

    fn repeated(&mut self, field: &str, what: String) {
        let message = format!("{what} is listed twice in the same way, and is written once; remove one");
        self.findings.push(Finding::warning(Code::Repeated, message).at(&self.place.key(field)));
    }

    fn secret(&mut self, secret: &Value, field: &str) {
        let name = text(secret, "secretName");
        let kind = text(secret, "type");
        let data = items(&secret["data"]);
        if let Some(problem) = name_problem(name) {
            self.refuse(&format!("{field}.secretName"), problem);
        }
        if kind.is_empty() {
            self.refuse(
                field,
                format!("the Secret {} has no type, so it is not created; add type: Opaque", quote(name)),
            );
        }
        if data.is_empty() {
            let message = format!(
                "the Secret {} has no data, so it is not created; under data, list items with an objectName and a key",
                quote(name)
            );
            return self.refuse(field, message);
        }
        let files_by_key = self.data(data, kind, field);
        for (_, keys) in NEEDED_KEYS.into_iter().filter(|(needing, _)| *needing == kind) {
            if !keys.iter().any(|key| files_by_key.contains_key(key)) {
                self.refuse(field, format!("a {kind} Secret needs the key {}; add it", keys.join(" or ")));
            }
        }
        if kind == "kubernetes.io/service-account-token" && text(&secret["annotations"], ACCOUNT_NAME).is_empty() {
            self.refuse(field, format!("a {kind} Secret needs the annotation {ACCOUNT_NAME}; add it"));
        }
    }

    /// Checks the keys of a Secret of the type `kind`, and gives the file of each.
    fn data<'a>(&mut self, data: &'a [Value], kind: &str, field: &str) -> HashMap<&'a str, &'a str> {
        let mut files_by_key = HashMap::new();
        for (index, item) in data.iter().enumerate() {
            if is_full(&mut self.findings) {
                break;
            }
            let key = text(item, "key");
            let file = text(item, "objectName");
            let key_field = format!("{field}.data[{index}].key");
            let earlier = files_by_key.insert(key, file);
            if let Some(problem) = key_problem(key, kind) {
                self.refuse(&key_field, problem);
            } else if earlier == Some(file) {
                self.repeated(&key_field, format!("the key {}", quote(key)));
            } else if earlier.is_some() {
                let message =
                    format!("the key {} is given twice, and only the last file counts; rename one", quote(key));
                self.refuse(&key_field, message);
            }
            if let Some(problem) = self.file_problem(file, key, kind) {
                self.refuse(&format!("{field}.data[{index}].objectName"), problem);
            }
        }
        files_by_key
    }

    fn file_problem(&self, file: &str, key: &str, kind: &str) -> Option<String> {
        if file.is_empty() {
            return Some("the item has no objectName; put one beside its key, with no dash of its own".into());
        }
        let objects = self.objects?;
        let Some(object) = self.files.get(file) else {
            // Finding the likely file takes a search, and only so many findings are ever shown.
            let fix = if self.findings.len() < LISTED { likely_file(file, objects) } else { String::new() };
            return Some(format!("no file named {} is mounted{fix}", quote(file)));
        };
        if kind != TLS {
            return None;
        }
        let is_half = |ending: &str| file.ends_with(ending) && !object.files.mounted.iter().any(|own| own == file);
        let lacks = match (key, object.files.material) {
            ("tls.key", Some(_)) => "private key for tls.key; use objectType secret",
            ("tls.crt", Some(Material::PublicKey)) => "certificate for tls.crt; use objectType secret",
            ("tls.key", None) if is_half(".crt") => "private key for tls.key; use the file that ends in .key",
            ("tls.crt", None) if is_half(".key") => "certificate for tls.crt; use the file that ends in .crt",
            _ => return None,
        };
        Some(format!("the file {} holds no {lacks}", quote(file)))
    }
}

fn likely_file(name: &str, objects: &[Checked]) -> String {
    let has_name =
        |object: &&Checked| object.written.node.get("objectName").and_then(|own| own.spelling()) == Some(name);
    if let Some(file) = objects.iter().find(has_name).and_then(|object| object.files.mounted.first()) {
        return format!("; that object is mounted as {}, so use that", quote(file));
    }
    let files = objects.iter().flat_map(|object| object.files.mounted.iter().chain(&object.files.possible));
    let suggestion = suggest(name, files.take(200).map(String::as_str));
    if !suggestion.is_empty() {
        return suggestion;
    }
    let mounted: Vec<_> =
        objects.iter().flat_map(|object| &object.files.mounted).take(20).map(String::as_str).collect();
    format!("; the files are {}", cut(&mounted.join(", "), 300))
}

fn name_problem(name: &str) -> Option<String> {
    if name::is_subdomain(name) {
        return None;
    }
    if name.is_empty() {
        return Some("the Secret has no secretName, so it is not created; add one".into());
    }
    let cause = match name.chars().find(|c| !matches!(c, 'a'..='z' | '0'..='9' | '-' | '.')) {
        Some(' ') => "holds a space".to_owned(),
        Some(c) if c.is_ascii_uppercase() => "holds a capital letter".to_owned(),
        Some(c) => format!("holds {c:?}"),
        None if name.len() > 253 => "is longer than 253 characters".to_owned(),
        None => "has a dash or dot at an end, or beside a dot".to_owned(),
    };
    Some(format!("secretName {} {cause}; use lower-case letters, digits and dashes", quote(name)))
}

fn key_problem(key: &str, kind: &str) -> Option<String> {
    if key.is_empty() {
        Some("the item has no key; put one beside its objectName, with no dash of its own".into())
    } else if !name::is_data_key(key) {
        Some(format!("the key {} is not valid in a Secret; use 1 to 253 letters, digits or -_.", quote(key)))
    } else if kind == TLS && !TLS_KEYS.contains(&key) {
        Some(format!(
            "the driver allows only tls.crt and tls.key in a {TLS} Secret; put {} in an Opaque one",
            quote(key)
        ))
    } else {
        None
    }
}

fn text<'a>(value: &'a Value, field: &str) -> &'a str {
    value[field].as_str().unwrap_or_default().trim()
}
