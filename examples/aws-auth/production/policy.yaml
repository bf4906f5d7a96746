# The same objects as ../merge.yaml, with a policy fit for production.
# Orphan is set on all three, so that a GitOps prune of this file revokes nobody.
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
    # `mergegate split` may have added a source for this key. Without the key, its accounts would be revoked.
    mapAccounts: {}
  policy:
    trustedNamespaces: [kube-system]
    allowedAccounts: ["111122223333"]
    # A dot ends the prefix because no namespace holds one: team-a cannot claim team-a-b's roles.
    allowedArns: ["arn:aws:iam::*:role/{namespace}.*"]
    allowedGroups: ["{namespace}", "{namespace}:*"]
    allowedUsernames: ["{namespace}:*"]
    # Without this, a namespace called platform-ops could grant an admin group of the same name.
    bindings: Deny
    # Enforce keeps what is live. Once nothing is reported, go on to Revoke.
    mode: Enforce
    teams:
    - name: payments
      namespaces: [payments, payments-staging]
      accounts: ["444455556666"]
      permissionSets: [Payments]
      groups: ["payments:*"]
      usernames: ["payments:*"]
    # A fragment that grants prod-admin must expire within eight hours.
    - name: payments-oncall
      namespaces: [payments]
      groups: [prod-admin]
      maxLifetime: 8h
    maxBytesPerNamespace: 16384
    sharedArns: ["arn:aws:iam::111122223333:role/ci"]
    protectedArns:
    - arn:aws:iam::111122223333:role/break-glass
    # EKS does not manage the mapping for Karpenter's nodes, so nothing would put it back.
    - arn:aws:iam::111122223333:role/KarpenterNodeRole-*
    # deniedArns is left out on purpose. Even an empty list here would let the next GitOps sync undo
    # the incident patch in docs/runbook.md.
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
  # IAM users have long-lived keys, so only the platform team maps them.
  namespaceSelector:
    kubernetes.io/metadata.name: kube-system
  source:
    data: mapUsers
  target:
    name: kube-system-aws-auth
