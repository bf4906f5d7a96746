# The team's namespace, and a sync that has rights only there.
apiVersion: v1
kind: Namespace
metadata: {name: team-a}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: flux, namespace: team-a}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: flux, namespace: team-a}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}
subjects:
- {kind: ServiceAccount, name: flux, namespace: team-a}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: access, namespace: team-a}
spec:
  interval: 10m
  sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}
  path: ./access/team-a
  serviceAccountName: flux
  targetNamespace: team-a
  prune: true
  postBuild:
    substitute: {ACCOUNT: "111122223333"}
