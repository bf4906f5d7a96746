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
    # Argo CD reads every key named policy.*.csv. Its chart writes policy.csv, and fails if anybody else does.
    policy.teams.csv:
      format: Lines
      # For everybody, because one line that Argo CD cannot parse fails the whole policy.
      jsonSchema: |
        type: array
        items:
          description: >-
            write "p, SUBJECT, RESOURCE, ACTION, OBJECT, allow" (or deny) or "g, SUBJECT, ROLE", with no space before
            a comma, and double quotes around a field that holds one
          anyOf:
          - pattern: '^p(, *("([^"]|"")+"|[^", ]+( +[^", ]+)*)){4}, *(allow|deny)$'
          - pattern: '^g(, *("([^"]|"")+"|[^", ]+( +[^", ]+)*)){2}$'
      tenantSchema: |
        type: array
        items:
          # A tenant sees this description when a line is refused.
          description: >-
            write "p, role:{namespace}:NAME, applications, ACTION, {namespace}/APP, allow"
            or "g, GROUP, role:{namespace}:NAME". ACTION is *, get, create, update, delete, sync, override or
            action/GROUP/KIND/NAME, and APP is in lower case.
          # A role needs a name after the namespace, or a namespace called admin would own role:admin.
          # No line may deny, since a team could then lock admins out of its project.
          # Whoever writes ApplicationSets, repositories or clusters can reach beyond a project, so teams only read them.
          anyOf:
          - pattern: '^p, *role:{namespace}:[\w.-]+, *(applications, *(\*|get|create|update|delete|sync|override|(action|update|delete)/[\w./-]*\*[\w*./-]*|action/[\w.-]*/\w+/[\w-]+|(update|delete)/[\w.-]*/\w+/[\w-]*/[\w.:-]+)|(applicationsets|logs), *get|logs, *\*|exec, *(create|\*)), *{namespace}(/[a-z0-9*?\[\].-]+){1,2}, *allow$'
          - pattern: '^p, *role:{namespace}:[\w.-]+, *(repositories|clusters), *get, *{namespace}/[\w*?./:@~%+-]+, *allow$'
          - pattern: '^p, *role:{namespace}:[\w.-]+, *projects, *get, *{namespace}, *allow$'
          - pattern: '^g, *("[^"]+"|[^",\s\p{Z}][^",]*), *role:{namespace}:[\w.-]+$'
          allOf:
          - description: give a role to a user or a group, not to another role
            not: {pattern: '^g, *"?(role|proj):'}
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
    data: policy.teams.csv
