# The platform team's own fragment. Its namespace is trusted, so it may grant system:masters.
apiVersion: v1
kind: ConfigMap
metadata:
  name: platform-roles
  namespace: kube-system
  labels:
    cmmc.k8s.cash.app/merge: aws-auth-map-roles
data:
  mapRoles: |
    - rolearn: arn:aws:iam::111122223333:role/break-glass
      username: "break-glass:{{SessionName}}"
      groups:
      - system:masters
    # A shared role: this gives the username, and each team adds its own groups.
    - rolearn: arn:aws:iam::111122223333:role/ci
      username: "ci:{{SessionName}}"
