//! The operations, as they look on the wire.

use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::http::{Reply, Request};
use super::rules::{check_names, check_principal, default_username, invalid};
use super::state::{ACCOUNT, CLUSTER, Entry, State};

const MOST_ENTRIES: usize = 3000;
const PAGE: usize = 100;

pub struct Operation {
    pub name: &'static str,
    pub principal: String,
}

impl Operation {
    pub fn of(request: &Request) -> Self {
        let path: Vec<_> = request.path.iter().map(String::as_str).collect();
        let parameter = |name: &str| request.parameters.get(name).map_or("", String::as_str);
        let (name, principal) = match (request.method.as_str(), &path[..]) {
            ("POST", [""]) if parameter("Action") == "GetRole" => ("GetRole", parameter("RoleName")),
            ("POST", [""]) if parameter("Action") == "GetUser" => ("GetUser", parameter("UserName")),
            ("POST", [""]) if parameter("Action") == "ListRoles" => ("ListRoles", ""),
            ("GET", ["federation", "credentials"]) => ("GetRoleCredentials", parameter("role_name")),
            ("GET", ["clusters", _]) => ("DescribeCluster", ""),
            ("GET", ["clusters", _, "access-entries"]) => ("ListAccessEntries", ""),
            ("POST", ["clusters", _, "access-entries"]) => ("CreateAccessEntry", text(&request.body["principalArn"])),
            ("GET", ["clusters", _, "access-entries", arn]) => ("DescribeAccessEntry", *arn),
            ("POST", ["clusters", _, "access-entries", arn]) => ("UpdateAccessEntry", *arn),
            ("DELETE", ["clusters", _, "access-entries", arn]) => ("DeleteAccessEntry", *arn),
            ("GET", ["clusters", _, "access-entries", arn, "access-policies"]) => {
                ("ListAssociatedAccessPolicies", *arn)
            }
            ("POST", ["clusters", _, "access-entries", arn, "access-policies"]) => ("AssociateAccessPolicy", *arn),
            ("DELETE", ["clusters", _, "access-entries", arn, "access-policies", _]) => {
                ("DisassociateAccessPolicy", *arn)
            }
            ("POST", ["tags", arn]) => ("TagResource", *arn),
            ("DELETE", ["tags", arn]) => ("UntagResource", *arn),
            _ => ("Unknown", ""),
        };
        Self { name, principal: principal.to_owned() }
    }

    pub fn answer(&self, request: &Request, state: &mut State) -> Reply {
        // Identity Center takes a token, and no signature.
        if self.name == "GetRoleCredentials" {
            let credentials = json!({"accessKeyId": "sso", "secretAccessKey": "sso", "sessionToken": "sso", "expiration": 4_102_444_800_000u64});
            return Reply::new(200, json!({"roleCredentials": credentials}));
        }
        let service = if ["GetRole", "GetUser", "ListRoles"].contains(&self.name) { "iam" } else { "eks" };
        if self.name == "Unknown" || !request.authorization.contains(&format!("/{service}/aws4_request")) {
            return Reply::error(403, "AccessDeniedException", "unknown operation, or not signed for this service");
        }
        if self.name == "ListRoles" {
            return list_roles(request, state);
        }
        if service == "iam" {
            return get_from_iam(state, &self.name["Get".len()..], &self.principal);
        }
        self.answer_as_eks(request, state).map_or_else(|error| error, |body| Reply::new(200, body))
    }

    fn answer_as_eks(&self, request: &Request, state: &mut State) -> Result<Value, Reply> {
        let is_about_tags = request.path[0] == "tags";
        let mode = state.mode.filter(|_| is_about_tags || request.path[1] == CLUSTER).ok_or_else(not_found)?;
        let principal = self.principal.as_str();
        match self.name {
            "DescribeCluster" => Ok(json!({"cluster": {
                "name": CLUSTER,
                "arn": format!("arn:aws:eks:us-east-1:{}:cluster/{CLUSTER}", state.account),
                "status": if state.reported_mode.is_some() { "UPDATING" } else { "ACTIVE" },
                "endpoint": state.endpoint,
                "certificateAuthority": {"data": BASE64_STANDARD.encode(&state.certificate)},
                "identity": {"oidc": {"issuer": state.issuer}},
                "accessConfig": {"authenticationMode": state.reported_mode.unwrap_or(mode)},
            }})),
            _ if mode == "CONFIG_MAP" => {
                let message = "The cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP] to perform this operation.";
                Err(Reply::error(400, "InvalidRequestException", message))
            }
            "ListAccessEntries" => {
                let after = request.parameters.get("nextToken").map_or("", String::as_str);
                let mut page: Vec<_> = state.visible().into_keys().filter(|arn| *arn > after).collect();
                let token = (page.len() > PAGE).then(|| page[PAGE - 1]);
                page.truncate(PAGE);
                Ok(json!({"accessEntries": page, "nextToken": token}))
            }
            "DescribeAccessEntry" => Ok(described(principal, state.visible().get(principal).ok_or_else(not_found)?)),
            "ListAssociatedAccessPolicies" => {
                let policies = &state.visible().get(principal).copied().ok_or_else(not_found)?.policies;
                let item = |(arn, scope)| json!({"policyArn": arn, "accessScope": {"type": scope}});
                Ok(json!({"associatedAccessPolicies": Vec::from_iter(policies.iter().map(item))}))
            }
            "CreateAccessEntry" => create(state, principal, &request.body),
            _ if is_about_tags => self.change_tags(request, state),
            _ => self.change(request, state),
        }
    }

    fn change(&self, request: &Request, state: &mut State) -> Result<Value, Reply> {
        let mut entry = state.entries.get(&self.principal).ok_or_else(not_found)?.clone();
        let body = &request.body;
        match self.name {
            "DeleteAccessEntry" => {
                state.write(&self.principal, None);
                return Ok(json!({}));
            }
            "UpdateAccessEntry" => set_names(&mut entry, body),
            "AssociateAccessPolicy" => {
                let (policy, scope) = (text(&body["policyArn"]), text(&body["accessScope"]["type"]));
                if !policy.starts_with("arn:aws:eks::aws:cluster-access-policy/")
                    || !["cluster", "namespace"].contains(&scope)
                {
                    return Err(invalid("The specified policyArn or accessScope is invalid."));
                }
                entry.policies.insert(policy.into(), scope.into());
            }
            _ => drop(entry.policies.remove(&request.path[5]).ok_or_else(not_found)?),
        }
        check_names(&entry)?;
        let answer = described(&self.principal, &entry);
        state.write(&self.principal, Some(entry));
        Ok(answer)
    }

    fn change_tags(&self, request: &Request, state: &mut State) -> Result<Value, Reply> {
        let found = state.entries.iter().find(|(arn, entry)| entry_arn(arn, entry) == self.principal);
        let (principal, entry) = found.ok_or_else(|| Reply::error(404, "NotFoundException", "no such resource"))?;
        let (principal, mut entry) = (principal.clone(), entry.clone());
        match request.parameters.get("tagKeys") {
            Some(key) => drop(entry.tags.remove(key)),
            None => add_tags(&mut entry, &request.body["tags"])?,
        }
        state.write(&principal, Some(entry));
        Ok(json!({}))
    }
}

fn create(state: &mut State, principal: &str, body: &Value) -> Result<Value, Reply> {
    let token = text(&body["clientRequestToken"]);
    if let Some(existing) = state.entries.get(principal) {
        if !token.is_empty() && existing.token == token {
            return Ok(described(principal, existing));
        }
        let message = "The specified access entry resource is already in use on this cluster.";
        return Err(Reply::error(409, "ResourceInUseException", message));
    }
    if state.entries.len() >= MOST_ENTRIES {
        return Err(Reply::error(400, "ResourceLimitExceededException", "too many access entries"));
    }
    check_principal(state, principal)?;
    let kind = body["type"].as_str().unwrap_or("STANDARD").into();
    let mut entry = Entry { kind, token: token.into(), ..Entry::new("", &[]) };
    set_names(&mut entry, body);
    check_names(&entry)?;
    if !body["tags"].is_null() {
        add_tags(&mut entry, &body["tags"])?;
    }
    let answer = described(principal, &entry);
    state.write(principal, Some(entry));
    Ok(answer)
}

/// A field that is left out goes back to its default.
fn set_names(entry: &mut Entry, body: &Value) {
    entry.username = text(&body["username"]).into();
    entry.groups = body["kubernetesGroups"].as_array().into_iter().flatten().map(|group| text(group).into()).collect();
}

fn add_tags(entry: &mut Entry, tags: &Value) -> Result<(), Reply> {
    let tags = tags.as_object().filter(|tags| !tags.is_empty()).ok_or_else(|| invalid("tags must not be empty"))?;
    entry.tags.extend(tags.iter().map(|(key, value)| (key.clone(), text(value).into())));
    Ok(())
}

fn described(principal: &str, entry: &Entry) -> Value {
    let username = if entry.username.is_empty() { default_username(principal) } else { entry.username.clone() };
    json!({"accessEntry": {
        "clusterName": CLUSTER,
        "principalArn": principal,
        "accessEntryArn": entry_arn(principal, entry),
        "type": entry.kind,
        "username": username,
        "kubernetesGroups": entry.groups,
        "tags": entry.tags,
        "createdAt": age(entry).as_secs_f64(),
    }})
}

fn entry_arn(principal: &str, entry: &Entry) -> String {
    let name = principal.rsplit('/').next().unwrap_or_default();
    format!("arn:aws:eks:us-east-1:{ACCOUNT}:access-entry/{CLUSTER}/role/{ACCOUNT}/{name}/{:x}", age(entry).as_nanos())
}

fn age(entry: &Entry) -> std::time::Duration {
    entry.created.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

/// `kind` is `Role` or `User`.
fn get_from_iam(state: &State, kind: &str, name: &str) -> Reply {
    let Some((arn, created)) = state.in_iam(&kind.to_lowercase(), name) else {
        return Reply::new(
            404,
            "<ErrorResponse><Error><Code>NoSuchEntity</Code><Message>no such role</Message></Error></ErrorResponse>",
        );
    };
    let created = humantime::format_rfc3339_seconds(created);
    let fields = format!(
        "<Path>/</Path><{kind}Name>{name}</{kind}Name><{kind}Id>ID</{kind}Id><Arn>{arn}</Arn><CreateDate>{created}</CreateDate>"
    );
    let result = format!("<Get{kind}Result><{kind}>{fields}</{kind}></Get{kind}Result>");
    Reply::new(200, format!("<Get{kind}Response>{result}</Get{kind}Response>"))
}

/// IAM may give fewer than were asked for, and this always does.
fn list_roles(request: &Request, state: &State) -> Reply {
    let parameter = |name: &str| request.parameters.get(name).map_or("", String::as_str);
    let path = format!(":role{}", parameter("PathPrefix"));
    let mut arns: Vec<_> = state.roles.values().flatten().map(|(arn, _)| arn.as_str()).collect();
    arns.retain(|arn| arn.contains(&path) && *arn > parameter("Marker"));
    arns.sort_unstable();
    let more = match arns.get(PAGE - 1).filter(|_| arns.len() > PAGE) {
        Some(last) => format!("<IsTruncated>true</IsTruncated><Marker>{last}</Marker>"),
        None => "<IsTruncated>false</IsTruncated>".to_owned(),
    };
    let mut members = String::new();
    for arn in arns.iter().take(PAGE) {
        let name = arn.rsplit('/').next().unwrap_or_default();
        members += &format!(
            "<member><Path>/</Path><RoleName>{name}</RoleName><RoleId>ID</RoleId><Arn>{arn}</Arn><CreateDate>1970-01-01T00:00:00Z</CreateDate></member>"
        );
    }
    Reply::new(
        200,
        format!(
            "<ListRolesResponse><ListRolesResult>{more}<Roles>{members}</Roles></ListRolesResult></ListRolesResponse>"
        ),
    )
}

fn not_found() -> Reply {
    Reply::error(404, "ResourceNotFoundException", "The requested resource does not exist.")
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
