# What each team keeps in its own namespace.
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: roles
  namespace: team-a
  labels:
    cmmc.k8s.cash.app/merge: aws-auth-map-roles
data:
  mapRoles: |
    - rolearn: arn:aws:iam::111122223333:role/team-a.developer
      username: "team-a:{{SessionName}}"
      groups:
      - team-a
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-b
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: roles
  namespace: team-b
  labels:
    cmmc.k8s.cash.app/merge: aws-auth-map-roles
data:
  mapRoles: |
    - rolearn: arn:aws:iam::111122223333:role/team-b.deployer
      username: team-b:deployer
      groups:
      - team-b:deployers
