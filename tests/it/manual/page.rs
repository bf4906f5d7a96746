//! Reads the commands out of a page of the docs, and runs them as a reader would.
//!
//! A `console` block holds commands, each after `$ `, and what they print. In that, `...` stands for any text.

use regex::Regex;
use tempfile::TempDir;
use xtask::tools::Set;

use crate::harness::*;

/// What needs AWS, a pod, a registry or a compiler stands in `sh` blocks, and nothing else may.
const NOT_RUN: [&str; 10] = [
    "aws ",
    "cargo ",
    "docker ",
    "export ",
    "flux suspend ",
    "helm ",
    "kubectl logs ",
    "kubectl rollout ",
    "kubectl scale -n cmmc-system ",
    "kubectl get -n mergegate-system pods",
];
/// These only read, and may have to wait for the server.
const READING: [&str; 5] =
    ["kubectl get ", "mergegate explain", "mergegate check", "mergegate doctor", "mergegate parity"];

pub struct Page {
    text: String,
    /// Where the reader is. It has the repository's folders, and takes the files that the commands write.
    folder: TempDir,
    /// What the reader has exported.
    pub environment: Vec<(&'static str, String)>,
}

struct Step {
    command: String,
    output: String,
}

impl Page {
    pub fn open(path: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for name in ["crds", "deploy", "examples", "webhook-config"] {
            std::os::unix::fs::symlink(xtask::root().join(name), folder.path().join(name)).unwrap();
        }
        std::os::unix::fs::symlink(BINARY, folder.path().join("mergegate")).unwrap();
        for tool in ["sops", "age-keygen"] {
            std::os::unix::fs::symlink(Set::Test.program(tool).unwrap(), folder.path().join(tool)).unwrap();
        }
        Self { text: std::fs::read_to_string(xtask::root().join(path)).unwrap(), folder, environment: Vec::new() }
    }

    /// The titles of the sections that have commands to run.
    pub fn sections(&self) -> Vec<&str> {
        let sections = self.text.split("\n## ").filter(|section| section.contains("```console"));
        sections.map(|section| section.lines().next().unwrap()).collect()
    }

    /// The commands in `sh` blocks that could have been run.
    pub fn untested(&self) -> Vec<String> {
        let commands = blocks(&self.text, "sh").flat_map(str::lines).filter(|line| !line.starts_with([' ', '#']));
        commands.filter(|line| !NOT_RUN.iter().any(|start| line.starts_with(start))).map(str::to_owned).collect()
    }

    /// Follows every section.
    #[track_caller]
    pub fn follow_all(&self, cluster: &Cluster) {
        assert_eq!(self.untested(), [""; 0]);
        assert!(!self.sections().is_empty(), "the page has no commands");
        for title in self.sections() {
            self.follow(title, cluster);
        }
    }

    #[track_caller]
    pub fn follow(&self, title: &str, cluster: &Cluster) {
        let section = self.text.split("\n## ").find(|section| section.lines().next() == Some(title)).unwrap();
        let steps: Vec<_> = blocks(section, "console").flat_map(steps).collect();
        assert!(!steps.is_empty(), "{title} has no commands");
        for step in steps {
            let mismatch = || step.mismatch(&self.run(&step.command, cluster));
            if READING.iter().any(|start| step.command.starts_with(start)) {
                eventually(mismatch, None::<String>);
            } else if let Some(mismatch) = mismatch() {
                panic!("{mismatch}");
            }
        }
    }

    fn run(&self, command: &str, cluster: &Cluster) -> String {
        let mut bash = cluster.plane.command("bash");
        bash.current_dir(self.folder.path()).arg("-c").arg(format!("exec 2>&1; PATH=$PWD:$PATH; {command}"));
        bash.envs(self.environment.clone());
        Ran::of(bash, "").out
    }
}

impl Step {
    fn mismatch(&self, printed: &str) -> Option<String> {
        let pattern = regex::escape(self.output.trim_end()).replace(r"\.\.\.", ".*");
        let printed = printed.lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
        if Regex::new(&format!("(?s)^{pattern}$")).unwrap().is_match(printed.trim_end()) {
            return None;
        }
        Some(format!("$ {}\nprinted:\n{printed}\nand not:\n{}", self.command, self.output))
    }
}

/// The contents of the code blocks in one language.
pub fn blocks<'a>(text: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    text.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

fn steps(block: &str) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for line in block.lines() {
        if let Some(command) = line.strip_prefix("$ ") {
            steps.push(Step { command: command.to_owned(), output: String::new() });
            continue;
        }
        let step = steps.last_mut().unwrap();
        let is_in_here_document = step.command.contains("<<'EOF'") && !step.command.ends_with("\nEOF");
        if is_in_here_document || step.command.ends_with('\\') {
            step.command += &format!("\n{line}");
        } else {
            step.output += &format!("{line}\n");
        }
    }
    steps
}
