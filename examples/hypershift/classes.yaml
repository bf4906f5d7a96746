# The nine classes that HyperShift makes for a hosted control plane on Azure, built by mergegate.
# The server fills in the identity; see docs/guides/secret-provider-class.md.
apiVersion: v1
kind: Namespace
metadata:
  name: hosted
---
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeTarget
metadata: {name: managed-azure-cpo, namespace: hosted}
spec:
  target: managed-azure-cpo
  kind: SecretProviderClass
  secretProviderClass:
    provider: azure
    parameters: {keyvaultName: hosted-identities, tenantId: 00000000-0000-0000-0000-000000000001}
  data:
    objects:
      init: "- objectName: cpo-cert"
---
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeTarget
metadata: {name: managed-azure-nodepool-management, namespace: hosted}
spec:
  target: managed-azure-nodepool-management
  kind: SecretProviderClass
  secretProviderClass:
    provider: azure
    parameters: {keyvaultName: hosted-identities, tenantId: 00000000-0000-0000-0000-000000000001}
  data:
    objects:
      init: "- objectName: nodepool-management-cert"
---
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeTarget
metadata: {name: managed-azure-kms, namespace: hosted}
spec:
  target: managed-azure-kms
  kind: SecretProviderClass
  secretProviderClass:
    provider: azure
    parameters: {keyvaultName: hosted-identities, tenantId: 00000000-0000-0000-0000-000000000001}
  data:
    objects:
      init: "- objectName: kms-cert"
---
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeTarget
metadata: {name: managed-azure-cloud-provider, namespace: hosted}
spec:
  target: managed-azure-cloud-provider
  kind: SecretProviderClass
  secretProviderClass:
    provider: azure
    parameters: {keyvaultName: hosted-identities, tenantId: 00000000-0000-0000-0000-000000000001}
  data:
    objects:
      init: "- objectName: cloud-provider-cert"
---
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeTarget
metadata: {name: managed-azure-ingress, namespace: hosted}
spec:
  target: managed-azure-ingress
  kind: SecretProviderClass
  secretProviderClass:
    provider: azure
    parameters: {keyvaultName: hosted-identities, tenantId: 00000000-0000-0000-0000-000000000001}
  data:
    objects:
      init: "- objectName: ingress-cert"
---
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeTarget
metadata: {name: managed-azure-network, namespace: hosted}
spec:
  target: managed-azure-network
  kind: SecretProviderClass
  secretProviderClass:
    provider: azure
    parameters: {keyvaultName: hosted-identities, tenantId: 00000000-0000-0000-0000-000000000001}
  data:
    objects:
      init: "- objectName: network-cert"
---
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeTarget
metadata: {name: managed-azure-image-registry, namespace: hosted}
spec:
  target: managed-azure-image-registry
  kind: SecretProviderClass
  secretProviderClass:
    provider: azure
    parameters: {keyvaultName: hosted-identities, tenantId: 00000000-0000-0000-0000-000000000001}
  data:
    objects:
      init: "- objectName: image-registry-cert"
---
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeTarget
metadata: {name: managed-azure-disk-csi, namespace: hosted}
spec:
  target: managed-azure-disk-csi
  kind: SecretProviderClass
  secretProviderClass:
    provider: azure
    parameters: {keyvaultName: hosted-identities, tenantId: 00000000-0000-0000-0000-000000000001}
  data:
    objects:
      init: "- objectName: disk-csi-cert"
---
apiVersion: config.cmmc.k8s.cash.app/v1beta1
kind: MergeTarget
metadata: {name: managed-azure-file-csi, namespace: hosted}
spec:
  target: managed-azure-file-csi
  kind: SecretProviderClass
  secretProviderClass:
    provider: azure
    parameters: {keyvaultName: hosted-identities, tenantId: 00000000-0000-0000-0000-000000000001}
  data:
    objects:
      init: "- objectName: file-csi-cert"
