apiVersion: v2
name: mergegate
description: An admission webhook and reconciler that checks and merges fragments of EKS's aws-auth
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
