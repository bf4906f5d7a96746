# The team's everyday access. This file is the same for every cluster and every AWS account.
apiVersion: v1
kind: Namespace
metadata:
  name: payments
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: roles
  namespace: payments
  labels:
    cmmc.k8s.cash.app/merge: aws-auth-map-roles
data:
  mapRoles: |
    - permissionSet: Payments
      username: "payments:{{SessionName}}"
      groups: [payments]
