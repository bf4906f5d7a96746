//! Judges one fragment by itself: its format, the schema and the tenant policy. The cost depends
//! on the fragment alone.

use std::sync::Arc;

use super::policy::Policy;
use super::target::Key;
use crate::finding::{Code, Finding, Place, any_error};
use crate::format::schema::Schema;
use crate::format::{Entry, EntryFormat, Fingerprint, Merger, Part};
use crate::sops::KmsKey;
use crate::yaml::Node;

/// What a fragment contributes: entries, or a part of a whole value.
pub struct Content {
    /// What the record keeps as the last good content.
    pub text: Arc<str>,
    /// Each with its line in the fragment.
    pub entries: Vec<(Arc<Entry>, u32)>,
    pub part: Option<Part>,
}

impl Content {
    pub fn of_entries(format: &dyn EntryFormat, entries: Vec<(Arc<Entry>, u32)>) -> Self {
        Self { text: format.join(&mut entries.iter().map(|(entry, _)| &**entry)).into(), entries, part: None }
    }

    /// Reads content that was accepted earlier, whatever the rules say now.
    pub fn restore(merger: &Merger, text: &Arc<str>) -> Option<Self> {
        let (entries, part) = match merger {
            Merger::Entries(format) => {
                (format.read_target(text).ok()?.entries.into_iter().map(|entry| (entry, 0)).collect(), None)
            }
            Merger::Whole(format) => (Vec::new(), Some(format.read(text).ok()?)),
        };
        Some(Self { text: text.clone(), entries, part })
    }

    pub fn bytes(&self) -> usize {
        self.part
            .as_ref()
            .map_or_else(|| self.entries.iter().map(|(entry, _)| entry.text.len()).sum(), |part| part.bytes)
    }
}

#[derive(Default)]
pub struct Judged {
    /// Absent if the text cannot be merged as it is.
    pub content: Option<Arc<Content>>,
    pub findings: Vec<Finding>,
    /// The entries that are well formed, but that the policy or the schema forbids.
    pub forbidden: Vec<Fingerprint>,
    /// The answers from KMS that could unlock it.
    pub wanted: Vec<KmsKey>,
    /// Whether lines mean nothing, because they are those of a plaintext.
    pub decrypted: bool,
}

impl Judged {
    pub fn refused(finding: Finding) -> Self {
        Self { findings: vec![finding], ..Self::default() }
    }

    pub fn placed(&self, finding: Finding, place: &Place) -> Finding {
        Finding { line: finding.line.filter(|_| !self.decrypted), ..finding.at(place) }
    }

    /// The content to merge in place of `previous`. A forbidden entry that is already live does
    /// not block the rest: after a policy is tightened, a team can still add and remove entries.
    pub fn accepted(&self, previous: Option<&Arc<Content>>) -> Option<Arc<Content>> {
        if !self.forbidden.is_empty() {
            let live: std::collections::HashSet<_> =
                previous?.entries.iter().map(|(entry, _)| entry.fingerprint).collect();
            self.forbidden.iter().all(|fingerprint| live.contains(fingerprint)).then_some(())?;
        }
        self.content.clone()
    }
}

/// `tenant` is the fragment's namespace, unless that is trusted.
pub fn judge(key: &Key, policy: &Policy, tenant: Option<&str>, text: &Arc<str>) -> Judged {
    let Ok(schema) = key.schema() else {
        return Judged::refused(Finding::warning(
            Code::NotMerged,
            "not merged until the MergeTarget's jsonSchema compiles",
        ));
    };
    let mut judged = match &key.merger {
        Merger::Entries(format) => judge_entries(&**format, schema, policy, tenant, text),
        Merger::Whole(format) => match format.read(text) {
            Ok(part) => {
                let findings =
                    schema.zip(part.node.as_ref()).map(|(schema, node)| schema.check_part(node)).unwrap_or_default();
                let content = findings
                    .is_empty()
                    .then(|| Arc::new(Content { text: text.clone(), entries: Vec::new(), part: Some(part) }));
                Judged { content, findings, ..Judged::default() }
            }
            Err(findings) => Judged { findings, ..Judged::default() },
        },
    };
    judged.findings.sort_by_key(|finding| finding.line);
    judged
}

fn judge_entries(
    format: &dyn EntryFormat,
    schema: Option<&Schema>,
    policy: &Policy,
    tenant: Option<&str>,
    text: &str,
) -> Judged {
    let mut judged = Judged::default();
    let written = format.read_fragment(text, &mut judged.findings);
    let well_formed = !any_error(&judged.findings);
    let mut entries = Vec::with_capacity(written.len());
    for item in written {
        let line = item.node.line;
        let mut objections = tenant.map(|namespace| policy.check_tenant(namespace, &item)).unwrap_or_default();
        if tenant.is_some() && policy.shares(&item.entry) {
            judged.findings.retain(|finding| finding.code != Code::MissingUsername || finding.line != Some(line));
        }
        objections.extend(schema.map(|schema| schema.check_part(&Node::list([item.node]))).unwrap_or_default());
        if !objections.is_empty() {
            judged.forbidden.push(item.entry.fingerprint);
            judged.findings.append(&mut objections);
        }
        entries.push((Arc::new(item.entry), line));
    }
    judged.content = well_formed.then(|| Arc::new(Content::of_entries(format, entries)));
    judged
}
