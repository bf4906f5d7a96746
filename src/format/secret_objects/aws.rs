//! AWS Secrets Manager and Parameter Store.

use super::item::Type::{List, Map, Text};
use super::item::{Fields, Item, text_of};
use super::{Files, Parameters, Provider, parse_bool};
use crate::finding::quote;
use crate::yaml::Node;

const JMES_PATH: Fields = &[("path", Text), ("objectAlias", Text), ("filePermission", Text)];
const FAILOVER: Fields = &[("objectName", Text), ("objectVersion", Text), ("objectVersionLabel", Text)];

/// The parser recurses once for each bracket, so a longer expression could overflow the stack.
const LONGEST_PARSED_PATH: usize = 200;

pub struct Aws;

fn given<'a>(parameters: &'a Parameters, name: &str) -> Option<&'a str> {
    parameters.get(name).map(String::as_str).filter(|value| !value.is_empty())
}

impl Provider for Aws {
    fn name(&self) -> &'static str {
        "aws"
    }

    fn parameters(&self) -> &'static [&'static str] {
        &["region", "failoverRegion", "pathTranslation", "usePodIdentity", "preferredAddressType"]
    }

    fn check_parameters(&self, parameters: &Parameters) -> Vec<(&'static str, String)> {
        type Holds<'a> = &'a dyn Fn(&str) -> bool;
        let rules: [(_, Holds<'_>, _); 3] = [
            (
                "pathTranslation",
                &|text| text.len() == 1 || text.eq_ignore_ascii_case("false"),
                "one character or \"False\"",
            ),
            ("usePodIdentity", &|text| parse_bool(text).is_some(), "\"true\" or \"false\""),
            ("failoverRegion", &|text| given(parameters, "region") != Some(text), "another region than region"),
        ];
        rules
            .into_iter()
            .filter(|(name, holds, _)| given(parameters, name).is_some_and(|text| !holds(text)))
            .map(|(name, _, wanted)| (name, format!("{name} must be {wanted}")))
            .collect()
    }

    fn fields(&self) -> Fields {
        &[
            ("objectName", Text),
            ("objectType", Text),
            ("objectAlias", Text),
            ("objectVersion", Text),
            ("objectVersionLabel", Text),
            ("filePermission", Text),
            ("jmesPath", List(JMES_PATH)),
            ("failoverObject", Map(FAILOVER)),
        ]
    }

    fn reads_as_json(&self) -> bool {
        true
    }

    fn check_item(&self, item: &mut Item<'_>, parameters: &Parameters) -> Files {
        let name = item.required("objectName");
        let alias = item.text("objectAlias");
        item.one_of("objectType", &["secretsmanager", "ssmparameter"], false);
        let version = item.text("objectVersion");
        check_name(
            item,
            "objectName",
            &name,
            given(parameters, "region"),
            !version.is_empty() && !item.text("objectVersionLabel").is_empty(),
        );
        if let Some(failover) =
            item.node("failoverObject").cloned().filter(|failover| failover.get("objectName").is_some())
        {
            let field = |name| text_of(failover.get(name));
            let region = given(parameters, "failoverRegion");
            check_name(
                item,
                "failoverObject",
                &field("objectName"),
                region,
                !version.is_empty() && !field("objectVersionLabel").is_empty(),
            );
            if alias.is_empty() || region.is_none() || field("objectVersion") != version {
                item.error(
                    "failoverObject",
                    "failoverObject needs an objectAlias, the parameter failoverRegion and the same objectVersion"
                        .into(),
                );
            }
        }
        let file = |name: &str| match given(parameters, "pathTranslation").unwrap_or("_") {
            off if off.eq_ignore_ascii_case("false") => name.trim_start_matches('/').to_owned(),
            translation => name.replace('/', translation),
        };
        let mut files = Files::one(&file(if alias.is_empty() { &name } else { &alias }));
        let extracts = item.node("jmesPath").and_then(Node::as_list).unwrap_or_default().to_vec();
        for extract in &extracts {
            match ["path", "objectAlias"].map(|name| text_of(extract.get(name))) {
                [path, alias] if !path.is_empty() && !alias.is_empty() => {
                    check_path(item, extract, &path);
                    files.mounted.push(file(&alias));
                }
                _ => item.error("jmesPath", "each item of jmesPath needs a path and an objectAlias".into()),
            }
        }
        let permissions =
            extracts.iter().map(|extract| text_of(extract.get("filePermission"))).chain([item.text("filePermission")]);
        for permission in permissions
            .filter(|text| !text.is_empty() && (text.len() != 4 || !text.bytes().all(|b| (b'0'..=b'7').contains(&b))))
        {
            item.error(
                "filePermission",
                format!("filePermission {} must be four octal digits, such as \"0644\"", quote(&permission)),
            );
        }
        files
    }
}

fn check_path(item: &mut Item<'_>, extract: &Node, path: &str) {
    if path.len() > LONGEST_PARSED_PATH || jmespath::parse(path).is_ok() {
        return;
    }
    let is_name = path.chars().all(|c| c.is_alphanumeric() || "-_./:@ ".contains(c));
    let fix = if is_name {
        format!("for a key of that name, write path: '\"{path}\"'")
    } else {
        "correct it, and put each key that is more than letters, digits and _ in double quotes".to_owned()
    };
    item.error_on_line(extract.line, format!("path {} is no valid JMESPath; {fix}", quote(path)));
}

/// `pinned_twice` says that both a version and a version label are given.
fn check_name(item: &mut Item<'_>, field: &str, name: &str, region: Option<&str>, pinned_twice: bool) {
    let kind = item.text("objectType");
    let parts = name.splitn(6, ':').collect::<Vec<_>>();
    let (service, in_region) = match parts.as_slice() {
        ["arn", _, service @ ("secretsmanager" | "ssm"), in_region, _, _] => {
            (service.replace("ssm", "ssmparameter"), Some(*in_region))
        }
        ["arn", _, ..] => {
            return item.error(field, format!("{} is not the ARN of a secret or a parameter", quote(name)));
        }
        _ if kind.is_empty() && !name.is_empty() => {
            return item.error(
                field,
                format!("{} is no ARN, so it needs an objectType: secretsmanager or ssmparameter", quote(name)),
            );
        }
        _ => (kind.clone(), None),
    };
    if !kind.is_empty() && kind != service {
        item.error("objectType", format!("objectType must be {service} for {}", quote(name)));
    }
    if let Some((_, region)) = in_region.zip(region).filter(|(own, wanted)| own != wanted) {
        item.error(field, format!("{} is not in the class's region, {}", quote(name), quote(region)));
    }
    if service == "ssmparameter" && pinned_twice {
        item.error("objectVersion", "a parameter takes objectVersion or objectVersionLabel, not both".into());
    }
}
