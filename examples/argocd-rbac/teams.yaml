# What each team keeps in its own namespace.
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-rbac
  namespace: team-a
  labels:
    cmmc.k8s.cash.app/merge: argocd-rbac
data:
  policy.csv: |
    # Developers may do anything to the applications in our project.
    p, role:team-a:developer, applications, *, team-a/*, allow
    p, role:team-a:developer, logs, get, team-a/*, allow
    g, team-a-developers, role:team-a:developer
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-b
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-rbac
  namespace: team-b
  labels:
    cmmc.k8s.cash.app/merge: argocd-rbac
data:
  policy.csv: |
    p, role:team-b:deployer, applications, sync, team-b/*, allow
    g, team-b-ci, role:team-b:deployer
