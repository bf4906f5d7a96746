//! `cargo xtask`: the project's own commands.

mod demo;
mod fuzz;

use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, bail, ensure};
use xtask::process;
use xtask::tools::Set;

const USAGE: &str = "usage: cargo xtask COMMAND

  demo [sops|access-entries|on-call] [--keep]
                   show mergegate at work on a real control plane; --keep leaves it running
  demo practice    leave a control plane running on which to follow the guides
  test [FILTER...] run every test, or those whose names hold a FILTER, in a random order
  bench [PART...]  measure the release build beside OPA
  fuzz SECONDS     fuzz the YAML and SOPS readers
  deny [CHECK...]  check the dependencies against deny.toml; the check `advisories` needs the network
  notices          print the licences of the crates in the binary
  generate         write the files that are generated from the code";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[&str]) -> Result<()> {
    match arguments {
        ["demo", rest @ ..] => {
            let story = match rest.strip_suffix(&["--keep"]).or(rest.strip_prefix(&["--keep"])).unwrap_or(rest) {
                [] => demo::Story::AwsAuth,
                ["sops"] => demo::Story::Sops,
                ["access-entries"] => demo::Story::AccessEntries,
                ["on-call"] => demo::Story::OnCall,
                ["practice"] => demo::Story::Practice,
                _ => bail!(USAGE),
            };
            demo::run(story, rest.contains(&"--keep"))
        }
        ["fuzz", seconds] => fuzz::run(seconds.parse().context(USAGE)?),
        ["test", filters @ ..] => test(filters),
        ["bench", parts @ ..] => {
            [Set::ControlPlane, Set::Bench].into_iter().try_for_each(|set| set.fetch().map(drop))?;
            let mut bench = cargo(&["bench", "--bench", "compare"]);
            bench.arg("--").args(parts);
            exec(bench)
        }
        ["deny", checks @ ..] => {
            let mut deny = Command::new(Set::Lint.program("cargo-deny")?);
            deny.current_dir(xtask::root()).args(["--locked", "check"]).args(checks);
            exec(deny)
        }
        ["notices"] => {
            print!("{}", xtask::notices::text()?);
            Ok(())
        }
        ["generate"] => {
            let mut test = cargo(&["test", "--workspace", "--lib", "generated"]);
            test.env("MERGEGATE_GENERATE", "1");
            exec(test)
        }
        ["--help" | "-h" | "help"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!(USAGE),
    }
}

fn test(filters: &[&str]) -> Result<()> {
    for set in [Set::ControlPlane, Set::Test, Set::Lua, Set::Flux, Set::Lint] {
        set.fetch()?;
    }
    xtask::tools::promtool()?;

    let mut test = cargo(&["test", "--workspace", "--tests", "--no-fail-fast"]);
    // Rust's test runner shuffles only with this variable. Set for cargo too, it would rebuild the dependencies.
    test.args(["--config", r#"target."cfg(unix)".runner = ["env", "RUSTC_BOOTSTRAP=1"]"#]);
    test.args(["--", "-Zunstable-options", "--shuffle"]).args(filters);
    if std::env::var_os("RUST_TEST_THREADS").is_none() {
        // A test waits for about half of its time. Each thread keeps a control plane, which takes memory.
        let cores = std::thread::available_parallelism()?.get();
        test.env("RUST_TEST_THREADS", (cores * 2).min(8).to_string());
    }
    exec(test)
}

const MESSAGES: &str = "--message-format=json-render-diagnostics";

fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // What `cargo run` set for us would make build scripts that read it run again.
    std::env::vars_os()
        .filter(|(name, _)| {
            ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix))
        })
        .for_each(|(name, _)| {
            command.env_remove(name);
        });
    command
        .current_dir(xtask::root())
        .args(arguments)
        .arg("--locked")
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .env("KUBECONFIG", "/dev/null");
    command
}

/// Becomes `command`, so that a signal meant for us reaches it.
fn exec(mut command: Command) -> Result<()> {
    Err(std::os::unix::process::CommandExt::exec(&mut command).into())
}

/// Runs a cargo command that builds one program, and gives that program's path.
fn executable(mut command: Command) -> Result<PathBuf> {
    command.stdout(Stdio::piped());
    let output = process::spawn(command)?.wait_with_output()?;
    ensure!(output.status.success(), "the build failed");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>().flatten();
    messages
        .filter_map(|message| message["executable"].as_str().map(PathBuf::from))
        .last()
        .context("cargo named no executable")
}
