//! Runs the user's own kustomize, so that what is judged is what will be applied.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::files::{File, KUSTOMIZATION_NAMES, Origin};

/// In the order in which they are tried.
const BUILDERS: [(&str, &str); 2] = [("kustomize", "build"), ("kubectl", "kustomize")];

pub fn kustomization_in(folder: &Path) -> Option<PathBuf> {
    KUSTOMIZATION_NAMES.iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

/// What the kustomization in `folder` builds, under the name of its file.
pub fn build(folder: &Path) -> File {
    let Some(kustomization) = kustomization_in(folder) else {
        return File::new(folder, Origin::Built, Err("it is no folder with a kustomization.yaml"));
    };
    File::new(&kustomization, Origin::Built, run(folder))
}

fn run(folder: &Path) -> Result<Vec<u8>, String> {
    for (program, command) in BUILDERS {
        // The leading dot keeps a folder's name from being taken for a flag or a URL.
        let ran = Command::new(program).arg(command).arg(Path::new(".").join(folder)).stdin(Stdio::null()).output();
        match ran {
            Ok(output) if output.status.success() => return Ok(output.stdout),
            Ok(output) => {
                let said = String::from_utf8_lossy(&output.stderr);
                let last_line = said.trim().lines().next_back().unwrap_or_default();
                return Err(format!("{program} {command} failed: {last_line}"));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(format!("{program} did not start: {error}")),
        }
    }
    Err("-k needs kustomize or kubectl, and neither is on the PATH".into())
}
