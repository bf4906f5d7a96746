# The same for every cluster. Flux fills in the account.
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
    allowedArns: ["arn:aws:iam::${ACCOUNT}:role/{namespace}.*"]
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
