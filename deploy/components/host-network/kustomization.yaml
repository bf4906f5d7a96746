# For a CNI whose pod addresses the EKS control plane cannot reach.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
# Only the privileged profile allows the host's network. The pod is otherwise unchanged.
- patch: |
    apiVersion: v1
    kind: Namespace
    metadata:
      name: mergegate-system
      labels:
        pod-security.kubernetes.io/enforce: privileged
# Two pods cannot share a node's ports, so an old one goes before a new one comes.
- patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: mergegate
      namespace: mergegate-system
    spec:
      strategy:
        rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
      template:
        spec:
          hostNetwork: true
