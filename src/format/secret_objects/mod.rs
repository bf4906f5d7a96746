//! The objects of a SecretProviderClass. Fragments are plain YAML lists; the target gets the
//! provider's own form.

mod aws;
mod azure;
pub mod class;
mod gcp;
mod item;
mod vault;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use azure::default_identity;
use item::{Fields, Item};

use super::{Entry, EntryFormat, Fingerprint, Listing, Written};
use crate::finding::{Code, Finding, any_error, quote};
use crate::yaml::{self, Node};

pub type Parameters = BTreeMap<String, String>;

const PROVIDERS: [&dyn Provider; 4] = [&azure::Azure, &aws::Aws, &gcp::Gcp, &vault::Vault];

pub trait Provider: Sync {
    fn name(&self) -> &'static str;

    /// The parameter that lists the objects.
    fn key(&self) -> &'static str {
        "objects"
    }

    /// The other parameters that it reads.
    fn parameters(&self) -> &'static [&'static str];

    /// Each problem is a parameter's name and what is wrong.
    fn check_parameters(&self, parameters: &Parameters) -> Vec<(&'static str, String)>;

    fn fields(&self) -> Fields;

    /// Whether it reads YAML through JSON: field names in any case, and numbers turned into text.
    fn reads_as_json(&self) -> bool {
        false
    }

    /// Checks one object, and names the files that it mounts.
    fn check_item(&self, item: &mut Item<'_>, parameters: &Parameters) -> Files;

    /// The objects in the parameter's text.
    fn items(&self, text: &str) -> Result<Vec<Node>, Finding> {
        plain_list(text)
    }

    /// Fills in what a fragment may leave out.
    fn complete(&self, _fields: &mut Vec<(&'static str, Node)>) {}

    fn write_item(&self, item: &Node) -> String {
        yaml::write_item(item)
    }

    fn write_list(&self, items: String) -> String {
        if items.is_empty() { "[]\n".into() } else { items }
    }
}

#[derive(Default)]
pub struct Files {
    /// What identifies the object.
    name: String,
    mounted: Vec<String>,
    /// Those that are there only for some contents.
    possible: Vec<String>,
}

impl Files {
    fn one(name: &str) -> Self {
        Self { name: name.to_owned(), mounted: vec![name.to_owned()], possible: Vec::new() }
    }
}

pub fn provider(name: &str) -> Option<&'static dyn Provider> {
    PROVIDERS.into_iter().find(|provider| provider.name() == name)
}

pub fn provider_names() -> [&'static str; 4] {
    PROVIDERS.map(Provider::name)
}

fn plain_list(text: &str) -> Result<Vec<Node>, Finding> {
    let Some(root) = yaml::read_one(text)? else { return Ok(Vec::new()) };
    let fix = if root.get("array").is_some() {
        "remove \"array:\" and each |, which only Azure's own form has"
    } else {
        "begin each object with \"- \""
    };
    let not_a_list = || {
        Finding::error(Code::NotAList, format!("the objects must be a list, but this is {}; {fix}", root.shape()))
            .line(root.line)
    };
    root.as_list().map(<[Node]>::to_vec).ok_or_else(not_a_list)
}

/// Go's `ParseBool`.
fn parse_bool(text: &str) -> Option<bool> {
    let is = |spellings: [&str; 6]| spellings.contains(&text);
    is(["1", "t", "T", "true", "True", "TRUE"])
        .then_some(true)
        .or(is(["0", "f", "F", "false", "False", "FALSE"]).then_some(false))
}

pub struct SecretObjects {
    provider: &'static dyn Provider,
    parameters: Parameters,
}

/// One object, checked and tidied.
struct Checked {
    written: Written,
    files: Files,
}

impl SecretObjects {
    /// A MergeTarget with an unknown provider is refused before its format is used.
    pub fn new(provider_name: &str, parameters: Parameters) -> Self {
        Self { provider: provider(provider_name).unwrap_or(PROVIDERS[0]), parameters }
    }

    /// `complete` is for fragments, which may leave fields out.
    fn check(&self, node: &Node, complete: bool, findings: &mut Vec<Finding>) -> Option<Checked> {
        let mut item = Item::read(node, self.provider.fields(), self.provider.reads_as_json(), findings)?;
        if complete {
            self.provider.complete(&mut item.known);
        }
        let files = self.provider.check_item(&mut item, &self.parameters);
        for name in files
            .mounted
            .iter()
            .filter(|name| name.starts_with('/') || name.starts_with("..") || name.split('/').any(|part| part == ".."))
        {
            item.error("", format!("the file name {} leaves the mount; give a relative name without ..", quote(name)));
        }
        let node = item.tidy();
        let meaning = node.to_json().map_err(|error| findings.push(error.into())).ok()?;
        let fingerprint = Fingerprint::of([self.provider.name(), &meaning.to_string()]);
        let entry = Entry {
            text: self.provider.write_item(&node).into(),
            identity: files.name.as_str().into(),
            fingerprint,
            terms: fingerprint,
            grant: None,
        };
        Some(Checked { written: Written { entry, node }, files })
    }

    /// Checks each object, and that no two mount one file. In a fragment an exact repeat is dropped.
    fn check_all(
        &self,
        items: Result<Vec<Node>, Finding>,
        fragment: bool,
        findings: &mut Vec<Finding>,
    ) -> Vec<Checked> {
        let mut mounted: HashMap<String, Fingerprint> = HashMap::new();
        let mut all = Vec::new();
        for node in items.map_err(|finding| findings.push(finding)).unwrap_or_default() {
            let before = findings.len();
            let Some(checked) = self.check(&node, fragment, findings).filter(|_| !any_error(&findings[before..]))
            else {
                continue;
            };
            let fingerprint = checked.written.entry.fingerprint;
            match checked.files.mounted.iter().find_map(|name| Some((name, mounted.insert(name.clone(), fingerprint)?)))
            {
                None => all.push(checked),
                Some((name, other))
                    if fragment
                        && other == fingerprint
                        && all.iter().any(|earlier: &Checked| earlier.written.entry.fingerprint == other) =>
                {
                    findings.push(
                        Finding::warning(
                            Code::Repeated,
                            format!("{} is listed twice here and is written once; remove one", quote(name)),
                        )
                        .line(node.line),
                    );
                }
                Some((name, _)) => findings.push(
                    Finding::error(
                        Code::Conflict,
                        format!(
                            "two objects are mounted as the file {}; give one of them another name or an alias",
                            quote(name)
                        ),
                    )
                    .line(node.line),
                ),
            }
        }
        all
    }
}

impl EntryFormat for SecretObjects {
    fn read_fragment(&self, text: &str, findings: &mut Vec<Finding>) -> Vec<Written> {
        self.check_all(plain_list(text), true, findings).into_iter().map(|checked| checked.written).collect()
    }

    fn read_target(&self, text: &str) -> Result<Listing, Finding> {
        let entry = |node: &Node| {
            let spelling = Fingerprint::of([node.to_json()?.to_string().as_str()]);
            let (identity, fingerprint) = match self.check(node, false, &mut Vec::new()) {
                Some(Checked { written, .. }) => (written.entry.identity, written.entry.fingerprint),
                None => (Arc::default(), spelling),
            };
            Ok(Arc::new(Entry {
                text: self.provider.write_item(node).into(),
                identity,
                fingerprint,
                terms: fingerprint,
                grant: None,
            }))
        };
        let items = self.provider.items(text)?;
        super::check_count(&items)?;
        Ok(Listing { entries: items.iter().map(entry).collect::<Result<_, Finding>>()?, rest: String::new() })
    }

    fn check_target(&self, text: &str) -> Vec<Finding> {
        let mut findings = Vec::new();
        self.check_all(self.provider.items(text), false, &mut findings);
        findings
    }

    fn join(&self, entries: &mut dyn Iterator<Item = &Entry>) -> String {
        self.provider.write_list(entries.map(|entry| &*entry.text).collect())
    }

    /// One object can mount several files, and an entry has only one identity.
    fn entries_interact(&self) -> bool {
        true
    }

    fn undoes_edits(&self) -> bool {
        true
    }

    fn as_plain_list(&self, text: &str) -> Option<String> {
        self.provider.items(text).ok().map(|items| yaml::write(&Node::list(items)))
    }
}
