apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- ../../crds
- rbac.yaml
- server.yaml
- ../../webhook-config
images:
# Name a release's image here, or one that you built from the Dockerfile.
- name: mergegate
  newName: mergegate
  newTag: 0.1.0
