# What the platform team applies once: the target, and where its fragments come from.
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeTarget
metadata:
  name: kube-system-aws-auth
  namespace: kube-system
spec:
  target: kube-system/aws-auth
  data:
    mapRoles: {}
    mapUsers: {}
    # `mergegate split` may have added a source for this key. Without the key, its accounts would be revoked.
    mapAccounts: {}
  policy:
    allowedGroups: ["{namespace}", "{namespace}:*"]
    allowedUsernames: ["{namespace}:*"]
    bindings: Deny
---
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeSource
metadata:
  name: aws-auth-map-roles
  namespace: kube-system
spec:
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
  selector:
    cmmc.k8s.cash.app/merge: aws-auth-map-users
  source:
    data: mapUsers
  target:
    name: kube-system-aws-auth
