# A Flux Kustomization for the folder that holds your MergeTarget. Change the source and the path.
# Without healthCheckExprs Flux waits for Ready, which one tenant's rejected fragment turns Unknown.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: aws-auth-policy
  namespace: flux-system
spec:
  interval: 10m
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./aws-auth
  prune: true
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
