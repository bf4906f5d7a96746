//! The licences of the crates that are built into the binary, which have to be shipped with it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const NOTICE_NAMES: [&str; 5] = ["licen", "unlicense", "copying", "copyright", "notice"];
/// A crate that bundles C code keeps that code's licence in a subfolder.
const DEEPEST: usize = 4;
const RULE: &str = "--------------------------------------------------------------------------------";

/// For a binary for this machine's platform. A release builds each binary on a machine of its own kind.
pub fn text() -> Result<String> {
    let tree =
        cargo(&["tree", "--package=mergegate", "--edges=normal,no-proc-macro", "--prefix=none", "--format={p}"])?;
    let linked: BTreeSet<_> = tree.lines().map(|line| line.trim_end_matches(" (*)")).collect();
    let metadata: Value =
        serde_json::from_str(&cargo(&["metadata", "--format-version=1", "--filter-platform=host-tuple"])?)?;

    let mut list = String::new();
    let mut crates_by_notice: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for package in metadata["packages"].as_array().context("cargo listed no packages")? {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        let name = format!("{} v{}", field("name"), field("version"));
        if !linked.contains(name.as_str()) {
            continue;
        }
        ensure!(!field("license").is_empty(), "{name} names no licence");
        list += &format!("{name}, under {}: {}\n", field("license"), field("repository"));
        let folder = Path::new(field("manifest_path")).parent().context("a manifest has no folder")?;
        for file in notice_files(folder, DEEPEST)? {
            let notice = String::from_utf8_lossy(&std::fs::read(file)?).trim().to_owned();
            crates_by_notice.entry(notice).or_default().insert(name.clone());
        }
    }

    let mut text = format!("mergegate includes these crates. Each line ends with the place of its source.\n\n{list}");
    for (notice, crates) in crates_by_notice {
        text += &format!("\n{RULE}\n{}\n{RULE}\n\n{notice}\n", Vec::from_iter(crates).join("\n"));
    }
    Ok(text)
}

fn notice_files(folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if path.is_dir() && depth > 0 {
            files.extend(notice_files(&path, depth - 1)?);
        } else if path.is_file() && !name.ends_with(".rs") && NOTICE_NAMES.iter().any(|start| name.starts_with(start)) {
            files.push(path);
        }
    }
    Ok(files)
}

fn cargo(arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    let output = command.current_dir(crate::root()).args(arguments).arg("--locked").output()?;
    ensure!(output.status.success(), "cargo {} failed: {}", arguments[0], String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
