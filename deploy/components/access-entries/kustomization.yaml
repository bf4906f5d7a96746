# Lets the server reach this cluster's access entries. Fill in CLUSTER, REGION and ACCOUNT.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Deployment, name: mergegate}
  patch: |
    - op: add
      path: /spec/template/spec/containers/0/env/-
      value: {name: MERGEGATE_EKS_CLUSTER, value: CLUSTER}
    - op: add
      path: /spec/template/spec/containers/0/env/-
      value: {name: AWS_REGION, value: REGION}
# This is for IRSA. With Pod Identity, remove it.
- patch: |
    apiVersion: v1
    kind: ServiceAccount
    metadata:
      name: mergegate
      namespace: mergegate-system
      annotations:
        eks.amazonaws.com/role-arn: arn:aws:iam::ACCOUNT:role/mergegate
