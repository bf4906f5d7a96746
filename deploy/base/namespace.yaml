apiVersion: v1
kind: Namespace
metadata:
  name: mergegate-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
