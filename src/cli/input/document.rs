//! One object in a file: what the engine makes of it, and on which line each of its parts stands.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::files::{File, Origin};
use super::kustomization::{Patch, Relabelling};
use super::variables::Variables;
use super::{Context, fields, judged_kind};
use crate::api::{MergeSourceSpec, MergeTargetSpec};
use crate::engine::Resource;
use crate::finding::{Code, Finding, quote};
use crate::k8s::{Endpoint, MERGE_SOURCES, MERGE_TARGETS, Manifest, NAMESPACES, Name, Place};
use crate::yaml::{Content, Node, Style};

/// Where the keys that findings name are kept, in any kind of object.
const KEY_HOMES: [&str; 5] = ["", "spec.parameters.", "stringData.", "data.", "binaryData."];
const TEXT_MAPS: [&str; 6] =
    ["data", "spec.parameters", "binaryData", "stringData", "metadata.labels", "metadata.annotations"];

pub struct Document {
    pub file: Arc<File>,
    pub node: Arc<Node>,
    pub place: Place,
    /// Absent if the API server would refuse the object outright.
    pub resource: Option<Resource>,
    /// What the API server would refuse it for.
    pub findings: Vec<Finding>,
    pub unjudged: Option<Unjudged>,
    /// Neither the file nor a kustomization gives its namespace.
    pub lacks_namespace: bool,
    /// What Flux filled into it.
    pub variables: Option<Variables>,
}

/// Why the file does not show what will be applied.
pub enum Unjudged {
    /// By these patches, each with its kustomization's file.
    Patched(Vec<(Arc<File>, Patch)>),
    /// Flux fills these in, with values that no file shows.
    Variables(BTreeSet<String>),
    /// As a whole object, which Flux decrypts before it applies it.
    Encrypted,
}

impl Unjudged {
    /// `verb` says what the kustomization does to the object.
    pub fn kustomized(kind: &str, verb: &str, kustomization: &File) -> Finding {
        let fix = if kustomization.is_kustomization() {
            "check what is really applied, with -k"
        } else {
            "check what flux build kustomization prints"
        };
        let message = format!("{} {verb} this {kind}, so it was not judged; {fix}", kustomization.name);
        Finding::warning(Code::NotJudged, message)
    }
}

/// Where a finding is in a file.
pub struct Position {
    /// Absent in what kustomize built.
    pub line: Option<u32>,
    /// The line in a value whose lines are not the file's, such as a quoted one: its number and its text.
    pub in_value: Option<(u32, String)>,
}

impl Document {
    /// One document for each way in which kustomizations relabel the object, and none for a kind that is none
    /// of our business. `kind` is what a typed list says of its items.
    pub fn read_all(
        file: &Arc<File>,
        node: Node,
        (api_version, kind): (&str, &str),
        context: &Context<'_>,
    ) -> Vec<Self> {
        let Some(endpoint) = Resource::endpoint_of(api_version, kind) else { return Vec::new() };
        let node = Arc::new(node);
        let relabellings = context.overlays.relabellings(file);
        relabellings.iter().map(|own| Self::read(file, &node, (api_version, endpoint), own, context)).collect()
    }

    fn read(
        file: &Arc<File>,
        node: &Arc<Node>,
        (api_version, endpoint): (&str, &'static Endpoint),
        relabelling: &Relabelling,
        context: &Context<'_>,
    ) -> Self {
        let kind = endpoint.kind;
        let mut node = node.clone();
        let mut unknown_variables = BTreeSet::new();
        if let Some(variables) = &relabelling.variables {
            unknown_variables = variables.fill_in(Arc::make_mut(&mut node));
        }
        let node = &node;
        let field =
            |path: &str| locate(node, path).and_then(|(_, value)| value.spelling()).filter(|own| !own.is_empty());
        let own_name = field("metadata.name").or(field("metadata.generateName")).unwrap_or_default();
        let own_namespace = relabelling.namespace.as_deref().or(field("metadata.namespace"));
        let namespace = own_namespace.unwrap_or(context.namespace);
        let name = if *endpoint == NAMESPACES {
            Name::new("", relabelling.namespace.as_deref().unwrap_or(own_name))
        } else if endpoint.is_rbac() {
            // kustomize renames a role and the references to it alike, so the names in the files still fit.
            Name::new(if endpoint.is_namespaced() { namespace } else { "" }, own_name)
        } else {
            Name::new(namespace, &format!("{}{own_name}{}", relabelling.prefix, relabelling.suffix))
        };
        let place = Place::new(kind, &name);
        let mut findings = shape_findings(node, &place);
        findings.extend(fields::misplaced(node, &place));
        if own_name.is_empty() {
            findings.push(Finding::error(Code::InvalidSpec, "the object has no metadata.name").at(&place));
        }
        let mut resource = None;
        if findings.is_empty() {
            match node.to_json().map_err(|error| error.message).and_then(|json| manifest(json, &place, &mut findings)) {
                Ok(mut manifest) => {
                    manifest.api_version = api_version.into();
                    manifest.kind = kind.into();
                    manifest.metadata.labels.extend(relabelling.labels.clone());
                    resource = Resource::new(manifest, context.settings);
                }
                Err(why) => {
                    findings.push(Finding::error(Code::InvalidSpec, format!("not a valid {kind}: {why}")).at(&place))
                }
            }
        }
        // Roles and bindings are only consulted. Their own faults are for other tools to find.
        if endpoint.is_rbac() {
            findings.clear();
        }
        let patches = context.overlays.patches_of(file, kind, own_name);
        let unjudged = if field("sops.mac").is_some() {
            Some(Unjudged::Encrypted)
        } else if !patches.is_empty() && (judged_kind(kind).is_some() || *endpoint == NAMESPACES) {
            Some(Unjudged::Patched(patches.into_iter().map(|(file, patch)| (file.clone(), patch.clone())).collect()))
        } else if !unknown_variables.is_empty() && judged_kind(kind).is_some() {
            Some(Unjudged::Variables(unknown_variables))
        } else {
            None
        };
        Self {
            file: file.clone(),
            node: node.clone(),
            place,
            resource,
            findings,
            unjudged,
            lacks_namespace: own_namespace.is_none(),
            variables: relabelling.variables.clone(),
        }
    }

    /// The resource, if others may be judged beside it. Ciphertext must not be merged, and a patch may give a
    /// Namespace other labels.
    pub fn usable(&self) -> Option<&Resource> {
        match (&self.unjudged, self.resource.as_ref()?) {
            (Some(Unjudged::Encrypted), _) | (Some(_), Resource::Namespace(_)) => None,
            (_, resource) => Some(resource),
        }
    }

    /// Whether both were read from the same lines of the same file.
    pub fn is_the_same_definition(&self, other: &Self) -> bool {
        self.file.path == other.file.path && self.node.line == other.node.line && self.node.means_the_same(&other.node)
    }

    pub fn is_patched_by(&self, kustomization: &Arc<File>, line: u32) -> bool {
        let Some(Unjudged::Patched(patches)) = &self.unjudged else { return false };
        patches.iter().any(|(file, patch)| file.path == kustomization.path && patch.line == line)
    }

    /// Where a finding on this object is.
    pub fn position(&self, finding: &Finding) -> Position {
        let (line, in_value) = self.locate(finding);
        Position { line: (self.file.origin != Origin::Built).then_some(line), in_value }
    }

    fn locate(&self, finding: &Finding) -> (u32, Option<(u32, String)>) {
        let key = finding.place.as_ref().and_then(|place| place.key.as_deref());
        let Some(key) = key else { return (finding.line.unwrap_or(self.node.line), None) };
        let Some((name, value)) = KEY_HOMES.iter().rev().find_map(|home| locate(&self.node, &format!("{home}{key}")))
        else {
            let above = key.rmatch_indices('.').find_map(|(end, _)| locate(&self.node, &key[..end]));
            return (above.map_or(self.node.line, |(name, _)| name.line), None);
        };
        let Some(line) = finding.line else { return (name.line, None) };
        let is_block = matches!(value.content, Content::Scalar(_, Style::Literal | Style::Folded));
        if is_block && self.file.origin != Origin::Built {
            return ((value.line + line).min(value.end_line), None);
        }
        let text = value.spelling().unwrap_or_default();
        let has_lines = text.trim_end().contains('\n');
        let source = if has_lines { text.lines().nth(line as usize - 1) } else { None };
        (value.line, source.map(|source| (line, source.to_owned())))
    }
}

/// The key and value at a path such as `a.b[0].c`, whose own steps may hold dots.
fn locate<'a>(node: &'a Node, path: &str) -> Option<(&'a Node, &'a Node)> {
    let below = |(key, value): (&'a Node, &'a Node), rest: &str| match rest.chars().next() {
        None => Some((key, value)),
        Some('.') => locate(value, &rest[1..]),
        Some('[') => locate(value, rest),
        Some(_) => None,
    };
    if let Some(items) = node.as_list() {
        let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
        return items.get(index.parse::<usize>().ok()?).and_then(|item| below((item, item), rest));
    }
    node.fields()
        .into_iter()
        .rev()
        .find_map(|field| below((field.key, field.value), path.strip_prefix(field.key.spelling()?)?))
}

/// Slips in the manifest around a fragment, which never reach the webhook.
fn shape_findings(node: &Node, place: &Place) -> Vec<Finding> {
    let repeated = |key: &Node| {
        Finding::error(
            Code::RepeatedField,
            format!("{} is given twice and only the last counts; remove one", quote(&key.key_name())),
        )
        .line(key.line)
        .at(place)
    };
    let mut findings: Vec<_> = node.flattened().1.into_iter().map(repeated).collect();
    for (path, field) in TEXT_MAPS.into_iter().flat_map(|path| {
        locate(node, path).map(|(_, map)| map.fields()).unwrap_or_default().into_iter().map(move |field| (path, field))
    }) {
        if field.value.as_text().is_none() && !field.value.is_null() {
            let fix = match fields::fix_for_indent(place.kind, &field.key.key_name()) {
                _ if field.value.scalar().is_some() => "quote it".to_owned(),
                Some(fix) => fix,
                None => "put | after the colon".to_owned(),
            };
            let key = if path.contains('.') {
                format!("{path}.{}", field.key.key_name())
            } else {
                field.key.key_name().into_owned()
            };
            findings.push(
                Finding::error(
                    Code::WrongType,
                    format!("the value must be text, but this is {}; {fix}", field.value.shape()),
                )
                .at(&place.key(key)),
            );
        }
    }
    findings
}

/// Also reports the fields of a spec that the API server would refuse as unknown.
fn manifest(json: Value, place: &Place, findings: &mut Vec<Finding>) -> Result<Manifest, String> {
    let mut manifest: Manifest =
        serde_json::from_value(json).map_err(|_| "its metadata or data has a field of the wrong type")?;
    manifest.metadata.namespace = place.object.namespace.to_string();
    manifest.metadata.from_file = true;
    manifest.metadata.name = place.object.name.to_string();
    let unknown = |path: serde_ignored::Path<'_>| {
        let path = format!("spec.{path}").replace(".?", "");
        let home = path.rsplit('.').next().filter(|_| place.kind == MERGE_TARGETS.kind).and_then(fields::home_in_spec);
        let message = match home {
            Some(home) => format!("unknown field here; it belongs under {home}, so check its indent"),
            None => "unknown field; see kubectl explain for the known ones".to_owned(),
        };
        findings.push(Finding::error(Code::UnknownField, message).at(&place.key(path)))
    };
    if place.kind == MERGE_TARGETS.kind {
        let _ = serde_ignored::deserialize::<_, _, MergeTargetSpec>(&manifest.spec, unknown);
    } else if place.kind == MERGE_SOURCES.kind {
        let _ = serde_ignored::deserialize::<_, _, MergeSourceSpec>(&manifest.spec, unknown);
    }
    Ok(manifest)
}
