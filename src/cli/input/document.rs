//! One object in a file: what the engine makes of it, and on which line each of its parts stands.

use std::sync::Arc;

use serde_json::Value;

use crate::api::{MergeSourceSpec, MergeTargetSpec};
use crate::engine::{MERGE_SOURCES, MERGE_TARGETS, Resource, Settings};
use crate::finding::{Code, Finding, Place, quote};
use crate::name::Name;
use crate::object::Manifest;
use crate::yaml::{Content, Node, Style};

/// Where the keys that findings name are kept, in any kind of object.
const KEY_HOMES: [&str; 5] = ["", "spec.parameters.", "stringData.", "data.", "binaryData."];
const TEXT_MAPS: [&str; 6] =
    ["data", "spec.parameters", "binaryData", "stringData", "metadata.labels", "metadata.annotations"];

pub struct File {
    pub name: String,
    pub text: String,
}

pub struct Document {
    pub file: Arc<File>,
    pub node: Node,
    /// Absent if the API server would refuse the object outright.
    pub resource: Option<Resource>,
    /// What the API server would refuse it for.
    pub findings: Vec<Finding>,
}

impl Document {
    /// `kind` is what a typed list says of its items. `None` for an object that is none of our business.
    pub fn read(
        file: &Arc<File>,
        node: Node,
        (api_version, kind): (&str, &str),
        namespace: &str,
        settings: &Settings,
    ) -> Option<Self> {
        let endpoint = Resource::endpoint_of(api_version, kind)?;
        let field = |path: &str| locate(&node, path).and_then(|(_, value)| value.spelling());
        let namespace = if endpoint.kind == "Namespace" {
            ""
        } else {
            field("metadata.namespace").filter(|own| !own.is_empty()).unwrap_or(namespace)
        };
        let name = Name::new(namespace, field("metadata.name").or(field("metadata.generateName")).unwrap_or_default());
        let place = Place::new(endpoint.kind, &name);
        let mut findings = shape_findings(&node, &place);
        if name.name.is_empty() {
            findings.push(Finding::error(Code::InvalidSpec, "the object has no metadata.name").at(&place));
        }
        let mut resource = None;
        if findings.is_empty() {
            match node.to_json().map_err(|error| error.message).and_then(|json| manifest(json, &place, &mut findings)) {
                Ok(manifest) => {
                    resource = Resource::new(
                        Manifest { api_version: api_version.into(), kind: kind.into(), ..manifest },
                        settings,
                    )
                }
                Err(why) => {
                    findings.push(Finding::error(Code::InvalidSpec, format!("not a valid {kind}: {why}")).at(&place))
                }
            }
        }
        Some(Self { file: file.clone(), node, resource, findings })
    }

    /// The line in the file that a finding on this object means.
    pub fn line(&self, finding: &Finding) -> u32 {
        let key = finding.place.as_ref().and_then(|place| place.key.as_deref());
        let Some(key) = key else { return finding.line.unwrap_or(self.node.line) };
        let found = KEY_HOMES.iter().rev().find_map(|home| locate(&self.node, &format!("{home}{key}")));
        let above = || {
            key.rmatch_indices('.')
                .find_map(|(end, _)| locate(&self.node, &key[..end]))
                .map_or(self.node.line, |(name, _)| name.line)
        };
        match (found, finding.line) {
            (None, _) => above(),
            (Some((name, _)), None) => name.line,
            (Some((_, value)), Some(line))
                if matches!(value.content, Content::Scalar(_, Style::Literal | Style::Folded)) =>
            {
                (value.line + line).min(value.end_line)
            }
            (Some((_, value)), Some(_)) => value.line,
        }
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
            let fix = if field.value.scalar().is_some() { "quote it" } else { "put | after the colon" };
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
        findings.push(
            Finding::error(Code::UnknownField, "unknown field; see kubectl explain for the known ones")
                .at(&place.key(format!("spec.{path}").replace(".?", ""))),
        )
    };
    if place.kind == MERGE_TARGETS.kind {
        let _ = serde_ignored::deserialize::<_, _, MergeTargetSpec>(&manifest.spec, unknown);
    } else if place.kind == MERGE_SOURCES.kind {
        let _ = serde_ignored::deserialize::<_, _, MergeSourceSpec>(&manifest.spec, unknown);
    }
    Ok(manifest)
}
