# A policy for six teams. With Orphan, deleting these objects by mistake revokes nobody.
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeTarget
metadata:
  name: kube-system-aws-auth
  namespace: kube-system
spec:
  target: kube-system/aws-auth
  deletionPolicy: Orphan
  data:
    mapRoles: {}
    mapUsers: {}
    mapAccounts: {}
  policy:
    allowedAccounts: ["111122223333"]
    # Empty lists allow nothing but what a team lists. A list that is left out allows everything.
    allowedArns: []
    allowedGroups: []
    allowedUsernames: []
    bindings: Deny
    teams:
    - name: payments
      namespaces: [payments, payments-staging]
      arns: ["arn:aws:iam::*:role/payments-*"]
      groups: ["payments:*"]
      usernames: ["payments:*"]
    - name: search
      namespaces: [search]
      arns: ["arn:aws:iam::*:role/search-*"]
      groups: ["search:*"]
      usernames: ["search:*"]
    - name: web
      namespaces: [web]
      arns: ["arn:aws:iam::*:role/web-*"]
      groups: ["web:*"]
      usernames: ["web:*"]
    - name: mobile
      namespaces: [mobile]
      arns: ["arn:aws:iam::*:role/mobile-*"]
      groups: ["mobile:*"]
      usernames: ["mobile:*"]
    - name: security
      namespaces: [security]
      arns: ["arn:aws:iam::*:role/security-*"]
      groups: ["security:*"]
      usernames: ["security:*"]
    - name: data
      namespaces: [data]
      accounts: ["444455556666"]
      arns: ["arn:aws:iam::*:role/data-*"]
      groups: ["data:*"]
      usernames: ["data:*"]
---
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeSource
metadata:
  name: aws-auth-map-roles
  namespace: kube-system
spec:
  deletionPolicy: Orphan
  selector:
    cmmc.k8s.cash.app/merge: aws-auth-map-roles
  source:
    data: mapRoles
  target:
    name: kube-system-aws-auth
---
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeSource
metadata:
  name: aws-auth-map-users
  namespace: kube-system
spec:
  deletionPolicy: Orphan
  selector:
    cmmc.k8s.cash.app/merge: aws-auth-map-users
  source:
    data: mapUsers
  target:
    name: kube-system-aws-auth
