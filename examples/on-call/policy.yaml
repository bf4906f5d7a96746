# Three ways to be on call. docs/guides/on-call.md goes through them.
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeTarget
metadata:
  name: kube-system-aws-auth
  namespace: kube-system
spec:
  target: kube-system/aws-auth
  data:
    mapRoles: {}
  policy:
    allowedArns: ["arn:aws:iam::*:role/{namespace}.*"]
    allowedGroups: ["{namespace}", "{namespace}:*"]
    allowedUsernames: ["{namespace}:*"]
    bindings: Deny
    teams:
    - name: payments
      namespaces: [payments]
      permissionSets: [Payments]
    # Every namespace may give its own on-call group, for up to eight hours.
    - name: on-call
      namespaces: ["*"]
      groups: ["{namespace}:on-call"]
      maxLifetime: 8h
    # Only the leads may write in this namespace, so a fragment there is their approval.
    - name: payments-leads
      namespaces: [payments-approvals]
      permissionSets: [Payments]
      groups: [prod-admin]
      maxLifetime: 2h
---
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeSource
metadata:
  name: aws-auth-map-roles
  namespace: kube-system
spec:
  selector:
    cmmc.k8s.cash.app/merge: aws-auth-map-roles
  source:
    data: mapRoles
  target:
    name: kube-system-aws-auth
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: prod-admin
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: prod-admin}
---
apiVersion: v1
kind: Namespace
metadata:
  name: payments-approvals
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: approver
  namespace: payments-approvals
rules:
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, create, patch, delete]
---
# Map the leads to this group from kube-system.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: approvers
  namespace: payments-approvals
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: approver}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: payments-leads}
