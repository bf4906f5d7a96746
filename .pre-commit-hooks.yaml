- id: mergegate-check
  name: mergegate check
  description: Gives the admission webhook's verdict on Kubernetes manifests.
  language: rust
  entry: mergegate check
  # A whole folder and not the changed files, because the policy and other teams' entries count too.
  args: [.]
  pass_filenames: false
  files: \.(ya?ml|json)$
- id: mergegate-check-installed
  name: mergegate check
  description: Gives the admission webhook's verdict on Kubernetes manifests, with the mergegate on your PATH.
  language: system
  entry: mergegate check
  args: [.]
  pass_filenames: false
  files: \.(ya?ml|json)$
