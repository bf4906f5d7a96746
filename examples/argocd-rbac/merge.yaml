# What the platform team applies once. Each team may then grant rights in the Argo CD project that has its
# namespace's name, and in no other. Fragments in argocd, the target's namespace, are trusted.
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeTarget
metadata:
  name: argocd-rbac
  namespace: kube-system
spec:
  target: argocd/argocd-rbac-cm
  policy:
    maxBytesPerNamespace: 16384
  data:
    policy.csv:
      format: Lines
      tenantSchema: |
        type: array
        items:
          # A tenant sees this description when a line is refused.
          description: >-
            write "p, role:{namespace}:NAME, applications, ACTION, {namespace}/APP, allow"
            or "g, GROUP, role:{namespace}:NAME"
          # A role needs a name after the namespace, or a namespace called admin would own role:admin.
          # No line may deny, since a team could then lock admins out of its project. No line may hold a
          # quote, since one line that Argo CD cannot parse fails the whole policy.
          anyOf:
          - pattern: '^p, *role:{namespace}:[\w-]+, *(applications|logs|exec), *[\w*./-]+, *{namespace}/[\w*./-]+, *allow$'
          - pattern: '^p, *role:{namespace}:[\w-]+, *projects, *get, *{namespace}, *allow$'
          - pattern: '^g, *[\w@][\w@.:/ -]*, *role:{namespace}:[\w-]+$'
          allOf:
          - description: give a role to a user or a group, not to another role
            not: {pattern: '^g, *(role|proj):'}
          - description: the project default may deploy anything, so no team gets it
            not: {pattern: '^p,.*, *default[/,]'}
---
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeSource
metadata:
  name: argocd-rbac
  namespace: kube-system
spec:
  selector:
    cmmc.k8s.cash.app/merge: argocd-rbac
  source:
    data: policy.csv
  target:
    name: argocd-rbac
