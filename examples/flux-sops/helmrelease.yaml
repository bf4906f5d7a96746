apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: shop
  namespace: shop
spec:
  interval: 10m
  chart:
    spec:
      chart: shop
      sourceRef: {kind: HelmRepository, name: shop}
  valuesFrom:
  - {kind: Secret, name: shop-values}
