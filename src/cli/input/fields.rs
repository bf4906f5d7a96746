//! Finds the fields of a manifest that its kind does not have at that depth.
//!
//! kubectl refuses such a file, and other tools drop the field in silence. The webhook never sees it either way.

use schemars::JsonSchema;

use crate::api::{KeySpec, MergeTargetSpec, PolicySpec, TeamSpec};
use crate::finding::{Code, Finding, LISTED, quote, suggest};
use crate::k8s::Place;
use crate::yaml::Node;

type Fields = &'static [(&'static str, Shape)];

#[derive(Clone, Copy)]
enum Shape {
    /// What is inside is checked elsewhere, or not at all.
    Any,
    Map(Fields),
    ListOfMaps(Fields),
}

use Shape::{Any, ListOfMaps, Map};

const METADATA: Shape = Map(&[
    ("name", Any),
    ("generateName", Any),
    ("namespace", Any),
    ("labels", Any),
    ("annotations", Any),
    ("finalizers", Any),
    ("ownerReferences", Any),
    ("uid", Any),
    ("resourceVersion", Any),
    ("generation", Any),
    ("selfLink", Any),
    ("creationTimestamp", Any),
    ("deletionTimestamp", Any),
    ("deletionGracePeriodSeconds", Any),
    ("managedFields", Any),
]);
const CONFIG_MAP: Fields = &[
    ("apiVersion", Any),
    ("kind", Any),
    ("metadata", METADATA),
    ("data", Any),
    ("binaryData", Any),
    ("immutable", Any),
];
const SECRET: Fields = &[
    ("apiVersion", Any),
    ("kind", Any),
    ("metadata", METADATA),
    ("data", Any),
    ("stringData", Any),
    ("type", Any),
    ("immutable", Any),
];
const OUR_KINDS: Fields = &[("apiVersion", Any), ("kind", Any), ("metadata", METADATA), ("spec", Any), ("status", Any)];
const SECRET_OBJECTS: Shape = ListOfMaps(&[
    ("secretName", Any),
    ("type", Any),
    ("labels", Any),
    ("annotations", Any),
    ("data", ListOfMaps(&[("objectName", Any), ("key", Any)])),
]);
const CLASS: Fields = &[
    ("apiVersion", Any),
    ("kind", Any),
    ("metadata", METADATA),
    ("spec", Map(&[("provider", Any), ("parameters", Any), ("secretObjects", SECRET_OBJECTS)])),
    ("status", Any),
];

pub fn misplaced(object: &Node, place: &Place) -> Vec<Finding> {
    let Some(fields) = fields_of(place.kind) else { return Vec::new() };
    let mut search = Search { of_kind: fields, place, findings: Vec::new() };
    search.map(object, fields, "");
    search.findings
}

/// The fix for a list or a map among an object's texts, if its name is that of a field which is indented too far.
pub fn fix_for_indent(kind: &str, name: &str) -> Option<String> {
    let home = home(fields_of(kind)?, name, "")?;
    Some(format!("it belongs {home}, so check its indent"))
}

/// Where a field of this name belongs in a MergeTarget's spec.
pub fn home_in_spec(name: &str) -> Option<&'static str> {
    let homes = [
        ("spec", has_field::<MergeTargetSpec>(name)),
        ("spec.policy", has_field::<PolicySpec>(name)),
        ("a team in spec.policy.teams", has_field::<TeamSpec>(name)),
        ("a key in spec.data", has_field::<KeySpec>(name)),
    ];
    homes.into_iter().find(|(_, has_it)| *has_it).map(|(home, _)| home)
}

fn has_field<T: JsonSchema>(name: &str) -> bool {
    schemars::schema_for!(T).get("properties").is_some_and(|fields| fields.get(name).is_some())
}

fn fields_of(kind: &str) -> Option<Fields> {
    match kind {
        "ConfigMap" => Some(CONFIG_MAP),
        "Secret" => Some(SECRET),
        "SecretProviderClass" => Some(CLASS),
        "MergeTarget" | "MergeSource" => Some(OUR_KINDS),
        _ => None,
    }
}

struct Search<'a> {
    /// The top-level fields of the object's kind.
    of_kind: Fields,
    place: &'a Place,
    findings: Vec<Finding>,
}

impl Search<'_> {
    fn map(&mut self, node: &Node, fields: Fields, path: &str) {
        for field in node.fields() {
            let name = field.key.key_name();
            let inner = joined(path, &name);
            let shape = fields.iter().find(|(known, _)| *known == name).map(|(_, shape)| *shape);
            match shape {
                Some(Any) => {}
                Some(Map(fields)) => self.map(field.value, fields, &inner),
                Some(ListOfMaps(_)) if field.value.is_map() => {
                    self.refuse(
                        Code::WrongType,
                        field.key,
                        format!("{inner} must be a list; begin each item with a dash"),
                    );
                }
                Some(ListOfMaps(fields)) => {
                    for item in field.value.as_list().unwrap_or_default() {
                        self.map(item, fields, &inner);
                    }
                }
                // sops adds this to an object that it encrypts whole, and takes it out again.
                None if inner == "sops" => {}
                None => {
                    let message =
                        format!("{} is no field here{}", quote(&name), self.fix(&name, field.value, fields, path));
                    self.refuse(Code::UnknownField, field.key, message);
                }
            }
        }
    }

    fn fix(&self, name: &str, value: &Node, siblings: Fields, path: &str) -> String {
        // Several names have two homes, and the one in the same part of the object is meant.
        let in_same_part = self.of_kind.iter().position(|(part, _)| path.starts_with(part));
        let nearby = in_same_part.and_then(|part| home(&self.of_kind[part..=part], name, ""));
        if let Some(home) = nearby.or_else(|| home(self.of_kind, name, "")) {
            return format!("; it belongs {home}, so check its indent");
        }
        let suggestion = suggest(name, siblings.iter().map(|(known, _)| *known));
        if !suggestion.is_empty() {
            return suggestion;
        }
        let has = |field: &str| self.of_kind.iter().any(|(known, _)| *known == field);
        let home = if name.starts_with(crate::api::PREFIX) {
            "metadata.annotations"
        } else if name.contains('/') {
            "metadata.labels"
        } else if has("data") && value.scalar().is_some() {
            "data"
        } else if path == "spec" && value.scalar().is_some() {
            "spec.parameters"
        } else if path.is_empty() && has("spec") {
            "spec"
        } else {
            return "; remove it".to_owned();
        };
        format!("; it belongs under {home}, so check its indent")
    }

    fn refuse(&mut self, code: Code, key: &Node, message: String) {
        if self.findings.len() < LISTED {
            self.findings.push(Finding::error(code, message).line(key.line).at(self.place));
        }
    }
}

/// Where the field `name` stands among `fields` or below them, in words.
fn home(fields: Fields, name: &str, path: &str) -> Option<String> {
    if fields.iter().any(|(known, _)| *known == name) {
        return Some(if path.is_empty() { "at the top level".to_owned() } else { format!("under {path}") });
    }
    for (known, shape) in fields {
        let (Map(inner) | ListOfMaps(inner)) = shape else { continue };
        if let Some(home) = home(inner, name, &joined(path, known)) {
            return Some(home);
        }
    }
    None
}

fn joined(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}
