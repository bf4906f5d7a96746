//! The objects of a SecretProviderClass. Fragments are plain YAML lists; the target gets the
//! provider's own form.

mod aws;
mod azure;
pub mod class;
mod gcp;
mod item;
mod sync;
mod vault;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::entry::{Entry, Fingerprint};
use super::mounts::Mounts;
use super::{EntryFormat, Listing, Written, listed_twice};
use crate::finding::{Code, Finding, any_error, quote};
use crate::yaml::{self, Node};
pub use azure::default_identity;
use item::{Fields, Item};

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

    /// Whether it mounts an object that is listed twice, where others refuse the class.
    fn allows_repeats(&self) -> bool {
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
    /// What the provider says that they hold, if it says.
    material: Option<Material>,
}

#[derive(Clone, Copy, PartialEq)]
enum Material {
    Certificate,
    PublicKey,
}

impl Files {
    fn one(name: &str) -> Self {
        Self { name: name.to_owned(), mounted: vec![name.to_owned()], ..Self::default() }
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
        for name in files.mounted.iter().filter(|name| !name.is_empty()) {
            if let Some(problem) = file_name_problem(name) {
                item.error("", format!("the file name {} {problem}", quote(name)));
            }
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
            files: files.mounted.as_slice().into(),
        };
        Some(Checked { written: Written { entry, node }, files })
    }

    /// Checks each object, and that no two mount one file. An exact repeat that does no harm is dropped.
    fn check_all(
        &self,
        items: Result<Vec<Node>, Finding>,
        is_fragment: bool,
        findings: &mut Vec<Finding>,
    ) -> Vec<Checked> {
        let mut mounts = Mounts::new();
        let mut seen = HashSet::new();
        let mut all = Vec::new();
        for node in items.map_err(|finding| findings.push(finding)).unwrap_or_default() {
            let before = findings.len();
            let Some(checked) = self.check(&node, is_fragment, findings) else { continue };
            if any_error(&findings[before..]) {
                continue;
            }
            let fingerprint = checked.written.entry.fingerprint;
            if seen.contains(&fingerprint) && (is_fragment || self.provider.allows_repeats()) {
                findings.push(listed_twice(&checked.files.name).line(node.line));
                continue;
            }
            match mount(&mut mounts, &checked.files.mounted) {
                Ok(()) => {
                    seen.insert(fingerprint);
                    all.push(checked);
                }
                Err(message) => findings.push(Finding::error(Code::Conflict, message).line(node.line)),
            }
        }
        all
    }
}

fn mount(mounts: &mut Mounts<()>, files: &[String]) -> Result<(), String> {
    for file in files {
        if let Some(clash) = mounts.clash(file) {
            return Err(clash.message);
        }
        mounts.add(file, ());
    }
    Ok(())
}

/// Why the driver would refuse to write a file of this name.
fn file_name_problem(name: &str) -> Option<&'static str> {
    let has_part = |test: fn(&str) -> bool| name.split('/').any(test);
    if name.starts_with('/') || name.starts_with("..") || has_part(|part| part == "..") {
        Some("leaves the mount; give a relative name without ..")
    } else if has_part(|part| part.is_empty() || part == ".") {
        Some("is not in its shortest form, which the driver requires; remove each ./, doubled slash and final slash")
    } else if name.len() > 4096 || has_part(|part| part.len() > 255) {
        Some("is too long; keep it within 4096 bytes, and each part within 255")
    } else {
        None
    }
}

impl EntryFormat for SecretObjects {
    fn read_fragment(&self, text: &str, findings: &mut Vec<Finding>) -> Vec<Written> {
        self.check_all(plain_list(text), true, findings).into_iter().map(|checked| checked.written).collect()
    }

    fn read_target(&self, text: &str) -> Result<Listing, Finding> {
        let entry = |node: &Node| {
            let spelling = Fingerprint::of([node.to_json()?.to_string().as_str()]);
            let text = self.provider.write_item(node).into();
            Ok(Arc::new(match self.check(node, false, &mut Vec::new()) {
                Some(Checked { written, .. }) => Entry { text, ..written.entry },
                None => Entry {
                    text,
                    identity: Arc::default(),
                    fingerprint: spelling,
                    terms: spelling,
                    grant: None,
                    files: Box::default(),
                },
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
