//! The real sops and age, with a new identity each time.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::process::{capture, isolated};
use crate::tools::Set;

pub struct Sops {
    folder: TempDir,
    pub recipient: String,
    /// The text of the identity file.
    pub identity: String,
}

impl Sops {
    pub fn new() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let keygen = Set::Test.program("age-keygen")?;
        let identity = capture(isolated(&keygen, folder.path()), b"")?;
        fs::write(folder.path().join("key"), &identity)?;
        let mut public = isolated(&keygen, folder.path());
        public.arg("-y");
        Ok(Self { recipient: capture(public, identity.as_bytes())?.trim().to_owned(), identity, folder })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn key_file(&self) -> PathBuf {
        self.folder().join("key")
    }

    /// sops, about to act on a file with this name and content. The name decides the syntax.
    pub fn command(&self, arguments: &[&str], name: &str, content: &[u8]) -> Result<Command> {
        fs::write(self.folder().join(name), content)?;
        let mut command = isolated(Set::Test.program("sops")?, self.folder());
        command
            .current_dir(self.folder())
            .env("SOPS_AGE_KEY_FILE", self.key_file())
            .env("SOPS_DISABLE_VERSION_CHECK", "1")
            .args(arguments)
            .arg(name);
        Ok(command)
    }

    pub fn encrypt(&self, name: &str, content: impl AsRef<[u8]>, flags: &[&str]) -> Result<String> {
        capture(self.command(&[&["--encrypt", "--age", &self.recipient], flags].concat(), name, content.as_ref())?, b"")
    }
}
