//! The settings, from flags, that change a verdict or a merge.

use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Settings {
    pub admin_namespaces: Vec<String>,
    /// Empty where it is not known.
    pub server_namespace: String,
    pub ciphertext: Mode,
    pub secret_provider_class: Mode,
    pub azure_client_id: String,
    /// Absent where KMS is never called.
    pub kms: Option<KmsAccess>,
    /// The command line's age identities, which hold for every namespace.
    pub age_identities: Option<Arc<str>>,
    /// Whether a key is merged without the fragments that cannot be decrypted, even for the first time.
    /// That is only for comparing two sets of files, where nothing is written.
    pub merges_without_locked: bool,
    /// A command gives a verdict on files, and merges nothing. So a permission set is judged by its name, with no
    /// warning that its role is not looked up.
    pub only_judges: bool,
    /// The server was started without `--eks-cluster`.
    pub lacks_eks_cluster: bool,
    /// What the audit trail calls the cluster.
    pub eks_cluster: Option<String>,
    /// A command was given `--eks-cluster`, so access entries count even where no MergeTarget asks for them.
    pub observes_eks: bool,
}

impl Settings {
    pub fn is_admin(&self, namespace: &str) -> bool {
        self.admin_namespaces.iter().any(|admin| admin == namespace)
    }

    /// The namespaces in which a strong right amounts to cluster-admin, whatever any policy trusts.
    pub fn privileged_namespaces(&self) -> Vec<String> {
        let others = ["kube-system", &self.server_namespace].into_iter().filter(|name| !name.is_empty());
        self.admin_namespaces.iter().cloned().chain(others.map(str::to_owned)).collect()
    }

    pub fn may_reach(&self, from: &str, namespace: &str) -> bool {
        from == namespace || self.is_admin(from)
    }
}

/// Which namespace may use which KMS keys and roles. An ARN may hold `*`.
#[derive(Clone, Debug, Default)]
pub struct KmsAccess {
    pub keys: Vec<(String, String)>,
    pub roles: Vec<(String, String)>,
}

/// How strict a check on single objects is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    Deny,
    #[default]
    Warn,
    Off,
}

impl Mode {
    pub const ALL: [Self; 3] = [Self::Deny, Self::Warn, Self::Off];

    /// As a flag or a label spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Deny => "deny",
            Self::Warn => "warn",
            Self::Off => "off",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mode| mode.name() == text)
    }
}
