# Base values and an encrypted overlay become one Secret, so the HelmRelease holds no secret.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    mergegate.io/ciphertext: deny
---
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeTarget
metadata:
  name: shop-values
  namespace: shop
spec:
  target: shop-values
  kind: Secret
  labels:
    # Flux then rolls a change out at once.
    reconcile.fluxcd.io/watch: Enabled
  data:
    values.yaml:
      format: HelmValues
---
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeSource
metadata:
  name: shop-values
  namespace: shop
spec:
  selector:
    cmmc.k8s.cash.app/merge: shop-values
  source:
    data: values.yaml
  target:
    name: shop-values
  decryption:
    secretName: sops-keys
---
# Fragments merge in the order of their names, and the later wins.
apiVersion: v1
kind: ConfigMap
metadata:
  name: values-10-base
  namespace: shop
  labels:
    cmmc.k8s.cash.app/merge: shop-values
data:
  values.yaml: |
    replicas: 2
    database:
      host: db.shop.svc
      password: ""
