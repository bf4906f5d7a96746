//! Azure Key Vault. `objects` is a map with one list, whose items are strings of YAML.

use super::item::{Fields, Item, Type};
use super::{Files, Material, Parameters, Provider, parse_bool};
use crate::finding::{Code, Finding, quote};
use crate::yaml::{self, Content, Node, Style};

const IDENTITIES: [&str; 3] = ["usePodIdentity", "useVMManagedIdentity", "useAzureTokenProxy"];
/// The provider takes these in any case.
const CLOUDS: [&str; 7] = [
    "AzurePublicCloud",
    "AzureUSGovernmentCloud",
    "AzureChinaCloud",
    "AzureGermanCloud",
    "AzureStackCloud",
    "AzureCloud",
    "AzureUSGovernment",
];
/// Versions beyond this are mounted too, but cannot be named in `secretObjects`.
const MOST_VERSIONS: i128 = 100;

pub struct Azure;

fn value<'a>(parameters: &'a Parameters, name: &str) -> &'a str {
    parameters.get(name).map_or("", |value| value.trim())
}

fn is_name(text: &str, lengths: std::ops::RangeInclusive<usize>) -> bool {
    lengths.contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
}

/// Where the parameters choose no identity, chooses the one that HyperShift does.
pub fn default_identity(parameters: &mut Parameters, client_id: &str) {
    let chosen = IDENTITIES.iter().any(|name| parse_bool(value(parameters, name)) == Some(true))
        || !value(parameters, "clientID").is_empty();
    if !chosen && !parameters.contains_key("useVMManagedIdentity") {
        for (name, value) in
            [("usePodIdentity", "false"), ("useVMManagedIdentity", "true"), ("userAssignedIdentityID", client_id)]
        {
            parameters.entry(name.into()).or_insert_with(|| value.into());
        }
    }
}

impl Provider for Azure {
    fn name(&self) -> &'static str {
        "azure"
    }

    fn parameters(&self) -> &'static [&'static str] {
        &[
            "keyvaultName",
            "tenantID",
            "tenantId",
            "cloudName",
            "cloudEnvFileName",
            "clientID",
            "userAssignedIdentityID",
            "usePodIdentity",
            "useVMManagedIdentity",
            "useAzureTokenProxy",
        ]
    }

    fn check_parameters(&self, parameters: &Parameters) -> Vec<(&'static str, String)> {
        let mut problems = Vec::new();
        if !is_name(value(parameters, "keyvaultName"), 3..=24) {
            problems.push((
                "keyvaultName",
                "keyvaultName must be the vault's name: 3 to 24 letters, digits or dashes".into(),
            ));
        }
        if value(parameters, "tenantID").is_empty() && value(parameters, "tenantId").is_empty() {
            problems.push(("tenantID", "tenantID or tenantId is required; add it".into()));
        }
        let flags = IDENTITIES.map(|name| {
            (name, Some(value(parameters, name)).filter(|text| !text.is_empty()).map_or(Some(false), parse_bool))
        });
        problems.extend(
            flags
                .iter()
                .filter(|(_, flag)| flag.is_none())
                .map(|(name, _)| (*name, format!("{name} must be \"true\" or \"false\""))),
        );
        if let chosen @ [_, second, ..] =
            flags.iter().filter(|(_, flag)| *flag == Some(true)).map(|(name, _)| *name).collect::<Vec<_>>().as_slice()
        {
            problems.push((second, format!("{} are true, and only one may be", chosen.join(" and "))));
        }
        let uses_token_proxy = parse_bool(value(parameters, "useAzureTokenProxy")) == Some(true);
        if uses_token_proxy && value(parameters, "clientID").is_empty() {
            problems.push(("useAzureTokenProxy", "useAzureTokenProxy needs the identity's clientID; add it".into()));
        }
        let cloud = value(parameters, "cloudName");
        if !cloud.is_empty() && !CLOUDS.iter().any(|known| known.eq_ignore_ascii_case(cloud)) {
            let known = CLOUDS[..5].join(", ");
            problems.push(("cloudName", format!("the provider knows no cloud {}; write one of {known}", quote(cloud))));
        }
        problems
    }

    fn allows_repeats(&self) -> bool {
        true
    }

    fn fields(&self) -> Fields {
        use Type::{Number, Text};
        &[
            ("objectName", Text),
            ("objectEncoding", Text),
            ("objectType", Text),
            ("objectAlias", Text),
            ("objectFormat", Text),
            ("objectVersion", Text),
            ("objectVersionHistory", Number),
            ("filePermission", Text),
        ]
    }

    fn check_item(&self, item: &mut Item<'_>, _: &Parameters) -> Files {
        let name = item.required("objectName");
        let kind = item.required("objectType");
        let alias = item.text("objectAlias");
        if !name.is_empty() && !is_name(&name, 1..=127) {
            item.error(
                "objectName",
                format!(
                    "objectName {} must be 1 to 127 letters, digits or dashes; use objectAlias for the file's name",
                    quote(&name)
                ),
            );
        }
        item.one_of("objectType", &["secret", "key", "cert"], false);
        item.one_of("objectEncoding", &["utf-8", "hex", "base64"], true);
        item.one_of("objectFormat", &["pem", "pfx"], true);
        if ["key", "cert"].contains(&kind.as_str())
            && (!item.text("objectEncoding").is_empty() || item.text("objectFormat").eq_ignore_ascii_case("pfx"))
        {
            item.error(
                "objectType",
                "objectEncoding and the format pfx work only with objectType secret; remove them".into(),
            );
        }
        let permission = item.text("filePermission");
        if !permission.is_empty() && !u32::from_str_radix(&permission, 8).is_ok_and(|mode| mode <= 0o777) {
            item.error(
                "filePermission",
                format!(
                    "filePermission {} is no octal mode, and would leave the file unreadable; write it as \"0644\"",
                    quote(&permission)
                ),
            );
        }
        if alias.contains("..") {
            item.error("objectAlias", format!("objectAlias {} may not hold ..", quote(&alias)));
        }
        let mut files = Files::one(if alias.is_empty() { &name } else { &alias });
        if let versions @ 2.. = item.number("objectVersionHistory") {
            files.mounted = vec![format!("{}/0", files.name)];
            files.possible =
                (1..versions.min(MOST_VERSIONS)).map(|version| format!("{}/{version}", files.name)).collect();
        }
        files.material = match kind.as_str() {
            "cert" => Some(Material::Certificate),
            "key" => Some(Material::PublicKey),
            _ => None,
        };
        // A certificate that is read as a secret may also come as two halves.
        if kind == "secret" {
            let halves: Vec<_> = files
                .mounted
                .iter()
                .chain(&files.possible)
                .flat_map(|file| [format!("{file}.crt"), format!("{file}.key")])
                .collect();
            files.possible.extend(halves);
        }
        files
    }

    fn items(&self, text: &str) -> Result<Vec<Node>, Finding> {
        let Some(root) = yaml::read_one(text)? else { return Ok(Vec::new()) };
        let array = root
            .get("array")
            .filter(|array| root.fields().len() == 1 && (array.is_null() || array.as_list().is_some()));
        let array = array.ok_or_else(|| {
            Finding::error(Code::NotAList, "objects must be \"array:\" with a list under it, or nothing is mounted")
                .line(root.line)
        })?;
        // Each item is a document of its own, so the reader's limit would not hold for all of them together.
        let mut nodes = 0;
        let inner = |item: &Node| {
            let text = item.spelling().ok_or_else(|| {
                Finding::error(Code::WrongType, "each item of array must be a string of YAML; begin it with \"- |\"")
                    .line(item.line)
            })?;
            let in_block = matches!(item.content, Content::Scalar(_, Style::Literal));
            let line = |inner: u32| if in_block { item.line + inner } else { item.line };
            let mut node = yaml::read_one(text)
                .map_err(|error| Finding::from(error.clone()).line(line(error.line)))?
                .unwrap_or_else(|| Node::plain(""));
            nodes += node.nodes();
            if nodes > yaml::MOST_NODES {
                return Err(yaml::too_many_nodes(item.line).into());
            }
            node.move_lines(&line);
            Ok(node)
        };
        array.as_list().unwrap_or_default().iter().map(inner).collect()
    }

    fn complete(&self, fields: &mut Vec<(&'static str, Node)>) {
        let given = |fields: &[(&str, Node)], name: &str| {
            fields
                .iter()
                .find(|(known, _)| *known == name)
                .map(|(_, value)| value.spelling().unwrap_or_default().to_owned())
        };
        if given(fields, "objectType").is_none() {
            fields.push(("objectType", Node::text("secret")));
        }
        if given(fields, "objectType").as_deref() == Some("secret") && given(fields, "objectEncoding").is_none() {
            fields.push(("objectEncoding", Node::text("utf-8")));
        }
    }

    /// With `write_list`, this is HyperShift's layout to the byte.
    fn write_item(&self, item: &Node) -> String {
        yaml::write_item(&Node::text(yaml::write(item))).lines().map(|line| format!("  {line}\n")).collect()
    }

    fn write_list(&self, items: String) -> String {
        if items.is_empty() { "\narray: []\n".into() } else { format!("\narray:\n{items}") }
    }
}
