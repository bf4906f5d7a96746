//! What the server is started with. `mergegate serve` has a flag for each field, whose help says what it means.

use std::path::PathBuf;
use std::time::Duration;

use crate::engine::Settings;
use crate::k8s::Name;
use crate::reconcile::EksConfig;

pub struct Config {
    pub kubeconfig: Option<PathBuf>,
    /// The server's namespace, and the name of its Service and its webhook configurations.
    pub service: Name,
    pub webhook_address: String,
    pub metrics_address: String,
    pub probe_address: String,
    /// Absent if this replica always writes.
    pub lease_duration: Option<Duration>,
    pub cert_dir: Option<PathBuf>,
    pub cert_lifetime: Duration,
    pub shutdown_delay: Duration,
    pub log_level: tracing::Level,
    pub logs_json: bool,
    pub eks: Option<EksConfig>,
    pub settings: Settings,
}
