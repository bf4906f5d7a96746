//! The flags of `serve`, with those of cmmc among them.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::{ArgAction, Args, ValueEnum};

use super::EngineArgs;
use super::live::eks_cluster_name;
use crate::engine::{KmsAccess, Settings};
use crate::k8s::Name;
use crate::reconcile::EksConfig;
use crate::server::{self, Config};

#[derive(Args)]
pub struct Serve {
    /// A kubeconfig file. The default is KUBECONFIG, ~/.kube/config or the pod's ServiceAccount
    #[arg(long, env = "MERGEGATE_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The server's own namespace, for its records, certificates and Lease
    #[arg(long, env = "MERGEGATE_NAMESPACE", default_value = "mergegate-system")]
    namespace: String,
    /// The name of the server's Service and of its webhook configurations
    #[arg(long, env = "MERGEGATE_NAME", default_value = "mergegate")]
    name: String,
    /// Where to serve /validate and /mutate, over HTTPS
    #[arg(long, env = "MERGEGATE_WEBHOOK_BIND_ADDRESS", value_name = "ADDRESS", default_value = ":9443")]
    webhook_bind_address: String,
    /// Where to serve /metrics; 0 for nowhere
    #[arg(long, env = "MERGEGATE_METRICS_BIND_ADDRESS", value_name = "ADDRESS", default_value = ":8080")]
    metrics_bind_address: String,
    /// Where to serve /healthz and /readyz; 0 for nowhere
    #[arg(long, env = "MERGEGATE_HEALTH_PROBE_BIND_ADDRESS", value_name = "ADDRESS", default_value = ":8081")]
    health_probe_bind_address: String,
    /// Write only while holding the Lease. Every replica still answers admission
    #[arg(long, env = "MERGEGATE_LEADER_ELECT", value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, default_value = "false", default_missing_value = "true", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    leader_elect: bool,
    /// How long a silent leader keeps the Lease
    #[arg(long, env = "MERGEGATE_LEADER_ELECT_LEASE_DURATION", value_name = "DURATION", default_value = "15s", value_parser = at_least::<2>)]
    leader_elect_lease_duration: Duration,
    #[command(flatten)]
    engine: EngineArgs,
    /// Let a namespace's fragments be decrypted with this AWS KMS key. May be repeated, and the ARN may hold *
    #[arg(long, env = "MERGEGATE_KMS_KEY", value_name = "NAMESPACE=ARN", value_delimiter = ',', value_parser = grant, help_heading = super::SECRETS, hide_short_help = true)]
    kms_key: Vec<(String, String)>,
    /// Let a namespace's fragments name this IAM role for KMS. May be repeated, and the ARN may hold *
    #[arg(long, env = "MERGEGATE_KMS_ROLE", value_name = "NAMESPACE=ARN", value_delimiter = ',', value_parser = grant, help_heading = super::SECRETS, hide_short_help = true)]
    kms_role: Vec<(String, String)>,
    /// This cluster's name in EKS, for a MergeTarget with accessEntries. Without it, EKS is never called
    #[arg(long, env = "MERGEGATE_EKS_CLUSTER", value_name = "NAME", value_parser = eks_cluster_name)]
    eks_cluster: Option<String>,
    /// Believe that --eks-cluster is the cluster that Kubernetes calls reach. For emulators, and proxies that hide its CA and token issuer
    #[arg(long, env = "MERGEGATE_EKS_SKIP_IDENTITY_CHECK", value_parser = clap::builder::BoolishValueParser::new())]
    eks_skip_identity_check: bool,
    /// How long to wait between reads of every access entry, which find what others have changed
    #[arg(long, env = "MERGEGATE_EKS_REFRESH", value_name = "DURATION", default_value = "5m", value_parser = at_least::<1>)]
    eks_refresh: Duration,
    /// The most calls a second for each of listing, reading, granting, revoking and reading back
    #[arg(long, env = "MERGEGATE_EKS_CALLS_PER_SECOND", value_name = "COUNT", default_value = "10", value_parser = clap::value_parser!(u32).range(1..=1000))]
    eks_calls_per_second: u32,
    /// A folder with tls.crt, tls.key and perhaps ca.crt. Without it the server makes its own certificates
    #[arg(long, env = "MERGEGATE_CERT_DIR", value_name = "FOLDER")]
    cert_dir: Option<PathBuf>,
    /// How long a certificate of the server's own lasts. Its CA lasts four times as long
    #[arg(long, env = "MERGEGATE_CERT_LIFETIME", value_name = "DURATION", default_value = "90d", value_parser = at_least::<6>)]
    cert_lifetime: Duration,
    /// How long to go on answering after SIGTERM, while the Service drops this replica
    #[arg(long, env = "MERGEGATE_SHUTDOWN_DELAY", value_name = "DURATION", default_value = "5s", value_parser = at_least::<0>)]
    shutdown_delay: Duration,
    /// The form of log lines [default: text]
    #[arg(long, env = "MERGEGATE_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<LogFormat>,
    /// The least important lines to log. Audit lines are always logged [default: info]
    #[arg(long, env = "MERGEGATE_LOG_LEVEL", value_name = "LEVEL", value_parser = ["debug", "info", "warn", "error"])]
    log_level: Option<String>,
    #[command(flatten)]
    cmmc: Cmmc,
}

/// So that a Deployment written for cmmc starts unchanged. Only the level and the encoder matter.
#[derive(Args)]
struct Cmmc {
    #[arg(long, hide = true)]
    merge_target_max_concurrent_reconciles: Option<u32>,
    #[arg(long, hide = true)]
    merge_source_max_concurrent_reconciles: Option<u32>,
    #[arg(long, hide = true)]
    zap_log_level: Option<String>,
    #[arg(long, hide = true)]
    zap_encoder: Option<LogFormat>,
    #[arg(long, hide = true, num_args = 0..=1)]
    zap_devel: Option<Option<String>>,
    #[arg(long, hide = true)]
    zap_stacktrace_level: Option<String>,
    #[arg(long, hide = true)]
    zap_time_encoding: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LogFormat {
    #[value(alias = "console")]
    Text,
    Json,
}

impl Serve {
    pub fn run(self) -> anyhow::Result<()> {
        let service =
            Name::parse(&self.name, &self.namespace).context("--namespace and --name must be Kubernetes names")?;
        let eks = self.eks_cluster.clone().map(|cluster| EksConfig {
            cluster,
            refresh: self.eks_refresh,
            calls_per_second: self.eks_calls_per_second,
            skips_identity_check: self.eks_skip_identity_check,
        });
        server::run(Config {
            eks,
            log_level: self.level(),
            logs_json: self.log_format.or(self.cmmc.zap_encoder) == Some(LogFormat::Json),
            kubeconfig: self.kubeconfig,
            service,
            webhook_address: self.webhook_bind_address,
            metrics_address: self.metrics_bind_address,
            probe_address: self.health_probe_bind_address,
            lease_duration: self.leader_elect.then_some(self.leader_elect_lease_duration),
            cert_dir: self.cert_dir,
            cert_lifetime: self.cert_lifetime,
            shutdown_delay: self.shutdown_delay,
            settings: Settings {
                server_namespace: self.namespace,
                lacks_eks_cluster: self.eks_cluster.is_none(),
                eks_cluster: self.eks_cluster,
                kms: Some(KmsAccess { keys: self.kms_key, roles: self.kms_role }),
                ..self.engine.settings()
            },
        })
    }

    fn level(&self) -> tracing::Level {
        match self.log_level.as_ref().or(self.cmmc.zap_log_level.as_ref()).map(|level| level.to_lowercase()).as_deref()
        {
            None | Some("info" | "0") => tracing::Level::INFO,
            Some("warn") => tracing::Level::WARN,
            Some("error" | "panic") => tracing::Level::ERROR,
            // In zap a number is a degree of debugging.
            Some(_) => tracing::Level::DEBUG,
        }
    }
}

fn grant(text: &str) -> Result<(String, String), &'static str> {
    let valid = |(namespace, arn): &(&str, &str)| crate::k8s::is_namespace(namespace) && arn.starts_with("arn:");
    text.split_once('=')
        .filter(valid)
        .map(|(namespace, arn)| (namespace.into(), arn.into()))
        .ok_or("write NAMESPACE=ARN")
}

fn at_least<const SECONDS: u64>(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    (SECONDS..=10 * 366 * 86_400)
        .contains(&duration.as_secs())
        .then_some(duration)
        .ok_or_else(|| format!("it must be between {SECONDS}s and 10 years"))
}
