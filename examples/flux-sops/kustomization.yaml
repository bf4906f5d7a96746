# Make secrets.enc.yaml first; see docs/guides/sops.md. Embedded like this, the file keeps its MAC.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- release.yaml
- helmrelease.yaml
configMapGenerator:
- name: values-20-secrets
  namespace: shop
  files: [values.yaml=secrets.enc.yaml]
  options:
    disableNameSuffixHash: true
    labels:
      cmmc.k8s.cash.app/merge: shop-values
