# Copied from deploy/monitoring/monitoring.yaml by `cargo xtask generate`.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: mergegate
  namespace: mergegate-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: mergegate
  endpoints:
  # The namespace label names the MergeTarget's namespace, not the pod's.
  - {port: metrics, honorLabels: true}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: mergegate
  namespace: mergegate-system
spec:
  groups:
  - name: mergegate
    rules:
    - alert: MergegateNoLeader
      expr: absent(mergegate_leader == 1)
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: No replica is writing, so nothing is granted or revoked.
    - alert: MergegateTargetFailing
      expr: max by (namespace, name) (cmmc_resource_condition{kind="MergeTarget", type="Ready", status="False"}) == 1
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: The MergeTarget {{ $labels.namespace }}/{{ $labels.name }} cannot write its target.
    - alert: MergegatePartlyMerged
      expr: max by (namespace, name) (cmmc_resource_condition{kind="MergeTarget", type="cmmc/Validation", status="False"}) == 1
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: The MergeTarget {{ $labels.namespace }}/{{ $labels.name }} has rejected fragments or a key that it cannot write.
    - alert: MergegateTargetNearlyFull
      expr: max by (namespace, name) (mergegate_target_size_bytes / mergegate_target_size_limit_bytes) > 0.7
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: The target of {{ $labels.namespace }}/{{ $labels.name }} is over 70% of its size limit.
    - alert: MergegateTargetContested
      expr: sum by (namespace, name) (rate(mergegate_target_writes_total[10m])) > 0.5
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: The target of {{ $labels.namespace }}/{{ $labels.name }} is written constantly; another controller may be undoing it.
    - alert: MergegateCertificateExpiring
      expr: min(mergegate_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
      for: 15m
      labels: {severity: critical}
      annotations:
        summary: The serving certificate expires within a week and is not being renewed.
    - alert: MergegateSlowAdmission
      expr: histogram_quantile(0.99, sum by (le) (rate(mergegate_admission_duration_seconds_bucket[10m]))) > 1
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: One admission request in a hundred takes over a second.
