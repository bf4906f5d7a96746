# Lets whoever has the built-in role admin in a namespace write MergeTargets and MergeSources there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mergegate-tenant
  labels:
    app.kubernetes.io/name: mergegate
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [config.cmmc.k8s.cash.app]
  resources: [mergetargets, mergesources]
  verbs: [get, list, watch, create, update, patch, delete]
