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
        runbook: docs/runbook.md#the-webhook-is-down
    - alert: MergegateTargetFailing
      expr: max by (namespace, name) (cmmc_resource_condition{kind="MergeTarget", type="Ready", status="False"}) == 1
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: The MergeTarget {{ $labels.namespace }}/{{ $labels.name }} cannot write its target.
        runbook: docs/runbook.md#a-target-is-not-synced
    # Every replica judges this for itself, so it fires even when no status can be written.
    - alert: MergegateTargetNotSynced
      expr: max by (namespace, name) (mergegate_target_synced) == 0
      for: 2m
      labels: {severity: critical}
      annotations:
        summary: The target of {{ $labels.namespace }}/{{ $labels.name }} may still grant access that was taken away.
        runbook: docs/runbook.md#a-target-is-not-synced
    - alert: MergegateRemainingAccess
      expr: max by (namespace, name) (mergegate_remaining_access) > 0
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: Access that was taken away is still in effect; status.remaining of {{ $labels.namespace }}/{{ $labels.name }} says how to end it.
        runbook: docs/runbook.md#access-remains
    - alert: MergegateWatchFailing
      expr: max(mergegate_watches_failing) > 0
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: A replica cannot watch part of the cluster, so it judges by an old view.
        runbook: docs/runbook.md#a-target-is-not-synced
    - alert: MergegateCRDsOutdated
      expr: max(mergegate_crds_outdated) > 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: The CRDs are older than the server, so new fields of a MergeTarget are dropped.
        runbook: docs/runbook.md#the-crds-are-outdated
    - alert: MergegateOrphanedEntries
      expr: max by (namespace, name) (mergegate_orphaned_entries) > 0
      for: 30m
      labels: {severity: warning}
      annotations:
        summary: The target of {{ $labels.namespace }}/{{ $labels.name }} keeps entries that no fragment gives; its status names them.
        runbook: docs/runbook.md#entries-have-no-fragment
    - alert: MergegateUnmanagedEntries
      expr: max(mergegate_unmanaged_entries) > 0
      for: 15m
      labels: {severity: critical}
      annotations:
        summary: aws-auth has merged entries but no MergeTarget, so nothing revokes them.
        runbook: docs/runbook.md#entries-have-no-fragment
    - alert: MergegatePartlyMerged
      expr: max by (namespace, name) (cmmc_resource_condition{kind="MergeTarget", type="cmmc/Validation", status="False"}) == 1
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: The MergeTarget {{ $labels.namespace }}/{{ $labels.name }} has rejected fragments or a key that it cannot write.
        runbook: docs/runbook.md#a-fragment-is-rejected
    - alert: MergegateFragmentRejected
      expr: max by (namespace, name, fragment_namespace) (mergegate_namespace_rejected_fragments) > 0
      for: 15m
      labels: {severity: info}
      annotations:
        summary: A fragment in {{ $labels.fragment_namespace }} is not merged in full into the target of {{ $labels.namespace }}/{{ $labels.name }}.
        runbook: docs/runbook.md#a-fragment-is-rejected
    # The counter misses what a new pod counts before its first scrape, and the gauge misses one admin for another.
    - alert: MergegateNewAdmin
      expr: sum(increase(mergegate_new_admins_total[15m])) > 0 or max(mergegate_admins) > max(mergegate_admins offset 15m)
      labels: {severity: warning}
      annotations:
        summary: A principal has become an admin of the cluster.
        runbook: docs/runbook.md#there-is-a-new-admin
    - alert: MergegateTargetNearlyFull
      expr: max by (namespace, name) (mergegate_target_size_bytes / mergegate_target_size_limit_bytes) > 0.7
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: The target of {{ $labels.namespace }}/{{ $labels.name }} is over 70% of its size limit.
        runbook: docs/runbook.md#a-target-is-not-synced
    - alert: MergegateTargetContested
      expr: sum by (namespace, name) (rate(mergegate_target_writes_total[10m])) > 0.5
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: The target of {{ $labels.namespace }}/{{ $labels.name }} is written constantly; another controller may be undoing it.
        runbook: docs/runbook.md#a-target-is-not-synced
    - alert: MergegateCertificateExpiring
      expr: min(mergegate_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
      for: 15m
      labels: {severity: critical}
      annotations:
        summary: The serving certificate expires within a week and is not being renewed.
        runbook: docs/runbook.md#the-webhook-is-down
    - alert: MergegateSlowAdmission
      expr: histogram_quantile(0.99, sum by (le) (rate(mergegate_admission_duration_seconds_bucket[10m]))) > 1
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: One admission request in a hundred takes over a second.
        runbook: docs/runbook.md#the-webhook-is-down
