image:
  # A release's chart names its published image. In a checkout, build one from the Dockerfile and name it here.
  repository: mergegate
  # The default is the chart's appVersion.
  tag: ""
  # As sha256:... If it is set, it decides which image runs, whatever the tag.
  digest: ""
imagePullSecrets: []

replicas: 2
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {cpu: "2", memory: 512Mi}
priorityClassName: system-cluster-critical
nodeSelector:
  kubernetes.io/os: linux
# This lets the pods run on Auto Mode's system pool too. To keep them there, add karpenter.sh/nodepool: system above.
tolerations:
- {key: CriticalAddonsOnly, operator: Exists}
affinity: {}
podAnnotations: {}

# Fargate sizes a pod by its requests, and wants the same limits. This sets both to half a core and the memory limit above.
fargate: false

# For a CNI whose pod addresses the control plane cannot reach. The namespace must allow privileged pods.
hostNetwork: false
ports: {webhook: 9443, metrics: 8080, health: 8081}

# More flags and environment for `mergegate serve`, such as --admin-namespaces.
extraArgs: []
extraEnv: []
serviceAccountAnnotations: {}

# For a MergeTarget with accessEntries. roleArn is for IRSA; leave it empty with Pod Identity.
eks: {cluster: "", region: "", roleArn: ""}

# Let the server read and write Secrets in every namespace, for Secret targets and SOPS.
withSecrets: false
# Let each namespace's admin write its own MergeTargets and MergeSources.
tenantRole: false
# Take certificates from cert-manager, in place of the server's own.
certManager: false
# Add a ServiceMonitor and alert rules. Needs the Prometheus Operator's CRDs.
monitoring: false
