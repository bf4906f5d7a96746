//! Runs mergegate and the test tools, and asserts how they ended.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use xtask::process::{isolated, output};

pub const BINARY: &str = env!("CARGO_BIN_EXE_mergegate");

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn of(command: Command, input: impl AsRef<[u8]>) -> Self {
        let output = output(command, input.as_ref()).unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), out: text(&output.stdout), err: text(&output.stderr) }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, 0, "{self:?}");
        self
    }

    #[track_caller]
    pub fn denied(&self, says: &str) {
        assert!(
            self.code != 0 && self.err.contains("denied the request") && self.err.contains(says),
            "expected a denial saying {says:?}: {self:?}"
        );
    }

    #[track_caller]
    pub fn warned(&self, says: &str) {
        assert!(
            self.code == 0 && self.err.lines().any(|line| line.starts_with("Warning: ") && line.contains(says)),
            "expected a warning saying {says:?}: {self:?}"
        );
    }

    /// Refused because the webhook cannot be reached.
    #[track_caller]
    pub fn refused(&self) {
        assert!(self.code != 0 && self.err.contains("failed calling webhook"), "{self:?}");
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:?}"))
    }
}

pub fn mergegate_command(arguments: &[&str]) -> Command {
    let mut command = isolated(BINARY, Path::new("/nonexistent"));
    command.args(arguments).current_dir(xtask::root());
    command
}

pub fn mergegate(arguments: &[&str], input: impl AsRef<[u8]>) -> Ran {
    Ran::of(mergegate_command(arguments), input)
}

/// One of the test tools, such as helm.
pub fn tool(name: &str, home: &Path) -> Command {
    let mut command = isolated(xtask::tools::Set::Test.program(name).unwrap(), home);
    command.current_dir(xtask::root());
    command
}

#[track_caller]
pub fn assert_holds(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}
