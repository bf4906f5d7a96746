# Copied from deploy/base/rbac.yaml by `cargo xtask generate`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mergegate
  namespace: mergegate-system
  labels:
    app.kubernetes.io/name: mergegate
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mergegate
  labels:
    app.kubernetes.io/name: mergegate
rules:
# Fragments and targets can be in any namespace.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [secrets-store.csi.x-k8s.io]
  resources: [secretproviderclasses]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
# To see what a tenant's usernames and groups are bound to. Everything else works without this.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings, clusterroles, clusterrolebindings]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
# Patched only for their finalizers.
- apiGroups: [config.cmmc.k8s.cash.app]
  resources: [mergetargets, mergesources]
  verbs: [get, list, watch, patch]
- apiGroups: [config.cmmc.k8s.cash.app]
  resources: [mergetargets/status, mergesources/status]
  verbs: [patch]
# To tell an uninstall, which must change no data, from a deletion.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [mergetargets.config.cmmc.k8s.cash.app, mergesources.config.cmmc.k8s.cash.app]
  verbs: [get]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  resourceNames: [mergegate]
  verbs: [list, watch, update]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mergegate
  labels:
    app.kubernetes.io/name: mergegate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mergegate}
subjects:
- {kind: ServiceAccount, name: mergegate, namespace: mergegate-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mergegate
  namespace: mergegate-system
  labels:
    app.kubernetes.io/name: mergegate
rules:
# Ownership records and the certificates.
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch, create, update, delete]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [6952adb5.cmmc.k8s.cash.app]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mergegate
  namespace: mergegate-system
  labels:
    app.kubernetes.io/name: mergegate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mergegate}
subjects:
- {kind: ServiceAccount, name: mergegate, namespace: mergegate-system}
---
# All that explain, diff and check --cluster need. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mergegate-auditor
  labels:
    app.kubernetes.io/name: mergegate
rules:
- apiGroups: [""]
  resources: [configmaps, namespaces]
  verbs: [list]
- apiGroups: [config.cmmc.k8s.cash.app]
  resources: [mergetargets, mergesources]
  verbs: [list]
- apiGroups: [secrets-store.csi.x-k8s.io]
  resources: [secretproviderclasses]
  verbs: [list]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings, clusterroles, clusterrolebindings]
  verbs: [list]
