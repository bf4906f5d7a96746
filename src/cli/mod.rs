//! The command line: one module for each command.

mod check;
mod diff;
mod doctor;
mod explain;
mod export;
mod grant;
mod history;
mod input;
mod live;
mod logs;
mod mappings;
mod parity;
mod render;
mod report;
mod review;
mod rows;
mod serve;
mod split;

use std::collections::HashSet;
use std::io::{ErrorKind, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::engine::{Mode, Settings};
use crate::finding::printable;

/// Findings that are errors.
const FAILED: u8 = 1;
/// Input, or a cluster, that could not be used.
const UNUSABLE: u8 = 2;

/// Checks and merges fragments of EKS's aws-auth and other text inside Kubernetes objects.
#[derive(Parser)]
#[command(name = "mergegate", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the admission webhook and the reconciler
    Serve(Box<serve::Serve>),
    /// Check that this install works, and say how to cure what does not. It changes nothing. Exits as check does
    Doctor(doctor::Doctor),
    /// Give the webhook's verdict on manifests. Exits 0 if clean or with warnings, 1 on errors, 2 on unusable input
    Check(check::Check),
    /// Print the targets that manifests merge into. Exits as check does
    Render(render::Render),
    /// Show who would gain and lose what if manifests were applied. Exits 0 if nothing changes, 1 if something does, 2 on errors
    Diff(diff::Diff),
    /// Show what a caller becomes and which fragment says so, or why nothing matches. Exits 1 if the caller is not mapped
    Explain(explain::Explain),
    /// Print a fragment that adds groups to a principal's mapping for a time, for kubectl apply or a pull request
    Grant(grant::Grant),
    /// List everybody who can log in, for an access review, with what needs attention first
    Report(review::AccessReview),
    /// List who gained and lost access, or who had it at some time, from the server's logs
    History(history::History),
    /// Print an existing aws-auth as fragments, with the objects that take its entries over
    Split(split::Split),
    /// List who would lose access if the cluster stopped reading aws-auth, and what each needs. Exits 1 if anybody would, and 2 if a call failed
    Parity(parity::Parity),
    /// Print the mappings in another form
    #[command(subcommand)]
    Export(export::Export),
    /// Print a completion script
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
}

/// The server's settings that change a verdict, which the other commands must share to agree with it.
#[derive(Args)]
struct EngineArgs {
    /// Namespaces whose MergeTargets and MergeSources may reach into other namespaces
    #[arg(
        long,
        env = "MERGEGATE_ADMIN_NAMESPACES",
        value_name = "NAMES",
        value_delimiter = ',',
        default_value = "default,kube-system,mergegate-system,cmmc-system"
    )]
    admin_namespaces: Vec<String>,
    /// What to do about undecrypted SOPS ciphertext, unless a namespace's label mergegate.io/ciphertext says otherwise
    #[arg(long, env = "MERGEGATE_CIPHERTEXT", value_name = "MODE", default_value = "warn", help_heading = SECRETS, hide_short_help = true)]
    ciphertext: Mode,
    /// What to do about a broken SecretProviderClass, unless a namespace's label mergegate.io/secret-provider-class says otherwise
    #[arg(long, env = "MERGEGATE_SECRET_PROVIDER_CLASS", value_name = "MODE", default_value = "deny", help_heading = SECRETS, hide_short_help = true)]
    secret_provider_class: Mode,
    /// The managed identity for Azure classes that choose none. The default is ARO_HCP_KEY_VAULT_USER_CLIENT_ID
    #[arg(long, env = "MERGEGATE_AZURE_KEY_VAULT_CLIENT_ID", value_name = "ID", help_heading = SECRETS, hide_short_help = true)]
    azure_key_vault_client_id: Option<String>,
}

/// The heading in `--help` for the flags that have nothing to do with who may log in.
const SECRETS: &str = "SOPS and SecretProviderClasses";

/// For a command that is only about who may log in. It still takes those flags, so that scripts keep working.
fn hide_if_for_secrets(flag: clap::Arg) -> clap::Arg {
    if flag.get_help_heading() == Some(SECRETS) { flag.hide(true) } else { flag }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum TextOrJson {
    Text,
    Json,
}

impl clap::ValueEnum for Mode {
    fn value_variants<'a>() -> &'a [Self] {
        &Self::ALL
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        Some(self.name().into())
    }
}

impl EngineArgs {
    fn settings(&self) -> Settings {
        let names: std::collections::BTreeSet<_> =
            self.admin_namespaces.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).collect();
        Settings {
            admin_namespaces: names.into_iter().map(str::to_owned).collect(),
            ciphertext: self.ciphertext,
            secret_provider_class: self.secret_provider_class,
            azure_client_id: self
                .azure_key_vault_client_id
                .clone()
                .or_else(|| std::env::var("ARO_HCP_KEY_VAULT_USER_CLIENT_ID").ok())
                .unwrap_or_default(),
            ..Settings::default()
        }
    }

    /// With the user's own age identities, found as sops finds them.
    fn local_settings(&self) -> anyhow::Result<Settings> {
        let read = |path: std::ffi::OsString| {
            std::fs::read_to_string(&path).with_context(|| format!("reading SOPS_AGE_KEY_FILE, {}", path.display()))
        };
        let identities = std::env::var_os("SOPS_AGE_KEY_FILE").filter(|path| !path.is_empty()).map(read).transpose()?;
        Ok(Settings { age_identities: identities.map(Into::into), ..self.settings() })
    }
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let command = Cli::parse().command;
    let on_error = if matches!(command, Command::Serve(_)) { FAILED } else { UNUSABLE };
    let result = match command {
        Command::Serve(serve) => serve.run().map(|()| 0),
        Command::Doctor(doctor) => doctor.run(),
        Command::Check(check) => check.run(),
        Command::Render(render) => render.run(),
        Command::Diff(diff) => diff.run(),
        Command::Explain(explain) => explain.run(),
        Command::Grant(grant) => grant.run(),
        Command::Report(report) => report.run(),
        Command::History(history) => history.run(),
        Command::Split(split) => split.run(),
        Command::Parity(parity) => parity.run(),
        Command::Export(export) => export.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "mergegate", &mut script);
            print(&String::from_utf8_lossy(&script)).map(|()| 0)
        }
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "error: {}", printable(&format!("{error:#}")));
        on_error
    }))
}

/// `base`, or else the first of `base` with a separator and 2, 3 and so on that is not yet taken.
fn unique_name(base: &str, separator: char, taken: &mut HashSet<String>) -> String {
    let mut names = std::iter::once(base.to_owned()).chain((2..).map(|count| format!("{base}{separator}{count}")));
    names.find(|name| taken.insert(name.clone())).unwrap_or_default()
}

fn note(text: &str) {
    let _ = writeln!(std::io::stderr(), "note: {}", printable(text));
}

/// On standard error, for a command whose result is something else.
fn print_findings(report: &report::Report) {
    let _ = std::io::stderr().write_all(report.text(wants_colour(&std::io::stderr())).as_bytes());
}

fn wants_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty())
}

/// A reader that has stopped, as `head` does, is no error.
fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
