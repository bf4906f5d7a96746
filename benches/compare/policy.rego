# The checks that mergegate makes on a tenant's mapRoles fragment under the production policy, as one would write
# them for OPA.
package system

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": response,
}

response := {"uid": input.request.uid, "allowed": true} if {
	count(introduced) == 0
} else := {"uid": input.request.uid, "allowed": false, "status": {"message": concat("\n", introduced)}}

# Only what a request introduces is denied. Like mergegate, it reads the old object only if the new one has a fault.
introduced := set() if {
	count(deny) == 0
} else := deny - existing

existing := found if {
	old := input.request.oldObject
	found := deny with input.request.object as old
}

namespace := input.request.namespace

prefix := concat("", [namespace, ":"])

default entries := null

entries := yaml.unmarshal(input.request.object.data.mapRoles) if {
	input.request.object.metadata.labels["cmmc.k8s.cash.app/merge"] == "aws-auth-map-roles"
}

deny contains "mapRoles must be a YAML list" if not is_array(entries)

deny contains sprintf("unknown field %q", [field]) if {
	some entry in entries
	some field, _ in entry
	not field in {"rolearn", "username", "groups"}
}

deny contains "rolearn is not a role's ARN" if {
	some entry in entries
	not regex.match(`^arn:aws[a-z-]*:iam::[0-9]{12}:role/([!-~]+/)?[\w+=,.@-]{1,64}$`, object.get(entry, "rolearn", ""))
}

deny contains "groups must be a list" if {
	some entry in entries
	not is_array(object.get(entry, "groups", []))
}

names contains entry.username if some entry in entries

names contains group if {
	some entry in entries
	some group in entry.groups
}

deny contains sprintf("%v is not text with known templates", [name]) if {
	some name in names
	not regex.match(`^([^{}<>]|\{\{(SessionName|SessionNameRaw|AccountID|AccessKeyID|EC2PrivateDNSName)\}\})+$`, name)
}

deny contains sprintf("%q is reserved", [name]) if {
	some name in names
	regex.match(`^(system:|eks:|[^:]*\{\{[^:]*:)`, name)
}

deny contains sprintf("%s is not an allowed role", [entry.rolearn]) if {
	allowed := concat("", ["arn:aws:iam::111122223333:role/", namespace, "."])
	some entry in entries
	not startswith(entry.rolearn, allowed)
}

deny contains sprintf("%v is not an allowed name", [name]) if {
	some name in names
	name != namespace
	not startswith(name, prefix)
}

deny contains "a role is mapped twice" if count({lower(entry.rolearn) | some entry in entries}) < count(entries)

deny contains sprintf("%s belongs to %s", [entry.rolearn, owner]) if {
	some entry in entries
	owner := data.owners[lower(entry.rolearn)]
	owner != namespace
}
