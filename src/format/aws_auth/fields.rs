//! Checks one aws-auth entry field by field, and rebuilds it in the form that we write.

use compact_str::CompactString;

use crate::access::arn::{self, Arn, Principal};
use crate::access::{Grant, List, MASTERS, NODES, permission_set, template};
use crate::finding::{Code, Finding, any_error, is_full, nearest, printable, quote};
use crate::text::ascii::{all_bytes, is_graphic};
use crate::yaml::{Content, Node, Style};

pub const BY_NAME: &str = "permissionSet";
const SSO_FIELDS: [&str; 3] = ["permissionSetName", "accountID", "partition"];

/// The groups that Kubernetes and EKS give a meaning to.
const BUILT_IN_GROUPS: [&str; 9] = [
    MASTERS,
    NODES,
    "system:bootstrappers",
    "system:node-proxier",
    "system:authenticated",
    "system:unauthenticated",
    "system:serviceaccounts",
    "system:monitoring",
    "eks:kube-proxy-windows",
];

/// Where an entry stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Fragment,
    /// In aws-auth itself, where other tools may leave fields of their own.
    Target,
}

/// The entry's meaning and its tidy node, unless it has an error.
pub fn check(list: List, origin: Origin, item: &Node, findings: &mut Vec<Finding>) -> Option<(Grant, Node)> {
    if is_full(findings) {
        return None;
    }
    let before = findings.len();
    let mut checker = Checker { list, origin, findings };
    let checked = if list == List::Accounts {
        checker.account(item).map(|id| (Grant::account(id), text_at(id, item)))
    } else {
        checker.entry(item)
    };
    if any_error(&findings[before..]) { None } else { checked }
}

pub fn text_at(text: &str, source: &Node) -> Node {
    Node { line: source.line, ..Node::text(text) }
}

struct Checker<'a> {
    list: List,
    origin: Origin,
    findings: &'a mut Vec<Finding>,
}

impl Checker<'_> {
    fn error<T>(&mut self, code: Code, at: &Node, message: String) -> Option<T> {
        self.findings.push(Finding::error(code, message).line(at.line));
        None
    }

    fn warn(&mut self, code: Code, at: &Node, message: String) {
        self.findings.push(Finding::warning(code, message).line(at.line));
    }

    fn entry(&mut self, item: &Node) -> Option<(Grant, Node)> {
        let arn_field = self.list.arn_field();
        if !item.is_map() {
            let fix =
                if item.as_list().is_some() { "remove the extra dash" } else { "write each field as \"name: value\"" };
            return self.error(
                Code::WrongType,
                item,
                format!(
                    "an entry must be a map with {arn_field}, username and groups, but this is {}; {fix}",
                    item.shape()
                ),
            );
        }
        // A field that is not known here gets the name of the first, which always matches before it.
        let sso_field = if self.list == List::Roles { "sso" } else { arn_field };
        let name_field = if self.list == List::Roles && self.origin == Origin::Fragment { BY_NAME } else { arn_field };
        let [arn, username, groups, userid, sso, by_name] =
            self.fields(item, [arn_field, "username", "groups", "userid", sso_field, name_field]);
        let mut grant = Grant {
            list: self.list,
            arn: String::new(),
            username: CompactString::default(),
            groups: Vec::new(),
            sso: sso.is_some(),
            full_arn: None,
        };
        let mut tidy = Vec::with_capacity(3);
        match (arn, sso) {
            _ if let Some(node) = by_name => {
                grant.arn = self.permission_set(node, arn.or(sso).is_some()).unwrap_or_default();
                tidy.push((arn_field, text_at(&grant.arn, node)));
            }
            (Some(node), None) => {
                grant.arn = self.arn(node).unwrap_or_default().to_owned();
                tidy.push((arn_field, text_at(&grant.arn, node)));
            }
            (None, Some(node)) => tidy.extend(self.sso(node, &mut grant).map(|node| ("sso", node))),
            (Some(_), Some(node)) => self
                .error(Code::InvalidSso, node, "an entry with both rolearn and sso is dropped; keep one".into())
                .unwrap_or(()),
            (None, None) => self
                .error(
                    Code::MissingArn,
                    item,
                    format!("the entry has no {arn_field} and would be dropped; add one, or remove a stray dash"),
                )
                .unwrap_or(()),
        }
        match username.filter(|node| !node.is_null() && node.as_text() != Some("")) {
            Some(node) => {
                grant.username = self.name("username", node).unwrap_or_default().into();
                tidy.push(("username", text_at(&grant.username, node)));
            }
            None if grant.arn.is_empty() => {}
            None => self.warn(
                Code::MissingUsername,
                item,
                format!("{} has no username, so audit logs cannot say who acted; add one", quote(&grant.arn)),
            ),
        }
        if let Some(node) = groups.filter(|node| !node.is_null()) {
            let names = self.groups(node);
            grant.groups = names.iter().map(|name| name.spelling().unwrap_or_default().into()).collect();
            tidy.extend((!names.is_empty()).then(|| ("groups", Node { line: node.line, ..Node::list(names) })));
        }
        if let Some(node) = userid {
            self.warn(Code::IgnoredField, node, "userid plays no part in matching aws-auth entries; remove it".into());
        }
        if grant.username.starts_with("system:node:") && !grant.has_group(NODES) {
            self.error::<()>(
                Code::NodeGroups,
                item,
                format!(
                    "{} maps nodes without the group {NODES}, so they cannot join; add it and system:bootstrappers",
                    quote(&grant.arn)
                ),
            );
        }
        Some((grant, Node { line: item.line, ..Node::map(tidy) }))
    }

    /// The value of each known field. Unknown, repeated and miscapitalised ones are reported.
    fn fields<'n, const N: usize>(&mut self, map: &'n Node, known: [&'static str; N]) -> [Option<&'n Node>; N] {
        let mut values = [None; N];
        let mut written = [false; N];
        let fields = map.fields();
        let is_given = |name: &str| {
            fields.iter().any(|field| field.key.spelling().is_some_and(|own| own.eq_ignore_ascii_case(name)))
        };
        for field in &fields {
            if is_full(self.findings) {
                break;
            }
            let name = field.key.spelling().unwrap_or_default();
            let Some(index) = known.iter().position(|known| known.eq_ignore_ascii_case(name)) else {
                self.findings.push(self.unknown_field(name, &known, is_given).line(field.key.line));
                continue;
            };
            if name != known[index] {
                self.warn(
                    Code::FieldCase,
                    field.key,
                    format!("some releases do not read {}; write {}", quote(name), quote(known[index])),
                );
            }
            if written[index] {
                let fix = if field.inherited {
                    "put << before the entry's own fields"
                } else {
                    "remove one, or add the dash that starts the next entry"
                };
                self.error::<()>(
                    Code::RepeatedField,
                    field.key,
                    format!("{} is given twice and only the last counts; {fix}", known[index]),
                );
            }
            written[index] |= !field.inherited;
            values[index] = Some(field.value);
        }
        values
    }

    /// In aws-auth itself a field that is no slip for a known one loses nothing, so it only draws a warning.
    fn unknown_field(&self, name: &str, known: &[&'static str], is_given: impl Fn(&str) -> bool) -> Finding {
        let arn_field = self.list.arn_field();
        let did_you_mean = |meant: &str| format!("did you mean {}?", quote(meant));
        let (fix, is_slip) = match name.to_ascii_lowercase().as_str() {
            "rolearn" | "sso" => ("roles belong under mapRoles, and users take userarn".into(), !is_given(arn_field)),
            "userarn" => ("users belong under mapUsers, and roles take rolearn".into(), !is_given(arn_field)),
            "permissionset" if self.origin == Origin::Target => {
                ("only a fragment can name a permission set; aws-auth itself needs the rolearn".into(), true)
            }
            "permissionset" => ("a permission set is a role, and belongs under mapRoles".into(), true),
            "permissionsets" | "permissionsetname" => (did_you_mean(BY_NAME), true),
            "arn" | "role" => (did_you_mean(arn_field), !is_given(arn_field)),
            "user" | "name" => (did_you_mean("username"), !is_given("username")),
            _ => match nearest(name, known.iter().copied()) {
                Some(meant) => (did_you_mean(meant), true),
                // A lost space or line break glues a field to what stands beside it.
                None => (format!("the fields are {}", known[..3].join(", ")), name.contains([':', ' '])),
            },
        };
        let finding = Finding::error(Code::UnknownField, format!("unknown field {}; {fix}", quote(name)));
        if self.origin == Origin::Target && !is_slip { finding.softened() } else { finding }
    }

    fn text<'n>(&mut self, what: &str, node: &'n Node) -> Option<&'n str> {
        let message = match (node.as_text(), node.spelling()) {
            (Some(text), _) => return Some(text),
            (_, Some("")) => format!("{what} is empty; give it a value or remove it"),
            (_, Some(spelling)) => format!(
                "{what} {} is read as {}, not as text; quote it: {}",
                printable(spelling),
                if node.is_null() { "null" } else { node.shape() },
                quote(spelling)
            ),
            _ if node.is_map() => {
                format!("{what} must be text, but this is a map; quote a value that begins with {{{{ or holds \": \"")
            }
            _ => format!("{what} must be text, but this is a list; give one value"),
        };
        self.error(Code::WrongType, node, message)
    }

    fn arn<'n>(&mut self, node: &'n Node) -> Option<&'n str> {
        let field = self.list.arn_field();
        if node.is_null() || node.as_text() == Some("") {
            return self.error(
                Code::MissingArn,
                node,
                format!("{field} is empty, so the entry would be dropped; fill it in"),
            );
        }
        let text = self.text(field, node).filter(|text| self.filled_in(field, text, node))?;
        let arn = match Arn::parse(text) {
            Ok(arn) => arn,
            Err(mut why) => {
                if self.origin == Origin::Fragment && self.list == List::Roles && arn::names_a_permission_set(text) {
                    why += ", or write permissionSet: NAME in place of rolearn";
                }
                return self.error(Code::InvalidArn, node, format!("{field} {}: {why}", quote(text)));
            }
        };
        if let Some(why) = arn.missing_suffix() {
            let message = format!("{field} {}: {why}", quote(text));
            match self.origin {
                Origin::Fragment => return self.error(Code::InvalidArn, node, message + ", or use permissionSet"),
                // The authenticator reads it, and it harms no other entry.
                Origin::Target => self.warn(Code::InvalidArn, node, message),
            }
        }
        let home = if arn.principal == Principal::Role { List::Roles } else { List::Users };
        if home != self.list {
            self.error::<()>(
                Code::WrongList,
                node,
                format!("{} belongs under {}, as {}; move it there", quote(text), home.key(), home.arn_field()),
            );
        }
        Some(text)
    }

    /// The stand-in for its role.
    fn permission_set(&mut self, node: &Node, has_another_principal: bool) -> Option<String> {
        let name = self.text(BY_NAME, node).filter(|text| self.filled_in(BY_NAME, text, node))?;
        let why = if has_another_principal {
            "it takes the place of rolearn; keep one".to_owned()
        } else if let Some(meant) = permission_set::of_role(&format!(":role/{name}")) {
            format!("that is its role; write {meant}")
        } else if !arn::is_permission_set_name(name) {
            "give its name as Identity Center shows it, of 1 to 32 letters, digits or _+=,.@-".to_owned()
        } else {
            return Some(permission_set::stand_in(name));
        };
        self.error(Code::InvalidPermissionSet, node, format!("{BY_NAME} {}: {why}", quote(name)))
    }

    fn filled_in(&mut self, what: &str, text: &str, node: &Node) -> bool {
        let suspect = !all_bytes(text, |b| b != b'<' && b != b'$');
        let placeholder = suspect
            && (text.find('<').is_some_and(|open| text[open..].contains('>'))
                || text.contains("${")
                || text.contains("$("));
        if placeholder {
            self.error::<()>(
                Code::Placeholder,
                node,
                format!("{what} {} holds a placeholder; fill in the real value", quote(text)),
            );
        }
        !placeholder
    }

    /// A username or a group.
    fn name<'n>(&mut self, what: &str, node: &'n Node) -> Option<&'n str> {
        let text = self.text(what, node).filter(|text| self.filled_in(what, text, node))?;
        if matches!(node.content, Content::Scalar(_, Style::Plain)) && node.end_line > node.line {
            return self.error(
                Code::FoldedValue,
                node,
                format!("the next line is folded into the {what} {}; fix its indent", quote(text)),
            );
        }
        if text.is_empty() || text.trim() != text || (!is_graphic(text) && text.chars().any(is_invisible)) {
            return self.error(
                Code::InvalidName,
                node,
                format!("{what} {} is empty, or holds outer spaces or an invisible character; retype it", quote(text)),
            );
        }
        template::check(text)
            .map_or_else(|why| self.error(Code::InvalidTemplate, node, format!("{what} {why}")), |()| Some(text))
    }

    fn groups(&mut self, node: &Node) -> Vec<Node> {
        let Some(items) = node.as_list() else {
            self.error::<()>(
                Code::WrongType,
                node,
                format!(
                    "groups must be a list, but this is {}; write [name], or \"- name\" on a line of its own",
                    node.shape()
                ),
            );
            return Vec::new();
        };
        let group = |item: &Node| {
            if is_full(self.findings) {
                return None;
            }
            let name = self.name("group", item)?;
            if name.contains(", ") {
                self.warn(
                    Code::JoinedGroups,
                    item,
                    format!("{} is one group; give each group its own list item", quote(name)),
                );
            }
            if let Some(meant) = misspelt_built_in_group(name) {
                let message = format!("{} is no built-in group; did you mean {}?", quote(name), quote(meant));
                self.warn(Code::MisspeltGroup, item, message);
            }
            Some(text_at(name, item))
        };
        let mut names = Vec::with_capacity(items.len());
        names.extend(items.iter().filter_map(group));
        names
    }

    /// An account ID counts as spelt, so that bare digits keep their leading zeros.
    fn account<'n>(&mut self, node: &'n Node) -> Option<&'n str> {
        match node.spelling() {
            Some(id) if arn::is_account(id) => Some(id),
            Some(id) => {
                self.error(Code::InvalidAccount, node, format!("the account ID {} must be 12 digits", quote(id)))
            }
            None => self.error(
                Code::WrongType,
                node,
                format!("an account must be a 12-digit ID, but this is {}; write - \"111122223333\"", node.shape()),
            ),
        }
    }

    fn sso(&mut self, node: &Node, grant: &mut Grant) -> Option<Node> {
        let [Some(name_node), Some(account_node), partition_node] = self.fields(node, SSO_FIELDS) else {
            return self.error(Code::InvalidSso, node, "sso must be a map with permissionSetName and accountID".into());
        };
        let name = self.text("permissionSetName", name_node)?;
        let account = self.text("accountID", account_node).and_then(|_| self.account(account_node))?;
        let partition = partition_node.map_or(Some("aws"), |node| self.text("partition", node))?;
        if !arn::is_name(name, 32) || !arn::PARTITIONS.contains(&partition) {
            return self.error(
                Code::InvalidSso,
                node,
                "sso needs a permissionSetName of 1 to 32 letters, digits or _+=,.@- and a known partition".into(),
            );
        }
        self.warn(
            Code::SsoGate,
            node,
            "sso entries match only behind a feature gate that is off by default; prefer permissionSet, or the role's rolearn".into(),
        );
        grant.arn = sso_pattern(partition, account, name);
        let values = [Some(name), Some(account), partition_node.map(|_| partition)];
        let fields =
            SSO_FIELDS.into_iter().zip(values).filter_map(|(field, value)| Some((field, text_at(value?, node))));
        Some(Node { line: node.line, ..Node::map(fields) })
    }
}

fn misspelt_built_in_group(name: &str) -> Option<&'static str> {
    // Every group of every review passes here, and nearly all fail these two quick tests.
    let may_be_meant = |known: &&str| {
        known.len().abs_diff(name.len()) <= 2
            && name.get(..1).is_some_and(|first| first.eq_ignore_ascii_case(&known[..1]))
    };
    if BUILT_IN_GROUPS.contains(&name) {
        return None;
    }
    let mut candidates = BUILT_IN_GROUPS.into_iter().filter(may_be_meant);
    candidates.find(|known| strsim::damerau_levenshtein(&name.to_lowercase(), known) <= 2)
}

pub fn sso_pattern(partition: &str, account: &str, permission_set: &str) -> String {
    format!("arn:{partition}:iam::{account}:role/AWSReservedSSO_{permission_set}_*")
}

/// What Rust would escape, but for accents, which it escapes only at the start of a text.
fn is_invisible(c: char) -> bool {
    if c.is_ascii() { c.is_ascii_control() } else { format!("a{c}").escape_debug().count() > 2 }
}
