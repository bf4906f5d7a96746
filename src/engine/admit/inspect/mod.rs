//! Checks on single objects that have nothing to do with merging. A namespace label sets how
//! strict each is, and a flag gives the default.

mod ciphertext;
mod secret_provider_class;

use super::Request;
use crate::engine::model::{Mode, Resource, Settings, Snapshot};
use crate::finding::{Finding, soften_existing};
use crate::k8s::Endpoint;

pub const INSPECTIONS: [&dyn Inspection; 2] = [&ciphertext::Ciphertext, &secret_provider_class::SecretProviderClass];

pub trait Inspection: Sync {
    /// The namespace label that overrides the default mode.
    fn label(&self) -> &'static str;

    fn default_mode(&self, settings: &Settings) -> Mode;

    /// The kinds to be sent, each with a CEL condition that lets the API server pass over the rest.
    fn prefilters(&self) -> Vec<(&'static Endpoint, String)>;

    fn findings(&self, snapshot: &Snapshot, resource: &Resource) -> Vec<Finding>;
}

pub fn inspect(snapshot: &Snapshot, request: &Request<'_>) -> Vec<Finding> {
    let Some(new) = request.new else { return Vec::new() };
    let mut all = Vec::new();
    for inspection in INSPECTIONS {
        let label = snapshot
            .namespaces
            .get(new.meta().namespace.as_str())
            .and_then(|namespace| namespace.labels.get(inspection.label()));
        let mode =
            label.and_then(|label| Mode::parse(label)).unwrap_or_else(|| inspection.default_mode(&snapshot.settings));
        if mode != Mode::Off {
            let findings = soften_existing(inspection.findings(snapshot, new), || {
                request.old.map(|old| inspection.findings(snapshot, old)).unwrap_or_default()
            });
            all.extend(
                findings.into_iter().map(|finding| if mode == Mode::Warn { finding.softened() } else { finding }),
            );
        }
    }
    all
}
