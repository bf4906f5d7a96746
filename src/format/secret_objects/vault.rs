//! HashiCorp Vault.

use super::item::Type::{AnyMap, Number, Text};
use super::item::{Fields, Item};
use super::{Files, Parameters, Provider, parse_bool};

pub struct Vault;

impl Provider for Vault {
    fn name(&self) -> &'static str {
        "vault"
    }

    fn parameters(&self) -> &'static [&'static str] {
        &[
            "roleName",
            "audience",
            "vaultAddress",
            "vaultNamespace",
            "vaultCACertPath",
            "vaultCADirectory",
            "vaultTLSServerName",
            "vaultTLSClientCertPath",
            "vaultTLSClientKeyPath",
            "vaultSkipTLSVerify",
            "vaultAuthMountPath",
            "vaultKubernetesMountPath",
        ]
    }

    fn check_parameters(&self, parameters: &Parameters) -> Vec<(&'static str, String)> {
        let rules = [
            ("roleName", parameters.get("roleName").is_some_and(|name| !name.is_empty()), "is required; add it"),
            (
                "vaultSkipTLSVerify",
                parameters.get("vaultSkipTLSVerify").is_none_or(|flag| parse_bool(flag).is_some()),
                "must be \"true\" or \"false\"",
            ),
            (
                "vaultAuthMountPath",
                !(parameters.contains_key("vaultAuthMountPath") && parameters.contains_key("vaultKubernetesMountPath")),
                "and vaultKubernetesMountPath cannot both be given; keep one",
            ),
        ];
        rules
            .into_iter()
            .filter(|(_, holds, _)| !holds)
            .map(|(name, _, problem)| (name, format!("{name} {problem}")))
            .collect()
    }

    fn fields(&self) -> Fields {
        &[
            ("objectName", Text),
            ("secretPath", Text),
            ("secretKey", Text),
            ("method", Text),
            ("secretArgs", AnyMap),
            ("filePermission", Number),
            ("encoding", Text),
        ]
    }

    fn check_item(&self, item: &mut Item<'_>, _: &Parameters) -> Files {
        item.required("secretPath");
        item.one_of("encoding", &["utf-8", "hex", "base64"], true);
        item.mode("filePermission");
        Files::one(&item.required("objectName"))
    }
}
