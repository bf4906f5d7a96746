//! Runs libFuzzer on the YAML and SOPS readers, starting from files that the real sops made.

use std::process::Command;

use anyhow::Result;
use xtask::process;
use xtask::sops::Sops;

const COVERAGE: [&str; 4] = ["level=4", "inline-8bit-counters", "pc-table", "trace-compares"];
const SAMPLES: [(&str, &str, &[&str]); 5] = [
    (
        "a.yaml",
        "# note\na: &x {b: [1, 2.5, true, 'on', ~]}\nc:\n  <<: *x\n  d_unencrypted: |\n    text\n---\ne: 2001-12-14\n",
        &[],
    ),
    (
        "b.yaml",
        "secret: x\nopen: [no, 0x1f, !!binary aGk=, \"\\u00e9\"]\n",
        &["--encrypted-regex=^secret$", "--mac-only-encrypted"],
    ),
    ("c.json", r#"{"a": {"b": [1, null, ""]}}"#, &[]),
    ("d.env", "# note\nA=b\\nc\n", &[]),
    ("e.bin", "\0\u{1}bytes", &[]),
];

pub fn run(seconds: u32) -> Result<()> {
    let mut build = crate::cargo(&["rustc", "--example", "fuzz", "--features", "fuzz", crate::MESSAGES]);
    build
        .args(["--", "-Copt-level=2", "-Cpasses=sancov-module"])
        .args(COVERAGE.map(|option| format!("-Cllvm-args=-sanitizer-coverage-{option}")));
    let fuzzer = crate::executable(build)?;
    let sops = Sops::new()?;
    let corpus = tempfile::tempdir()?;
    for (name, text, flags) in SAMPLES {
        std::fs::write(corpus.path().join(name), sops.encrypt(name, text, flags)?)?;
        std::fs::write(corpus.path().join(format!("plain-{name}")), text)?;
    }
    let mut command = Command::new(fuzzer);
    command.env("SOPS_AGE_KEY_FILE", sops.key_file()).arg(corpus.path()).args([
        format!("-max_total_time={seconds}"),
        "-timeout=5".into(),
        "-max_len=4096".into(),
    ]);
    process::run(command)
}
