//! A MergeTarget with its defaults resolved and its rules compiled.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::faults::Faults;
use super::key_rules::KeyRules;
use super::no_effect;
use super::schemas::{SchemaTexts, Schemas};
use super::settings::Settings;
use crate::access::{List, Policy, check_spec};
use crate::api::{AccessEntriesMode, BindingsMode, Enforcement, KeySpec, MergeTargetSpec, MergeTargetStatus};
use crate::engine::limits::SizeLimits;
use crate::engine::limits::resources::MOST_KEYS_PER_TENANT_TARGET;
use crate::finding::{Code, Finding};
use crate::k8s::{MERGE_TARGETS, Manifest, Meta, Name, ObjectRef, Place, json_size};

#[derive(Clone)]
pub struct MergeTarget {
    pub name: Name,
    pub meta: Meta,
    pub status: MergeTargetStatus,
    /// Shared between versions with one spec, so that verdicts on fragments can be reused.
    pub rules: Arc<Rules>,
}

pub struct Rules {
    pub spec: MergeTargetSpec,
    /// Absent if the spec names no object that it may write.
    pub object: Option<ObjectRef>,
    pub keys: BTreeMap<Arc<str>, KeyRules>,
    pub schemas: Arc<Schemas>,
    pub policy: Policy,
    /// About how much memory the spec takes.
    pub spec_bytes: usize,
    /// Items of the policy that match nothing, or too much. They stop no merge, or a slip would stop revocations.
    pub policy_findings: Vec<Finding>,
    /// Why nothing can be merged.
    pub faults: Vec<Finding>,
    /// Fields to set in the target's spec.
    pub target_spec: BTreeMap<&'static str, String>,
    pub warnings: Vec<Finding>,
    /// False for a spec that this release cannot read.
    pub readable: bool,
}

impl MergeTarget {
    pub fn new(manifest: Manifest, settings: &Settings) -> Self {
        let name = manifest.metadata.name();
        let mut faults = Faults { place: Place::new(MERGE_TARGETS.kind, &name), settings, found: Vec::new() };
        let trusted = settings.is_admin(&name.namespace);
        let spec_bytes = json_size::in_memory(manifest.spec.to_string().as_bytes());
        let keys = manifest.spec["data"].as_object().map_or(0, |keys| keys.len());
        let spec: Option<MergeTargetSpec> = if !trusted && keys > MOST_KEYS_PER_TENANT_TARGET {
            let message =
                format!("outside an admin namespace it may have {MOST_KEYS_PER_TENANT_TARGET} keys; remove some");
            faults.add(Code::InvalidSpec, "spec.data", message);
            None
        } else {
            faults.spec(manifest.spec)
        };
        let object = spec
            .as_ref()
            .and_then(|spec| Some(ObjectRef { name: faults.reference("spec.target", &spec.target)?, kind: spec.kind }));
        let readable = spec.is_some();
        let spec = spec.unwrap_or_default();
        faults.labels("spec.labels", &spec.labels);
        let target = object.clone().unwrap_or(ObjectRef { kind: spec.kind, ..ObjectRef::default() });
        let class = spec.secret_provider_class.clone().unwrap_or_default();
        let mut keys: BTreeMap<_, _> = spec
            .data
            .iter()
            .map(|(key, key_spec)| (key.as_str().into(), KeyRules::new(&target, key, key_spec, &class, &mut faults)))
            .collect();
        let schemas = share_schemas(&spec, &mut keys, trusted);
        let frame = spec.kind.storage().frame(&spec, &settings.azure_client_id, &faults.place);
        keys.extend(frame.fixed.into_iter().map(|(key, text)| (key.into(), KeyRules::fixed(text, &faults.place))));
        let (errors, warnings): (Vec<_>, _) = frame.findings.into_iter().partition(Finding::is_error);
        faults.found.extend(errors);
        let mut policy = Policy::new(&spec.policy, &target.name.namespace, &settings.privileged_namespaces());
        if target.is_aws_auth() {
            policy.access_entries = spec.access_entries.or(settings.observes_eks.then_some(AccessEntriesMode::Observe));
        } else if spec.access_entries.is_some() {
            let message = "it is valid only where the target is kube-system/aws-auth; leave it out";
            faults.add(Code::InvalidSpec, "spec.accessEntries", message.into());
        }

        let has_mappings = keys.values().any(|key| List::of(key.format).is_some());
        let mut policy_findings = check_spec(&spec.policy, &policy, has_mappings, &faults.place);
        policy_findings.extend(no_effect::aws_auth_policy(&spec, &keys, &target, &faults.place));

        let rules = Rules {
            policy,
            policy_findings,
            spec,
            spec_bytes,
            object,
            keys,
            schemas,
            faults: faults.found,
            target_spec: frame.spec,
            warnings,
            readable,
        };
        Self {
            name,
            meta: manifest.metadata,
            status: serde_json::from_value(manifest.status).unwrap_or_default(),
            rules: Arc::new(rules),
        }
    }

    pub fn place(&self) -> Place {
        Place::new(MERGE_TARGETS.kind, &self.name)
    }
}

fn share_schemas(spec: &MergeTargetSpec, keys: &mut BTreeMap<Arc<str>, KeyRules>, trusted: bool) -> Arc<Schemas> {
    let has_schema = |spec: &KeySpec| !spec.json_schema.is_empty() || !spec.tenant_schema.is_empty();
    let mut with_schema: Vec<_> =
        spec.data.values().zip(keys.values_mut()).filter(|(spec, _)| has_schema(spec)).collect();
    let mut texts = Vec::new();
    for (spec, key) in &with_schema {
        texts.push(SchemaTexts {
            merged: (spec.json_schema.clone(), key.place("jsonSchema")),
            tenant: (spec.tenant_schema.clone(), key.place("tenantSchema")),
        });
    }
    let schemas = Arc::new(Schemas::new(texts, trusted, spec.kind.is_secret()));
    for (index, (_, key)) in with_schema.iter_mut().enumerate() {
        key.schema = Some((schemas.clone(), index));
    }
    schemas
}

impl Rules {
    pub fn grants_access(&self) -> bool {
        self.keys.values().any(|key| List::of(key.format).is_some())
    }

    pub fn size_limits(&self) -> SizeLimits {
        let set = self.spec.policy.max_bytes_per_namespace;
        if self.grants_access() { SizeLimits::for_aws_auth(set) } else { SizeLimits::for_other_targets(set) }
    }

    /// This cluster's RBAC says nothing about mappings that are merged into any other object.
    pub fn checks_bindings(&self) -> bool {
        self.spec.policy.bindings != BindingsMode::Ignore && self.object.as_ref().is_some_and(ObjectRef::is_aws_auth)
    }

    /// Whether a faulty fragment is admitted. It is not merged either way.
    pub fn admits_faults(&self) -> bool {
        self.spec.enforcement == Enforcement::Warn
    }

    /// A finding on a fragment, as severe as `enforcement` makes it.
    pub fn enforced(&self, finding: Finding) -> Finding {
        if self.admits_faults() { finding.softened() } else { finding }
    }
}
