# Copied from webhook-config/mutating.yaml by `cargo xtask generate`.
# The server fills in caBundle and adds the entries that other selectors and targets need.
# Deleting this object is the emergency exit: the server never creates it again.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: mergegate
  labels:
    app.kubernetes.io/name: mergegate
webhooks:
# Adds the finalizer.
- name: resources.mergegate.io
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 10
  clientConfig:
    service: {namespace: mergegate-system, name: mergegate, port: 9443, path: /mutate}
  rules:
  - apiGroups: [config.cmmc.k8s.cash.app]
    apiVersions: [v1beta1]
    resources: [mergetargets, mergesources]
    operations: [CREATE]
    scope: Namespaced
  matchConditions:
  - name: not-mergegate
    expression: request.userInfo.username != 'system:serviceaccount:mergegate-system:mergegate'
# Adds the watched-by and changed-by annotations.
- name: fragments.mergegate.io
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 10
  clientConfig:
    service: {namespace: mergegate-system, name: mergegate, port: 9443, path: /mutate}
  rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [configmaps]
    operations: [CREATE, UPDATE]
    scope: Namespaced
  objectSelector:
    matchExpressions:
    - {key: cmmc.k8s.cash.app/merge, operator: Exists}
  matchConditions:
  - name: not-mergegate
    expression: request.userInfo.username != 'system:serviceaccount:mergegate-system:mergegate'
  # Spares a call where the same user edits again, as a GitOps controller does.
  - name: may-change
    expression: >-
      oldObject == null || object.metadata.?labels != oldObject.metadata.?labels ||
      [object, oldObject].exists(o, o.metadata.?annotations[?'mergegate.io/changed-by'].orValue('') != request.userInfo.username)
  # A dry run of an unchanged fragment need not wait for a server that does not answer.
  - name: something-changed
    expression: >-
      oldObject == null || object.?data != oldObject.?data || object.?binaryData != oldObject.?binaryData ||
      object.metadata.?labels != oldObject.metadata.?labels || object.metadata.?annotations != oldObject.metadata.?annotations
  - name: still-labelled
    expression: has(object.metadata.labels) && 'cmmc.k8s.cash.app/merge' in object.metadata.labels
  - name: not-aws-auth
    expression: request.namespace != 'kube-system' || !has(request.name) || request.name != 'aws-auth'
