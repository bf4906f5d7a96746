# Certificates from cert-manager, in place of the server's own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- certificates.yaml
patches:
- target: {kind: Deployment, name: mergegate}
  patch: |
    - op: add
      path: /spec/template/spec/containers/0/args/-
      value: --cert-dir=/certs
    - op: add
      path: /spec/template/spec/containers/0/volumeMounts
      value: [{name: certs, mountPath: /certs, readOnly: true}]
    - op: add
      path: /spec/template/spec/volumes
      value: [{name: certs, secret: {secretName: mergegate-serving}}]
