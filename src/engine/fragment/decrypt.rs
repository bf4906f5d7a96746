//! Decrypts a fragment with the keys of its own namespace, so that a copy of another team's
//! ciphertext yields nothing.

use std::sync::Arc;

use super::validate::Validation;
use crate::access::pattern;
use crate::api::Kind;
use crate::engine::limits::memory;
use crate::engine::model::{MergeSource, Snapshot};
use crate::finding::{Code, Finding, quote};
use crate::format::Part;
use crate::k8s::{Name, Object, ObjectRef};
use crate::sops::age::{Identities, MOST_IDENTITIES};
use crate::sops::{self, File, Key, KmsKey, MARKER, Wrapped};

/// How one source's fragments in one namespace are opened.
pub struct Keyring<'a> {
    snapshot: &'a Snapshot,
    source: &'a MergeSource,
    namespace: &'a str,
}

/// Why one key did not open its group.
enum KeyFailure {
    /// It may work later.
    Unreachable(String),
    Refused(Code, String),
}

impl KeyFailure {
    fn code(&self) -> Option<Code> {
        match self {
            Self::Unreachable(_) => None,
            Self::Refused(code, _) => Some(*code),
        }
    }
}

#[derive(Default)]
struct LockedGroup {
    failures: Vec<KeyFailure>,
    kms_requests: Vec<KmsKey>,
}

impl<'a> Keyring<'a> {
    pub fn new(snapshot: &'a Snapshot, source: &'a MergeSource, object: &'a Object) -> Self {
        Self { snapshot, source, namespace: &object.id.name.namespace }
    }

    /// Changes whenever the keys may have. `None` for a source that does not decrypt.
    pub fn version(&self) -> Option<String> {
        let name = &self.source.spec.decryption.as_ref()?.secret_name;
        Some(format!("{name} {}", self.secret().map_or("", |secret| &secret.meta.resource_version)))
    }

    /// Whether the fragment in `object` holds ciphertext. One whose text is not known may, if its source decrypts.
    pub fn is_encrypted(&self, object: &Object) -> bool {
        match object.text(&self.source.key) {
            Some(text) if !object.is_stub => text.contains(MARKER),
            _ => self.source.decrypts(),
        }
    }

    /// The Secret that holds the age identities.
    fn secret(&self) -> Option<&'a Arc<Object>> {
        self.snapshot
            .objects
            .get(&ObjectRef { name: Name::new(self.namespace, self.source.key_secret()?), kind: Kind::Secret })
    }

    /// Validates `text`, or its plaintext if it is a SOPS file.
    pub fn open(&self, text: &Arc<str>, validate: impl FnOnce(&Arc<str>) -> Validation) -> Validation {
        let file = File::parse(&self.source.key, text);
        let is_binary = matches!(&file, Some(Ok(file)) if file.is_binary());
        let mut cost = 0;
        let mut validation = self.read(text, file, validate, &mut cost);
        validation.has_secret_keys = is_binary || self.source.kind.is_secret();
        if validation.content.is_none() && text.contains(MARKER) {
            validation.outline = sops::outline(text).map(|outline| Box::new(Part::of_node(Some(outline))));
        }
        validation.cost = cost + validation.outline.as_deref().map_or(0, memory::cost_of_part);
        validation
    }

    /// Adds what decrypting takes to `cost`, whether or not it succeeds.
    fn read(
        &self,
        text: &Arc<str>,
        file: Option<Result<File, sops::Error>>,
        validate: impl FnOnce(&Arc<str>) -> Validation,
        cost: &mut usize,
    ) -> Validation {
        let refused = |code, message: &str| Validation::refused(Finding::error(code, message));
        let decrypts = self.source.decrypts();
        let file = match file {
            None if decrypts && text.contains(MARKER) => {
                return refused(
                    Code::Ciphertext,
                    "it holds ciphertext but is no whole SOPS file, so it cannot be decrypted; embed the file exactly as sops wrote it",
                );
            }
            None => return validate(text),
            Some(_) if !decrypts => {
                return refused(
                    Code::Ciphertext,
                    &format!(
                        "it is a SOPS file, and the MergeSource {} does not decrypt; give it spec.decryption and a Secret as its target",
                        self.source.name
                    ),
                );
            }
            Some(Err(error)) => return refused(Code::SopsInvalid, &error.to_string()),
            Some(Ok(file)) => file,
        };
        *cost += file.steps_to_parse();
        let plaintext = match self.data_keys(&file, cost) {
            Ok(keys) => {
                let mut steps = 0;
                let plaintext = file.decrypt(&keys, &mut steps);
                *cost += steps;
                plaintext
            }
            Err(mut locked) => {
                if !file.has_ciphertext() {
                    locked.findings.push(nothing_encrypted());
                }
                return *locked;
            }
        };
        let sops::Plaintext { text, secrets } = match plaintext {
            Ok(plaintext) if plaintext.text.contains(MARKER) => {
                return refused(
                    Code::Ciphertext,
                    "it still holds ciphertext once decrypted; decrypt the inner value and encrypt the file again",
                );
            }
            Ok(plaintext) => plaintext,
            Err(error) => return refused(Code::SopsInvalid, &error.to_string()),
        };
        let mut validation = validate(&text.as_str().into());
        if secrets == 0 {
            validation.findings.push(nothing_encrypted());
        }
        Validation { decrypted: true, ..validation }
    }

    /// What enough groups gave, or the verdict on a fragment that stays locked.
    fn data_keys(&self, file: &File, cost: &mut usize) -> Result<Vec<Key>, Box<Validation>> {
        let files = self
            .secret()
            .into_iter()
            .flat_map(|secret| &secret.data)
            .filter(|(name, _)| name.ends_with(".agekey"))
            .map(|(_, text)| &**text);
        let identities = Identities::read(files.chain(self.snapshot.settings.age_identities.as_deref()));
        *cost += memory::cost_of_identities(identities.count, self.secret().map_or(0, |secret| secret.size()));
        let mut opened = Vec::new();
        let mut failures = Vec::new();
        let mut kms_requests = Vec::new();
        for group in file.groups() {
            match self.open_group(group, &identities, cost) {
                Ok(key) => opened.push(key),
                Err(mut locked) => {
                    failures.append(&mut locked.failures);
                    kms_requests.append(&mut locked.kms_requests);
                }
            }
            if opened.len() == file.threshold() {
                return Ok(opened);
            }
        }
        // One key that may work later is reason enough to wait, whatever is wrong with the others.
        let may_work_later = failures.iter().any(|failure| matches!(failure, KeyFailure::Unreachable(_)));
        let refusal = failures.iter().filter_map(KeyFailure::code).min();
        let code = match refusal {
            Some(code) if !may_work_later => code,
            _ => Code::KeyUnreachable,
        };
        let mut reasons: Vec<_> =
            failures.into_iter().map(|(KeyFailure::Unreachable(why) | KeyFailure::Refused(_, why))| why).collect();
        reasons.dedup();
        let fate = if code == Code::KeyUnreachable {
            "not merged, and its last good content stays, until it can be decrypted"
        } else {
            "it cannot be decrypted here"
        };
        let finding = Finding::error(code, format!("{fate}: {}", reasons.join("; ")));
        Err(Box::new(Validation { kms_requests, ..Validation::refused(finding) }))
    }

    /// Any one key of a group opens it.
    fn open_group(&self, group: &[Wrapped], identities: &Identities, cost: &mut usize) -> Result<Key, LockedGroup> {
        let mut locked = LockedGroup::default();
        for key in group {
            if let Wrapped::Age { recipient, armored } = key
                && identities.has(recipient)
            {
                *cost += memory::cost_of_unwrapping(armored);
            }
            match self.unwrap(key, identities, &mut locked.kms_requests) {
                Ok(key) => return Ok(key),
                Err(failure) => locked.failures.push(failure),
            }
        }
        Err(locked)
    }

    fn unwrap(
        &self,
        key: &Wrapped,
        identities: &Identities,
        kms_requests: &mut Vec<KmsKey>,
    ) -> Result<Key, KeyFailure> {
        match key {
            Wrapped::Other(kind) => Err(KeyFailure::Refused(
                Code::KeyType,
                format!("keys of the type {kind} are not supported; add an age or AWS KMS key"),
            )),
            Wrapped::Age { recipient, armored } => identities
                .open(recipient, armored)
                .ok_or_else(|| KeyFailure::Unreachable(self.why_no_identity(identities))),
            Wrapped::Kms(key) => {
                let access = self
                    .snapshot
                    .settings
                    .kms
                    .as_ref()
                    .ok_or_else(|| KeyFailure::Unreachable("only the server calls KMS".into()))?;
                for (flag, allowed, arn) in
                    [("--kms-key", &access.keys, Some(&key.arn)), ("--kms-role", &access.roles, key.role.as_ref())]
                {
                    let allows = |arn: &str| {
                        allowed
                            .iter()
                            .any(|(namespace, pattern)| namespace == self.namespace && pattern::matches(pattern, arn))
                    };
                    if let Some(arn) = arn.filter(|arn| !allows(arn)) {
                        return Err(KeyFailure::Refused(
                            Code::KeyNotAllowed,
                            format!(
                                "the server has no {flag} that lets the namespace {} use {}",
                                self.namespace,
                                quote(arn)
                            ),
                        ));
                    }
                }
                let answer = self.snapshot.kms_answers.get(key).cloned().unwrap_or_else(|| Err("not asked yet".into()));
                answer.map_err(|why| {
                    kms_requests.push(key.clone());
                    KeyFailure::Unreachable(format!("KMS did not open {}: {why}", quote(&key.arn)))
                })
            }
        }
    }

    fn why_no_identity(&self, identities: &Identities) -> String {
        match (self.source.key_secret(), self.secret()) {
            _ if identities.has_more => {
                format!(
                    "only the first {MOST_IDENTITIES} age identities are read, and none of those opens it; remove some"
                )
            }
            (_, None) if self.snapshot.synced.is_none() => "no age identity in SOPS_AGE_KEY_FILE opens it".into(),
            (None, _) => "the MergeSource names no decryption.secretName for age identities".into(),
            (Some(name), None) => format!("the Secret {}/{name} does not exist or cannot be read", self.namespace),
            (Some(name), _) if identities.is_empty() => {
                format!("the Secret {}/{name} has no *.agekey entry with an age identity", self.namespace)
            }
            (Some(name), _) => format!("no age identity in the Secret {}/{name} opens it", self.namespace),
        }
    }
}

fn nothing_encrypted() -> Finding {
    Finding::warning(Code::NothingEncrypted, "sops encrypted none of its values; check encrypted_regex")
}
