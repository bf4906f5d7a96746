//! Finds manifest files and turns their bytes into YAML documents, however they were saved.

use std::io::Read;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::finding::{Code, Finding};
use crate::yaml::{self, Node};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Each file's name and text. Folders are searched to any depth, but for hidden ones.
pub fn read(paths: &[PathBuf]) -> Vec<(String, Result<String, Finding>)> {
    let unreadable =
        |error: &dyn std::fmt::Display| Finding::error(Code::UnreadableInput, format!("cannot be read: {error}"));
    let file = |path: &Path| {
        (path.display().to_string(), std::fs::read(path).map_err(|error| unreadable(&error)).and_then(decode))
    };
    let mut files = Vec::new();
    for path in paths {
        if path.as_os_str() == "-" {
            let mut bytes = Vec::new();
            files.push((
                "-".to_owned(),
                std::io::stdin()
                    .read_to_end(&mut bytes)
                    .map_err(|error| unreadable(&error))
                    .and_then(|_| decode(bytes)),
            ));
        } else if !path.is_dir() {
            files.push(file(path));
        } else {
            let visible = |entry: &walkdir::DirEntry| {
                entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
            };
            for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(visible) {
                match entry {
                    Ok(entry) if entry.file_type().is_file() && is_manifest(entry.path()) => {
                        files.push(file(entry.path()))
                    }
                    Err(error) if error.loop_ancestor().is_none() => {
                        files.push((error.path().unwrap_or(path).display().to_string(), Err(unreadable(&error))))
                    }
                    _ => {}
                }
            }
        }
    }
    let mut seen = std::collections::HashSet::new();
    files.retain(|(name, _)| seen.insert(name.clone()));
    files
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

/// UTF-8, or the UTF-16 that PowerShell writes.
fn decode(bytes: Vec<u8>) -> Result<String, Finding> {
    let invalid = || Finding::error(Code::UnreadableInput, "the file is neither UTF-8 nor UTF-16; save it as UTF-8");
    let unit: fn([u8; 2]) -> u16 = match bytes.as_slice() {
        [0xff, 0xfe, ..] | [1..=0xff, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=0xff, ..] => u16::from_be_bytes,
        _ => {
            return String::from_utf8(bytes).map_err(|error| {
                invalid().line(
                    error.as_bytes()[..error.utf8_error().valid_up_to()].iter().filter(|byte| **byte == b'\n').count()
                        as u32
                        + 1,
                )
            });
        }
    };
    let (units, rest) = bytes.as_chunks();
    String::from_utf16(&units.iter().map(|pair| unit(*pair)).collect::<Vec<_>>())
        .ok()
        .filter(|_| rest.is_empty())
        .ok_or_else(invalid)
}

pub fn documents(text: &str) -> Result<Vec<Node>, Finding> {
    // Joining files that each begin with a byte order mark leaves marks in the middle.
    let text = text.replace("\n\u{feff}", "\n");
    let unreadable = |error: yaml::Error| Finding::error(Code::UnreadableInput, error.message).line(error.line);
    yaml::read_file(&text).map_err(unreadable)
}
