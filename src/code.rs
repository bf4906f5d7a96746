//! The code of every finding. Codes appear in JSON output, statuses and metrics, so none is
//! ever renamed.

macro_rules! codes {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Code {
            $($variant,)*
        }

        impl Code {
            #[cfg(test)]
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

codes! {
    // Text
    Syntax = "syntax",
    YamlLimit = "yaml-limit",
    ExtraDocument = "extra-document",
    NotText = "not-text",
    NotAList = "not-a-list",
    WrongType = "wrong-type",
    UnknownField = "unknown-field",
    RepeatedField = "repeated-field",
    Schema = "schema",
    SchemaWhole = "schema-whole",
    // aws-auth entries
    FieldCase = "field-case",
    IgnoredField = "ignored-field",
    MissingArn = "missing-arn",
    InvalidArn = "invalid-arn",
    InvalidAccount = "invalid-account",
    InvalidSso = "invalid-sso",
    SsoGate = "sso-gate",
    WrongList = "wrong-list",
    RolePath = "role-path",
    MissingUsername = "missing-username",
    InvalidName = "invalid-name",
    InvalidTemplate = "invalid-template",
    Placeholder = "placeholder",
    FoldedValue = "folded-value",
    JoinedGroups = "joined-groups",
    NodeGroups = "node-groups",
    // Policy
    ReservedName = "reserved-name",
    TrustedOnly = "trusted-only",
    AccountNotAllowed = "account-not-allowed",
    ArnNotAllowed = "arn-not-allowed",
    GroupNotAllowed = "group-not-allowed",
    UsernameNotAllowed = "username-not-allowed",
    SharedUsername = "shared-username",
    DeniedArn = "denied-arn",
    NamespaceSize = "namespace-size",
    TenantsSize = "tenants-size",
    TargetSize = "target-size",
    Conflict = "conflict",
    Repeated = "repeated",
    Outranks = "outranks",
    // Targets
    VitalEntry = "vital-entry",
    TargetDeletion = "target-deletion",
    MisnamedKey = "misnamed-key",
    OwnedContent = "owned-content",
    LeftForeign = "left-foreign",
    UnreadableTarget = "unreadable-target",
    UnreadableRecord = "unreadable-record",
    // MergeTargets and MergeSources
    InvalidSpec = "invalid-spec",
    InvalidSchema = "invalid-schema",
    FormatChange = "format-change",
    SecondMergeTarget = "second-merge-target",
    OutsideNamespace = "outside-namespace",
    TooManyResources = "too-many-resources",
    MissingPermission = "missing-permission",
    MissingReference = "missing-reference",
    OpenPolicy = "open-policy",
    NoEffect = "no-effect",
    NoLongerPasses = "no-longer-passes",
    NotMerged = "not-merged",
    // SOPS
    Ciphertext = "ciphertext",
    SopsInvalid = "sops-invalid",
    NothingEncrypted = "nothing-encrypted",
    KeyUnreachable = "key-unreachable",
    KeyNotAllowed = "key-not-allowed",
    KeyType = "key-type",
    SecretLeak = "secret-leak",
    // SecretProviderClasses
    InvalidParameter = "invalid-parameter",
    InvalidObject = "invalid-object",
    InvalidSync = "invalid-sync",
    // Requests and files
    UnreadableInput = "unreadable-input",
}
