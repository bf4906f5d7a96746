//! The code of every finding, with an example and a fix. Codes appear in JSON output, statuses
//! and metrics, so none is ever renamed.

macro_rules! codes {
    ($($topic:literal { $($variant:ident = $name:literal, $example:literal, $fix:literal;)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Code {
            $($($variant,)*)*
        }

        impl Code {
            #[cfg(test)]
            pub const BY_TOPIC: &[(&str, &[Self])] = &[$(($topic, &[$(Self::$variant,)*]),)*];

            /// The name, an example and the fix.
            fn texts(self) -> [&'static str; 3] {
                match self {
                    $($(Self::$variant => [$name, $example, $fix],)*)*
                }
            }
        }
    };
}

impl Code {
    pub fn name(self) -> &'static str {
        self.texts()[0]
    }

    pub fn example(self) -> &'static str {
        self.texts()[1]
    }

    pub fn fix(self) -> &'static str {
        self.texts()[2]
    }

    /// Whether the lists, the teams or the bindings give it. `mode: Audit` turns these into warnings.
    pub fn is_staged(self) -> bool {
        matches!(
            self,
            Self::AccountNotAllowed
                | Self::ArnNotAllowed
                | Self::GroupNotAllowed
                | Self::UsernameNotAllowed
                | Self::TeamName
                | Self::Lifetime
                | Self::AdminName
                | Self::BoundName
        )
    }

    /// Whether it says that a mapping has no working access entry of ours.
    pub fn is_about_access_entry(self) -> bool {
        matches!(
            self,
            Self::Inexpressible
                | Self::Overridden
                | Self::AccessEntryRefused
                | Self::RoleReplaced
                | Self::AccessEntryShare
        )
    }
}

codes! {
    "Text" {
        Syntax = "syntax", "A field that lost its indent, a tab, or an unclosed quote",
            "Mend the YAML at the line and column given.";
        YamlLimit = "yaml-limit", "Nesting deeper than 64 levels, too many nodes, or aliases that expand too far",
            "Flatten the text, or write the values out.";
        TooManyFindings = "too-many-findings", "Thousands of copies of one faulty entry",
            "Mend those that are listed, and try again.";
        ExtraDocument = "extra-document", "A `---` between two lists",
            "Remove the `---`, so that there is one document.";
        NotText = "not-text", "A file saved as UTF-16, which kubectl puts under `binaryData`", "Save it as UTF-8.";
        ControlCharacter = "control-character", "A `Lines` fragment whose lines end in a carriage return alone",
            "Remove the character, and end lines with LF or CRLF.";
        RunOn = "run-on", "A `Text` fragment without a final newline, with another after it",
            "End the text with a newline, or use the format `Lines`.";
        NotAList = "not-a-list", "`rolearn: ...` with no dash before it", "Begin each entry with `- `.";
        WrongType = "wrong-type", "`groups: team-a`, or an unquoted `no` or `12345` as a name",
            "Use a list where one is wanted, and quote the value.";
        UnknownField = "unknown-field", "`group:` for `groups:`", "Use the name that the message suggests.";
        RepeatedField = "repeated-field", "Two `rolearn` fields in one entry, after a lost dash",
            "Add the dash, or remove one field.";
        Schema = "schema", "A value that the key's `jsonSchema` or `tenantSchema` forbids",
            "Change the value to fit the rule named.";
        SchemaWhole = "schema-whole", "Removing an entry so that the merged list is below `minItems`",
            "Keep the merged value valid, or change the schema.";
    }
    "aws-auth entries" {
        FieldCase = "field-case", "`roleARN:`", "Write field names in lower case.";
        IgnoredField = "ignored-field", "`userid: AROA...`", "Remove the field.";
        MissingArn = "missing-arn", "`- username: app` with no `rolearn`", "Add the ARN, or remove a stray dash.";
        InvalidArn = "invalid-arn", "An `assumed-role` ARN, a wildcard, or an Identity Center role without its suffix",
            "Use the IAM role's or user's own ARN.";
        InvalidAccount = "invalid-account", "`- 11112222333` in `mapAccounts`", "Give all 12 digits.";
        InvalidSso = "invalid-sso", "`sso` without `accountID`, or beside `rolearn`",
            "Give `permissionSetName` and `accountID`, and no `rolearn`.";
        SsoGate = "sso-gate", "Any `sso` entry", "Map the role's ARN, which works without a feature gate.";
        UnknownRole = "unknown-role", "`permissionSet: Payments`, which is not assigned in the cluster's account",
            "Correct the name or assign the permission set, and give the server `--eks-cluster` and `iam:ListRoles`.";
        InvalidPermissionSet = "invalid-permission-set", "`permissionSet` beside `rolearn`, or with a role's name",
            "Give only the permission set's own name.";
        WrongList = "wrong-list", "A role's ARN under `mapUsers`", "Move it to the other key.";
        RolePath = "role-path", "`role/ci/deployer`",
            "In a fragment nothing: the path is stripped. In aws-auth itself, add the form without the path.";
        Shadowed = "shadowed", "Two entries for one ARN in aws-auth itself",
            "Remove the earlier; only the last counts.";
        MissingUsername = "missing-username", "An entry with only an ARN and groups",
            "Add a username, so that audit logs name the caller.";
        InvalidName = "invalid-name", "`username: \"app \"`",
            "Retype it without outer spaces or invisible characters.";
        InvalidTemplate = "invalid-template", "`{{ sessionname }}`",
            "Spell the template exactly, as in `{{SessionName}}`.";
        Placeholder = "placeholder", "`<username>` or `${ACCOUNT}`", "Fill in the real value.";
        FoldedValue = "folded-value", "A group indented one space too far, which joins the one above",
            "Line the dashes up.";
        JoinedGroups = "joined-groups", "`- team-a, team-b`", "Give each group its own list item.";
        MisspeltGroup = "misspelt-group", "`system:master` for `system:masters`",
            "Use the name that the message suggests.";
        NodeGroups = "node-groups", "A `system:node:` username without the group `system:nodes`",
            "Add `system:nodes` and `system:bootstrappers`.";
    }
    "Policy" {
        ReservedName = "reserved-name", "A tenant granting `system:masters`, or `{{SessionName}}:masters`",
            "Choose another name, or have it added from a trusted namespace.";
        TrustedOnly = "trusted-only", "A tenant mapping an account root, or using `mapAccounts` or `sso`",
            "Map single roles, or have it added from a trusted namespace.";
        AccountNotAllowed = "account-not-allowed", "A role in an account outside `allowedAccounts`",
            "Use a listed account.";
        ArnNotAllowed = "arn-not-allowed", "Another team's role, outside `allowedArns`",
            "Use a role whose name fits a pattern.";
        GroupNotAllowed = "group-not-allowed", "A group outside `allowedGroups`",
            "Use a group that fits a pattern, however its templates are filled.";
        UsernameNotAllowed = "username-not-allowed", "A username outside `allowedUsernames`, or none",
            "Use a username that fits a pattern, however its templates are filled.";
        TeamName = "team-name", "A role, group or username that another team lists",
            "Use one of your own, or have your team list it too.";
        AdminName = "admin-name", "A group that a ClusterRoleBinding gives `cluster-admin`",
            "Use another name, or have the policy list this one in full.";
        BoundName = "bound-name", "A group that a RoleBinding in another team's namespace names",
            "Use a name of your own, or have the policy list this one in full.";
        BindingsUnread = "bindings-unread", "A server that may not list RoleBindings",
            "Apply the current ClusterRole, or set `bindings: Ignore`.";
        Lifetime = "lifetime", "An on-call group in a fragment that never expires",
            "Set `mergegate.io/expires` to a time within the team's `maxLifetime`.";
        InvalidExpiry = "invalid-expiry", "`mergegate.io/expires: 2027-01-08`, or `mergegate.io/expiry`",
            "Set the annotation `mergegate.io/expires` to a date, a time and a zone, as in `2027-01-08T17:00:00Z`.";
        Expired = "expired", "A fragment whose `mergegate.io/expires` has passed",
            "Delete it, or set a later time.";
        Revoked = "revoked", "A live entry outside `allowedGroups`, under `mode: Revoke`",
            "Change the entry to fit the policy.";
        SharedUsername = "shared-username", "A tenant giving a username to a role in `sharedArns`",
            "Leave the username out.";
        DeniedArn = "denied-arn", "A principal in `deniedArns`", "Remove the entry.";
        NamespaceSize = "namespace-size", "A namespace's entries above `maxBytesPerNamespace`",
            "Remove entries, or have the limit raised.";
        NamespaceBudget = "namespace-budget", "Dozens of very large fragments in one namespace",
            "Delete or shrink some of the namespace's fragments or MergeTargets.";
        TenantsSize = "tenants-size", "All tenants' entries above 768 KiB",
            "Remove entries that are no longer needed.";
        TargetSize = "target-size", "A merged target above 1 MiB", "Remove content, or split it between targets.";
        Conflict = "conflict", "Two different mappings for one principal, values for one path, or objects for one file",
            "Remove one, or make them the same.";
        Repeated = "repeated", "An entry that another fragment or a foreign entry already has",
            "Remove one, or list a foreign one in `adoptArns`.";
        Waiting = "waiting", "A renamed fragment that changes a mapping, while the old one is still there",
            "Delete the old fragment; this one then takes over with no gap.";
        SharedUnowned = "shared-unowned", "A role in `sharedArns` whose trusted entry was removed",
            "Map it from a trusted namespace again, or list it in `deniedArns`.";
        Outranks = "outranks", "A trusted fragment mapping a principal that a tenant maps",
            "Tell that team: its entry is left out.";
    }
    "Targets" {
        VitalEntry = "vital-entry", "Removing the last node, EC2 node or `system:masters` mapping, or a protected one",
            "Add its replacement first, or break the glass.";
        NodeMapping = "node-mapping", "Removing Karpenter's node role while another node role stays",
            "Make sure that no node uses it, and list such roles in `protectedArns`.";
        ImmutableTarget = "immutable-target", "`immutable: true` on a target",
            "Leave it out. Once it is set, the object has to be deleted and created again.";
        TargetOwner = "target-owner", "An `ownerReferences` entry on aws-auth", "Leave it out, or break the glass.";
        Orphan = "orphan", "An entry whose fragment was deleted while its MergeSource was away",
            "Bring the fragment back, list the principal in `deniedArns`, or remove the entry from the target.";
        OwnershipLost = "ownership-lost", "A target that has lost both its record and its mark",
            "Restore the record, or list the principals in `adoptArns`.";
        TargetDeletion = "target-deletion", "`kubectl delete configmap aws-auth`",
            "Edit it in place, or break the glass.";
        MisnamedKey = "misnamed-key", "`maproles` in aws-auth itself", "Spell the key exactly, under `data`.";
        OwnedContent = "owned-content", "Editing a merged entry in the target", "Edit the fragment.";
        LeftForeign = "left-foreign", "A vital or copied entry whose fragment was deleted, or a denied principal's foreign entry",
            "Remove it by hand, as the message says, or accept it in `protectedArns`.";
        UnreadableTarget = "unreadable-target", "A key of the target that is no longer YAML",
            "Mend the key; writing then resumes.";
        UnreadableRecord = "unreadable-record", "A record Secret that is damaged or from a later release",
            "Restore it, or run the release that wrote it. If you delete it, the target's mark says what is ours.";
    }
    "Access entries" {
        Inexpressible = "inexpressible", "A node role, `mapAccounts`, or a group with a template", "Change the mapping, or make its access entry by other means.";
        Overridden = "overridden", "A principal that also has an access entry from Terraform", "Remove one of the two, or make them the same and list the principal in `adoptArns`.";
        AccessEntryRefused = "access-entry-refused", "A role that does not exist, or whose path is not known", "Create the role, or give its ARN with the path.";
        RoleReplaced = "role-replaced", "A role that was deleted and made again after its access entry", "If the new role is to be trusted, delete the access entry; it is then made again.";
        AccessEntryShare = "access-entry-share", "A tenant namespace's 201st access entry", "Remove mappings that are no longer needed.";
        AccessEntriesUnusable = "access-entries-unusable", "`accessEntries: Mirror` on a server without `--eks-cluster`", "Give the flag, and have the cluster use access entries.";
        AwsAuthUnread = "aws-auth-unread", "`accessEntries: Observe` on a cluster in `API` mode", "Set `accessEntries: Only`.";
        Unchecked = "unchecked", "Revoking an admin while IAM cannot be asked about the others", "Let the server reach IAM with `iam:GetRole` and `iam:GetUser`, or have the principal log in to see that it works.";
        AccessEntriesRemain = "access-entries-remain", "Removing `accessEntries: Mirror` in one step", "Go to `Observe`, and wait for `Synced`.";
    }
    "MergeTargets and MergeSources" {
        InvalidSpec = "invalid-spec", "`target: a/b/c`, a selector that is no valid label, or `role/dev*` in `deniedArns`",
            "Correct the field named.";
        InvalidSchema = "invalid-schema", "A schema that does not compile, or whose `$ref` is a URL",
            "Correct it, and keep what it refers to under `$defs`.";
        OutdatedCrds = "outdated-crds", "A `helm upgrade` without the new CRDs, which drop `mode: Revoke`",
            "Apply the release's `crds` folder, and then the objects again.";
        FormatChange = "format-change", "Changing a merged key from `Text` to `AwsAuthRoles`",
            "Remove the key from the spec, then add it again.";
        SecondMergeTarget = "second-merge-target", "Two MergeTargets for aws-auth", "Add the keys to the first.";
        OutsideNamespace = "outside-namespace", "A tenant's MergeTarget that names `kube-system/aws-auth`",
            "Name only your own namespace, or have an admin create it.";
        TooManyResources = "too-many-resources", "A 33rd MergeSource in a tenant namespace",
            "Remove or combine some.";
        MissingPermission = "missing-permission", "Creating a MergeTarget for an object that you cannot update",
            "Ask for the permission named.";
        MissingReference = "missing-reference", "A MergeSource whose MergeTarget or key does not exist",
            "Create it, or correct the name.";
        OpenPolicy = "open-policy", "An aws-auth MergeTarget without `allowedGroups`, `mode: Audit`, or `{namespace}-*`",
            "Tighten the policy as the message says.";
        NoEffect = "no-effect", "`allowedGroups` on a target other than aws-auth, or a misspelt annotation under `mergegate.io/`",
            "Remove the setting, or use what the message suggests.";
        NoLongerPasses = "no-longer-passes", "Tightening `allowedGroups` while a fragment uses another group",
            "Have that team mend its fragment; its entries stay meanwhile.";
        DormantSource = "dormant-source", "A MergeSource without `target.data`, which cmmc never merged",
            "Delete it before you switch, or set `target.data` if its fragments should count.";
        NotMerged = "not-merged", "A labelled ConfigMap that no MergeSource selects",
            "Correct the label or the key, or create what is missing.";
    }
    "SOPS" {
        Ciphertext = "ciphertext", "`ENC[AES256_GCM,...]` in a Secret, a ConfigMap or a HelmRelease's values",
            "Decrypt it first, or let a MergeSource with `decryption` do so.";
        SopsInvalid = "sops-invalid", "A SOPS file edited by hand", "Restore it, and edit it with sops.";
        NothingEncrypted = "nothing-encrypted", "An `encrypted_regex` that matches no key",
            "Correct the rule and encrypt again.";
        KeyUnreachable = "key-unreachable", "A missing key Secret, or KMS not answering",
            "Provide the key; the last good content stays meanwhile.";
        KeyNotAllowed = "key-not-allowed", "A KMS key or role that this namespace was not given",
            "Have it added with `--kms-key` or `--kms-role`.";
        KeyType = "key-type", "A file encrypted only for PGP", "Add an age or AWS KMS key with `sops updatekeys`.";
        SecretLeak = "secret-leak", "A decrypting or Secret source that feeds a ConfigMap",
            "Use a MergeTarget with `kind: Secret`.";
    }
    "SecretProviderClasses" {
        InvalidParameter = "invalid-parameter", "An Azure class without `tenantID`",
            "Add or correct the parameter named.";
        InvalidObject = "invalid-object", "`objectType: Secret` for `secret`", "Correct the field named.";
        InvalidSync = "invalid-sync", "`secretObjects` naming an object and not its alias",
            "Name the file that is mounted.";
    }
    "Requests and files" {
        ObjectLimit = "object-limit", "A `spec` that is a list of a hundred thousand maps", "Split the object up.";
        NotJudged = "not-judged", "A fragment that a kustomization patches or generates",
            "Check what is really applied, with `-k DIR`.";
        DefinedTwice = "defined-twice", "One fragment in both `fleet/prod` and `fleet/staging`",
            "Give one cluster's files at a time.";
        UnknownNamespace = "unknown-namespace", "A `namespaceSelector`, and no Namespace among the files",
            "Add the Namespace's manifest, or use `--cluster`.";
        UnreadableInput = "unreadable-input", "A file that is not YAML, or a path with no manifests",
            "Give `check` manifests in UTF-8, and `--exclude` the rest.";
    }
}
