# The server fills in caBundle and adds the entries that other selectors and targets need.
# Deleting this object is the emergency exit: the server never creates it again.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: mergegate
  labels:
    app.kubernetes.io/name: mergegate
webhooks:
# Fails open: nodes must be able to join while no pod can run.
- name: aws-auth.mergegate.io
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 10
  clientConfig:
    service: {namespace: mergegate-system, name: mergegate, port: 9443, path: /validate}
  rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [configmaps]
    operations: [CREATE, UPDATE, DELETE]
    scope: Namespaced
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: kube-system}
  matchConditions:
  - name: not-mergegate
    expression: request.userInfo.username != 'system:serviceaccount:mergegate-system:mergegate'
  - name: is-aws-auth
    expression: "(object != null ? object : oldObject).metadata.name == 'aws-auth'"
# Edits to metadata, such as removing a finalizer, never depend on the server.
- name: resources.mergegate.io
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service: {namespace: mergegate-system, name: mergegate, port: 9443, path: /validate}
  rules:
  - apiGroups: [config.cmmc.k8s.cash.app]
    apiVersions: [v1beta1]
    resources: [mergetargets, mergesources]
    operations: [CREATE, UPDATE]
    scope: Namespaced
  matchConditions:
  - name: not-mergegate
    expression: request.userInfo.username != 'system:serviceaccount:mergegate-system:mergegate'
  - name: spec-changed
    expression: oldObject == null || has(object.spec) != has(oldObject.spec) || has(object.spec) && object.spec != oldObject.spec
# Deleting or unlabelling a fragment is never sent, so access can always be given up.
- name: fragments.mergegate.io
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service: {namespace: mergegate-system, name: mergegate, port: 9443, path: /validate}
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
  # Flux makes a dry run of every object at each sync, and one that fails stops the whole Kustomization.
  - name: something-changed
    expression: >-
      oldObject == null || object.?data != oldObject.?data || object.?binaryData != oldObject.?binaryData ||
      object.metadata.?labels != oldObject.metadata.?labels || object.metadata.?annotations != oldObject.metadata.?annotations
  - name: still-labelled
    expression: has(object.metadata.labels) && 'cmmc.k8s.cash.app/merge' in object.metadata.labels
  - name: not-aws-auth
    expression: request.namespace != 'kube-system' || !has(request.name) || request.name != 'aws-auth'
