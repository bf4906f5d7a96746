//! Checks the text of one fragment: its format, the schema and the tenant policy.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use super::content::Content;
use crate::access::Policy;
use crate::engine::model::KeyRules;
use crate::finding::{Code, Finding, any_error, is_full};
use crate::format::schema::Schema;
use crate::format::{EntryFormat, Fingerprint, Merger};
use crate::k8s::Place;
use crate::sops::KmsKey;
use crate::yaml::Node;

/// The identities that a faulty text still speaks of. Finding them means reading the text again, and
/// most faulty texts are denied before anybody asks.
pub struct Mentions {
    format: Arc<dyn EntryFormat>,
    text: Arc<str>,
    found: OnceLock<Option<HashSet<Arc<str>>>>,
}

impl Mentions {
    fn new(merger: &Merger, text: &Arc<str>) -> Option<Box<Self>> {
        let Merger::Entries(format) = merger else { return None };
        Some(Box::new(Self { format: format.clone(), text: text.clone(), found: OnceLock::new() }))
    }

    /// `None` if they cannot be told.
    fn identities(&self) -> Option<&HashSet<Arc<str>>> {
        self.found.get_or_init(|| self.format.mentioned(&self.text)).as_ref()
    }
}

/// The result of checking one fragment by itself.
#[derive(Default)]
pub struct Validation {
    /// Absent if the text cannot be merged as it is.
    pub content: Option<Arc<Content>>,
    pub findings: Vec<Finding>,
    /// The entries that are well formed, but that the policy or the schema forbids.
    pub forbidden: Vec<Fingerprint>,
    /// Present for a text of entries that has no content.
    pub mentions: Option<Box<Mentions>>,
    /// The answers from KMS that could unlock it.
    pub kms_requests: Vec<KmsKey>,
    /// The memory that reading the fragment took.
    pub cost: usize,

    /// Whether lines mean nothing, because they are those of a plaintext.
    pub decrypted: bool,
}

impl Validation {
    pub fn refused(finding: Finding) -> Self {
        Self { findings: vec![finding], ..Self::default() }
    }

    pub fn placed(&self, mut finding: Finding, place: &Place) -> Finding {
        if self.decrypted {
            finding.line = None;
        }
        finding.at(place)
    }

    /// The content to merge in place of `previous`. A forbidden entry that is already live does
    /// not block the rest: after a policy is tightened, a team can still add and remove entries.
    pub fn accepted(&self, previous: Option<&Arc<Content>>) -> Option<Arc<Content>> {
        if !self.forbidden.is_empty() {
            let live: HashSet<_> = previous?.entries.iter().map(|(entry, _)| entry.fingerprint).collect();
            if !self.forbidden.iter().all(|fingerprint| live.contains(fingerprint)) {
                return None;
            }
        }
        self.content.clone()
    }

    /// What stays of `previous` while this text is not merged. No fault may keep a leaver's access
    /// alive, so whoever the text no longer mentions goes.
    pub fn last_good(&self, merger: &Merger, previous: &Arc<Content>) -> Arc<Content> {
        let listed: HashSet<Arc<str>>;
        let mentioned = match (&self.content, self.mentions.as_deref().and_then(Mentions::identities)) {
            (Some(content), _) => {
                listed = content.entries.iter().map(|(entry, _)| entry.identity.clone()).collect();
                &listed
            }
            (None, Some(mentioned)) => mentioned,
            (None, None) => return previous.clone(),
        };
        previous.filtered(merger, |entry| mentioned.contains(&entry.identity))
    }
}

/// `tenant` is the fragment's namespace, unless that is trusted.
pub fn validate(key: &KeyRules, policy: &Policy, tenant: Option<&str>, text: &Arc<str>) -> Validation {
    let Ok(schema) = key.schema() else {
        let finding = Finding::warning(Code::NotMerged, "not merged until the MergeTarget's jsonSchema compiles");
        return Validation { mentions: Mentions::new(&key.merger, text), ..Validation::refused(finding) };
    };
    let mut validation = match &key.merger {
        Merger::Entries(format) => validate_entries(&**format, schema, policy, tenant, text),
        Merger::Whole(format) => match format.read(text) {
            Ok(part) => {
                let findings =
                    schema.zip(part.node.as_ref()).map(|(schema, node)| schema.check_part(node)).unwrap_or_default();
                let content = findings.is_empty().then(|| Arc::new(Content::of_part(part)));
                Validation { content, findings, ..Validation::default() }
            }
            Err(findings) => Validation { findings, ..Validation::default() },
        },
    };
    if validation.content.is_none() {
        validation.mentions = Mentions::new(&key.merger, text);
    }
    validation.findings.sort_by_key(|finding| finding.line);
    validation
}

fn validate_entries(
    format: &dyn EntryFormat,
    schema: Option<&Schema>,
    policy: &Policy,
    tenant: Option<&str>,
    text: &str,
) -> Validation {
    let mut validation = Validation::default();
    let written = format.read_fragment(text, &mut validation.findings);
    let bytes = written.iter().map(|item| item.entry.text.len()).sum();
    let too_slow = schema.and_then(|schema| schema.too_slow_for(bytes));
    let schema = if too_slow.is_some() { None } else { schema };
    validation.findings.extend(too_slow);
    let mut well_formed = !any_error(&validation.findings);
    let mut entries = Vec::with_capacity(written.len());
    for item in written {
        if is_full(&mut validation.findings) {
            well_formed = false;
            break;
        }
        let line = item.node.line;
        let mut objections =
            tenant.map(|namespace| policy.check_tenant(namespace, &item.entry, &item.node)).unwrap_or_default();
        if tenant.is_some() && policy.shares(&item.entry) {
            validation.findings.retain(|finding| finding.code != Code::MissingUsername || finding.line != Some(line));
        }
        objections.extend(schema.map(|schema| schema.check_part(&Node::list([item.node]))).unwrap_or_default());
        if !objections.is_empty() {
            validation.forbidden.push(item.entry.fingerprint);
            validation.findings.append(&mut objections);
        }
        entries.push((Arc::new(item.entry), line));
    }
    if well_formed {
        validation.content = Some(Arc::new(Content::of_entries(format, entries)));
    }
    validation
}
