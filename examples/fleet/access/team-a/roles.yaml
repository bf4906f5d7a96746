apiVersion: v1
kind: ConfigMap
metadata:
  name: roles
  namespace: team-a
  labels:
    cmmc.k8s.cash.app/merge: aws-auth-map-roles
data:
  mapRoles: |
    - rolearn: arn:aws:iam::${ACCOUNT}:role/team-a.developer
      username: "team-a:{{SessionName}}"
      groups: [team-a]
