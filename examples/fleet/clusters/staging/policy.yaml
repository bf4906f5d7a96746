apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: aws-auth-policy
  namespace: flux-system
spec:
  interval: 10m
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./access/policy
  prune: true
  postBuild:
    substitute: {ACCOUNT: "444455556666"}
  wait: true
  healthCheckExprs:
  # Flux tries these in the order inProgress, failed, current, and goes on waiting if none holds.
  - apiVersion: config.cmmc.k8s.cash.app/v1beta1
    kind: MergeTarget
    inProgress: >-
      !has(status.observedGeneration) || status.observedGeneration != metadata.generation
    failed: >-
      status.conditions.exists(c, c.type == 'Stalled' && c.status == 'True')
    current: >-
      status.conditions.exists(c, c.type == 'Synced' && c.status == 'True')
