//! Checks the text of one fragment: its format, the schemas and the tenant policy.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use super::content::Content;
use crate::access::{MappingPart, Objection, Policy, Tenant, TimeLimit, permission_set};
use crate::engine::model::{KeyRules, KnownRoles, Lookup};
use crate::finding::{Code, Finding, LISTED, any_error, is_full};
use crate::format::aws_auth::is_mentioned;
use crate::format::schema::{Schema, TenantSchema, Violation};
use crate::format::{Entry, EntryFormat, Fingerprint, Merger, Part, WholeFormat, Written};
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
    pub fn identities(&self) -> Option<&HashSet<Arc<str>>> {
        self.found.get_or_init(|| self.format.mentioned(&self.text)).as_ref()
    }
}

/// An entry that needs, or may need, a team with a `maxLifetime`.
pub struct TimedEntry {
    pub entry: Arc<Entry>,
    pub line: u32,
    pub limits: Vec<TimeLimit>,
}

/// The result of checking one fragment by itself.
#[derive(Default)]
pub struct Validation {
    /// Absent if the text cannot be merged as it is.
    pub content: Option<Arc<Content>>,
    pub findings: Vec<Finding>,
    /// The entries that are well formed, but that the policy or a schema forbids.
    pub forbidden: Vec<Fingerprint>,
    /// The entries that may live only so long. Whether they do depends on the time, and is left to the merge.
    pub timed: Vec<TimedEntry>,
    /// Present for a text of entries that has no content.
    pub mentions: Option<Box<Mentions>>,
    /// The answers from KMS that could unlock it.
    pub kms_requests: Vec<KmsKey>,
    /// The permission sets that it names, and what was known of each. It holds only while that stays the same.
    pub permission_sets: Vec<(String, Lookup)>,
    /// The memory that reading the fragment took.
    pub cost: usize,
    /// Whether lines mean nothing, because they are those of a plaintext.
    pub decrypted: bool,
    /// Whether its keys are as secret as its values, because it is a binary SOPS file or comes from a Secret.
    pub has_secret_keys: bool,
    /// The paths that an encrypted file shows although it has no content.
    pub outline: Option<Box<Part>>,
}

impl Validation {
    pub fn refused(finding: Finding) -> Self {
        Self { findings: vec![finding], ..Self::default() }
    }

    pub fn placed(&self, mut finding: Finding, place: &Place) -> Finding {
        if self.decrypted {
            finding.line = None;
        }
        if self.has_secret_keys {
            finding = finding.without_keys();
        }
        finding.at(place)
    }

    pub fn has_the_same_roles(&self, roles: KnownRoles<'_>) -> bool {
        self.permission_sets.iter().all(|(name, lookup)| roles.look_up(name) == *lookup)
    }

    /// What it asks for, or else its outline. Either has the paths at which it is to give values.
    pub fn shape(&self) -> Option<&Part> {
        match &self.content {
            Some(content) => content.part.as_ref(),
            None => self.outline.as_deref(),
        }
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
        previous.filtered(merger, |entry| is_mentioned(mentioned, &entry.identity))
    }
}

/// What bears on a text, besides the rules of its key.
#[derive(Clone, Copy)]
pub struct Circumstances<'a> {
    pub policy: &'a Policy,
    /// The fragment's namespace, unless that is trusted.
    pub tenant: Option<&'a str>,
    pub has_end: bool,
    pub roles: KnownRoles<'a>,
}

pub fn validate(key: &KeyRules, circumstances: Circumstances<'_>, text: &Arc<str>) -> Validation {
    let Ok(schema) = key.schema() else {
        let finding = Finding::warning(Code::NotMerged, "not merged until the MergeTarget's schema compiles");
        return Validation { mentions: Mentions::new(&key.merger, text), ..Validation::refused(finding) };
    };
    let Circumstances { policy, tenant, has_end, roles } = circumstances;
    let checks = Checks { schema, tenant_schema: key.tenant_schema(), policy, tenant, has_end, roles };
    let mut validation = match &key.merger {
        Merger::Entries(format) => validate_entries(&**format, &checks, text),
        Merger::Whole(format) => validate_whole(*format, &checks, text),
    };
    if validation.content.is_none() {
        validation.mentions = Mentions::new(&key.merger, text);
    }
    validation.findings.sort_by_key(|finding| finding.line);
    validation
}

/// What one fragment is held to, besides its format.
struct Checks<'a> {
    schema: Option<&'a Schema>,
    tenant_schema: Option<&'a TenantSchema>,
    policy: &'a Policy,
    tenant: Option<&'a str>,
    has_end: bool,
    roles: KnownRoles<'a>,
}

fn validate_whole(format: &dyn WholeFormat, checks: &Checks<'_>, text: &Arc<str>) -> Validation {
    let part = match format.read(text) {
        Ok(part) => part,
        Err(findings) => return Validation { findings, ..Validation::default() },
    };
    let mut findings = Vec::new();
    if let (Some(schema), Some(node)) = (checks.schema, &part.node) {
        findings = schema.check_part(node);
    }
    if let (Some(schema), Some(namespace)) = (checks.tenant_schema, checks.tenant) {
        let violations = match &part.node {
            Some(node) => schema.check(namespace, node),
            None if part.text.is_empty() => Vec::new(),
            None => schema.check_text(namespace, &part.text),
        };
        findings.extend(violations.into_iter().map(|violation| violation.finding));
    }
    let content = findings.is_empty().then(|| Arc::new(Content::of_part(part)));
    Validation { content, findings, ..Validation::default() }
}

fn validate_entries(format: &dyn EntryFormat, checks: &Checks<'_>, text: &str) -> Validation {
    let &Checks { schema, policy, tenant, .. } = checks;
    let mut validation = Validation::default();
    let written = read_entries(format, checks, text, &mut validation);
    let bytes = written.iter().map(|item| item.entry.text.len()).sum();
    let too_slow = schema.and_then(|schema| schema.too_slow_for(bytes));
    let schema = if too_slow.is_some() { None } else { schema };
    validation.findings.extend(too_slow);
    let mut well_formed = !any_error(&validation.findings);
    for Violation { item, finding } in tenant_violations(checks, &written, well_formed) {
        match item.and_then(|position| written.get(position)) {
            Some(Written { entry, .. }) => validation.forbidden.push(entry.fingerprint),
            None => well_formed = false,
        }
        validation.findings.push(finding);
    }
    let tenant = tenant.map(|namespace| Tenant::new(policy, namespace));
    let mut entries = Vec::with_capacity(written.len());
    for Written { entry, node } in written {
        if is_full(&mut validation.findings) {
            well_formed = false;
            break;
        }
        let entry = Arc::new(entry);
        let line = node.line;
        let mut findings = Vec::new();
        if let Some(tenant) = &tenant {
            for Objection { part, finding } in tenant.objections(&entry, checks.has_end) {
                findings.push(policy.staged(finding).line(line_of(&entry, &node, part)));
            }
            let limits = tenant.time_limits(&entry);
            if !limits.is_empty() {
                validation.timed.push(TimedEntry { entry: entry.clone(), line, limits });
            }
            if policy.shares(&entry) {
                validation
                    .findings
                    .retain(|finding| finding.code != Code::MissingUsername || finding.line != Some(line));
            }
        }
        findings.extend(schema.map(|schema| schema.check_part(&Node::list([node]))).unwrap_or_default());
        // A list that is cut short ends in an error, so nothing passes by having too many findings.
        is_full(&mut findings);
        if any_error(&findings) {
            validation.forbidden.push(entry.fingerprint);
        }
        validation.findings.append(&mut findings);
        entries.push((entry, line));
    }
    if well_formed {
        validation.content = Some(Arc::new(Content::of_entries(format, entries)));
    }
    validation
}

fn read_entries(
    format: &dyn EntryFormat,
    checks: &Checks<'_>,
    text: &str,
    validation: &mut Validation,
) -> Vec<Written> {
    let mut unknown = Vec::new();
    let mut role_of = |name: &str, line: u32| {
        let lookup = checks.roles.look_up(name);
        let is_expected = lookup == Lookup::NeverAsked && checks.roles.snapshot.settings.only_judges;
        if !is_expected && unknown.len() < LISTED {
            unknown.extend(lookup.finding(name).map(|finding| finding.line(line)));
        }
        validation.permission_sets.push((name.to_owned(), lookup.clone()));
        if let Lookup::Found(role) = lookup { role } else { permission_set::stand_in(name) }
    };
    let written = format.read_with_roles(text, &mut role_of, &mut validation.findings);
    validation.findings.append(&mut unknown);
    // Without a username such an entry only adds to a mapping, which has its own.
    if checks.has_end {
        validation.findings.retain(|finding| finding.code != Code::MissingUsername);
    }
    written
}

fn tenant_violations(checks: &Checks<'_>, written: &[Written], is_well_formed: bool) -> Vec<Violation> {
    let (Some(schema), Some(namespace)) = (checks.tenant_schema, checks.tenant) else { return Vec::new() };
    // A text that could not be read at all is not an empty list.
    if written.is_empty() && !is_well_formed {
        return Vec::new();
    }
    schema.check(namespace, &Node::list(written.iter().map(|item| item.node.clone())))
}

fn line_of(entry: &Entry, node: &Node, part: MappingPart) -> u32 {
    let field = match part {
        MappingPart::Whole => None,
        MappingPart::Arn => entry.grant.as_ref().and_then(|grant| node.get(grant.list.arn_field())),
        MappingPart::Username => node.get("username"),
        MappingPart::Group(index) => node.get("groups").and_then(Node::as_list).and_then(|groups| groups.get(index)),
    };
    field.unwrap_or(node).line
}
