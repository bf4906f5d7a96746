//! Finds manifest files, and turns their bytes into text.

use std::collections::HashSet;
use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::{DirEntry, WalkBuilder};

use crate::finding::{Code, Finding};
use crate::yaml::{self, Node};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// A file that cannot be parsed and holds none of these was never meant for kubectl.
const SIGNS_OF_A_MANIFEST: [&str; 4] = ["apiVersion", "mapRoles", "mapUsers", "\0"];

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// It was named on the command line, or it is standard input.
    Named,
    /// It was found in a folder.
    Found,
    /// It is what kustomize printed, so its lines are in no file.
    Built,
}

pub struct File {
    /// As messages show it.
    pub name: String,
    /// The same for every way to reach the file.
    pub path: PathBuf,
    pub origin: Origin,
    pub text: String,
    /// Why the text is missing or wrong.
    fault: Option<Finding>,
}

impl File {
    pub fn new(shown: &Path, origin: Origin, bytes: Result<Vec<u8>, impl Display>) -> Self {
        let (text, fault) = match bytes {
            Ok(bytes) => decode(&bytes),
            Err(error) => (String::new(), Some(unreadable(format!("cannot be read: {error}")))),
        };
        Self { name: shown.display().to_string(), path: resolved(shown), origin, text, fault }
    }

    /// The file's YAML documents. One that was only found in a folder has none unless it looks like a manifest.
    pub fn documents(&self) -> Result<Vec<Node>, Finding> {
        let parsed = self.parse();
        let is_other_file = self.origin == Origin::Found
            && !self.text.is_empty()
            && !self.is_kustomization()
            && !SIGNS_OF_A_MANIFEST.iter().any(|sign| self.text.contains(sign));
        if parsed.is_err() && is_other_file {
            return Ok(Vec::new());
        }
        parsed
    }

    pub fn is_kustomization(&self) -> bool {
        self.origin != Origin::Built && has_kustomizations_name(&self.path)
    }

    fn parse(&self) -> Result<Vec<Node>, Finding> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        // Joining files that each begin with a byte order mark leaves marks in the middle.
        let text = self.text.replace("\n\u{feff}", "\n");
        yaml::read_file(&text).map_err(|error| unreadable(error.message).line(error.line))
    }
}

pub const KUSTOMIZATION_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

fn has_kustomizations_name(path: &Path) -> bool {
    KUSTOMIZATION_NAMES.iter().any(|name| path.ends_with(name))
}

/// `path` without links and dots, if it exists.
pub fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn unreadable(message: impl AsRef<str>) -> Finding {
    Finding::error(Code::UnreadableInput, message)
}

/// UTF-8, or UTF-16 with a byte order mark, as kubectl reads them.
fn decode(bytes: &[u8]) -> (String, Option<Finding>) {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let fault = if is_malformed {
        let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)).unwrap_or_default();
        Some(unreadable("the file is neither UTF-8 nor UTF-16; save it as UTF-8").line(line as u32 + 1))
    } else if text.contains('\0') {
        Some(unreadable("the file holds zero bytes, as UTF-16 without a byte order mark does; save it as UTF-8"))
    } else {
        None
    };
    (text.into_owned(), fault)
}

/// Each file once, in the order of `paths`. Folders are searched to any depth.
pub fn read(paths: &[PathBuf], exclude: &[String]) -> anyhow::Result<Vec<File>> {
    let excluded = patterns(exclude)?;
    let mut files = Vec::new();
    for path in paths {
        if path.as_os_str() == "-" {
            let mut bytes = Vec::new();
            let read = std::io::stdin().read_to_end(&mut bytes);
            files.push(File::new(path, Origin::Named, read.map(|_| bytes)));
        } else if path.is_dir() {
            files.extend(walk(path, &excluded));
        } else {
            files.push(File::new(path, Origin::Named, std::fs::read(path)));
        }
    }
    // A file that is named outright must be readable, even if a folder holds it too.
    let named: HashSet<_> =
        files.iter().filter(|file| file.origin == Origin::Named).map(|file| file.path.clone()).collect();
    files.retain(|file| file.origin == Origin::Named || !named.contains(&file.path));
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.path.clone()));
    Ok(files)
}

fn patterns(exclude: &[String]) -> anyhow::Result<Gitignore> {
    let mut builder = GitignoreBuilder::new(".");
    for pattern in exclude {
        builder.add_line(None, pattern.trim_start_matches("./")).context("reading --exclude")?;
    }
    builder.build().context("reading --exclude")
}

fn walk(folder: &Path, excluded: &Gitignore) -> Vec<File> {
    let is_in_repository = resolved(folder).ancestors().any(|above| above.join(".git").exists());
    let root = folder.to_owned();
    let excluded = excluded.clone();
    let entries = WalkBuilder::new(folder)
        .ignore(false)
        // Outside a repository the folder's own .gitignore files count, and none above it.
        .require_git(is_in_repository)
        .parents(is_in_repository)
        .follow_links(true)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(move |entry| !is_chart_templates(entry) && !is_excluded(entry, &root, &excluded))
        .build();
    let mut files = Vec::new();
    for entry in entries {
        match entry {
            Ok(entry) if entry.path().is_file() && may_be_manifest(entry.path()) => {
                files.push(File::new(entry.path(), Origin::Found, std::fs::read(entry.path())));
            }
            // A link that leads nowhere or in a circle hides no manifest, but a folder that is closed to us may.
            Err(error) if error.io_error().is_some_and(|error| error.kind() != std::io::ErrorKind::NotFound) => {
                files.push(File::new(folder, Origin::Found, Err(error)));
            }
            _ => {}
        }
    }
    files
}

fn is_chart_templates(entry: &DirEntry) -> bool {
    entry.file_name() == "templates" && entry.path().with_file_name("Chart.yaml").is_file()
}

/// A pattern may spell the path from the folder, or as messages show it.
fn is_excluded(entry: &DirEntry, folder: &Path, excluded: &Gitignore) -> bool {
    let shown = entry.path();
    let spellings = [shown, shown.strip_prefix(folder).unwrap_or(shown)];
    spellings.iter().any(|path| excluded.matched(path, shown.is_dir()).is_ignore())
}

pub fn may_be_manifest(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) || has_kustomizations_name(path)
}
