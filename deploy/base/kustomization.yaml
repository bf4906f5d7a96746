apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- ../../crds
- rbac.yaml
- server.yaml
- ../../webhook-config
images:
# No image is published yet. Build one from the Dockerfile and name it here.
- name: mergegate
  newName: mergegate
  newTag: 0.1.0
