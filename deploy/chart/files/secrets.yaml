# Copied from deploy/components/secrets/secrets.yaml by `cargo xtask generate`.
# For Secret targets, Secret sources and age keys. Only selected Secrets are ever cached.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mergegate-secrets
  labels:
    app.kubernetes.io/name: mergegate
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mergegate-secrets
  labels:
    app.kubernetes.io/name: mergegate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mergegate-secrets}
subjects:
- {kind: ServiceAccount, name: mergegate, namespace: mergegate-system}
