# More cases of the kinds in secret-provider-class.yaml, in the same form. Verdicts are model-labelled.

- name: azure-versions-and-halves
  spec: {"provider": "azure", "parameters": {"keyvaultName": "team-vault", "tenantID": "t", "objects": "array:\n  - |\n    objectName: db\n    objectType: secret\n    objectVersionHistory: 2\n  - |\n    objectName: tls\n    objectType: secret\n"}, "secretObjects": [{"secretName": "s", "type": "Opaque", "data": [{"objectName": "db/1", "key": "a"}, {"objectName": "tls.key", "key": "b"}]}]}
  verdict: allow

- name: azure-history-hides-the-name
  spec: {"provider": "azure", "parameters": {"keyvaultName": "team-vault", "tenantID": "t", "objects": "array:\n  - |\n    objectName: db\n    objectType: secret\n    objectVersionHistory: 2\n"}, "secretObjects": [{"secretName": "s", "type": "Opaque", "data": [{"objectName": "db", "key": "a"}]}]}
  verdict: deny
  codes: [invalid-sync]
  says: ["db/0"]

- name: azure-key-given-twice
  spec: {"provider": "azure", "parameters": {"keyvaultName": "team-vault", "tenantID": "t", "objects": "array:\n  - |\n    objectName: db\n    objectType: secret\n"}, "secretObjects": [{"secretName": "s", "type": "Opaque", "data": [{"objectName": "db", "key": "a"}, {"objectName": "db", "key": "a"}]}]}
  verdict: warn
  codes: [repeated]
  says: ["twice"]

- name: azure-new-field
  spec: {"provider": "azure", "parameters": {"keyvaultName": "team-vault", "tenantID": "t", "objects": "array:\n  - |\n    objectName: db\n    objectType: secret\n    objectShape: round\n"}}
  verdict: warn
  codes: [unknown-field]
  says: ["objectShape"]

- name: azure-miscased-field
  spec: {"provider": "azure", "parameters": {"keyvaultName": "team-vault", "tenantID": "t", "objects": "array:\n  - |\n    objectName: db\n    objectType: secret\n    objectalias: x\n"}}
  verdict: deny
  codes: [unknown-field]
  says: ["objectAlias"]

- name: azure-new-parameter
  spec: {"provider": "azure", "parameters": {"keyvaultName": "team-vault", "tenantID": "t", "objects": "array:\n  - |\n    objectName: db\n    objectType: secret\n", "resourceGroup": "g"}}
  verdict: warn
  codes: [unknown-field]
  says: ["resourceGroup"]

- name: azure-miscased-parameter
  spec: {"provider": "azure", "parameters": {"keyvaultName": "team-vault", "tenantID": "t", "objects": "array:\n  - |\n    objectName: db\n    objectType: secret\n", "clientId": "c"}}
  verdict: deny
  codes: [unknown-field]
  says: ["clientID"]

- name: azure-misspelt-array
  spec: {"provider": "azure", "parameters": {"keyvaultName": "team-vault", "tenantID": "t", "objects": "arrays:\n  - |\n    objectName: db\n"}}
  verdict: deny
  codes: [not-a-list]
  says: ["array:"]

- name: azure-plain-list
  spec: {"provider": "azure", "parameters": {"keyvaultName": "team-vault", "tenantID": "t", "objects": "- objectName: db\n"}}
  verdict: deny
  codes: [not-a-list]
  says: ["array:"]

- name: azure-same-file
  spec: {"provider": "azure", "parameters": {"keyvaultName": "team-vault", "tenantID": "t", "objects": "array:\n  - |\n    objectName: db\n    objectType: secret\n  - |\n    objectName: b\n    objectType: key\n    objectAlias: db\n"}}
  verdict: deny
  codes: [conflict]
  says: ["two objects"]

- name: azure-missing-dash
  spec: {"provider": "azure", "parameters": {"keyvaultName": "team-vault", "tenantID": "t", "objects": "array:\n  - |\n    objectName: db\n    objectType: secret\n    objectName: b\n"}}
  verdict: deny
  codes: [repeated-field]
  says: ["twice"]

- name: azure-encoding-on-a-key
  spec: {"provider": "azure", "parameters": {"keyvaultName": "team-vault", "tenantID": "t", "objects": "array:\n  - |\n    objectName: db\n    objectType: key\n    objectEncoding: hex\n"}}
  verdict: deny
  codes: [invalid-object]
  says: ["only with objectType secret"]

- name: azure-alias-leaves-the-mount
  spec: {"provider": "azure", "parameters": {"keyvaultName": "team-vault", "tenantID": "t", "objects": "array:\n  - |\n    objectName: db\n    objectType: secret\n    objectAlias: /etc/x\n"}}
  verdict: deny
  codes: [invalid-object]
  says: ["relative"]

- name: azure-bad-permission
  spec: {"provider": "azure", "parameters": {"keyvaultName": "team-vault", "tenantID": "t", "objects": "array:\n  - |\n    objectName: db\n    objectType: secret\n    filePermission: rw\n"}}
  verdict: deny
  codes: [invalid-object]
  says: ["octal"]

- name: azure-no-tenant
  spec: {"provider": "azure", "parameters": {"keyvaultName": "team-vault", "objects": "array:\n  - |\n    objectName: db\n    objectType: secret\n"}}
  verdict: deny
  codes: [invalid-parameter]
  says: ["tenantID"]

- name: azure-yes-is-no-boolean
  spec: {"provider": "azure", "parameters": {"keyvaultName": "team-vault", "tenantID": "t", "objects": "array:\n  - |\n    objectName: db\n    objectType: secret\n", "usePodIdentity": "yes"}}
  verdict: deny
  codes: [invalid-parameter]
  says: ["usePodIdentity"]

- name: azure-no-objects
  spec: {"provider": "azure", "parameters": {"keyvaultName": "team-vault", "tenantID": "t"}}
  verdict: deny
  codes: [invalid-parameter]
  says: ["nothing to mount"]

- name: aws-translated-name
  spec: {"provider": "aws", "parameters": {"objects": "- {objectName: /app/db, objectType: ssmparameter}"}, "secretObjects": [{"secretName": "s", "type": "Opaque", "data": [{"objectName": "_app_db", "key": "a"}]}]}
  verdict: allow

- name: aws-untranslated-name
  spec: {"provider": "aws", "parameters": {"objects": "- {objectName: /app/db, objectType: ssmparameter}"}, "secretObjects": [{"secretName": "s", "type": "Opaque", "data": [{"objectName": "/app/db", "key": "a"}]}]}
  verdict: deny
  codes: [invalid-sync]
  says: ["_app_db"]

- name: aws-translation-off
  spec: {"provider": "aws", "parameters": {"objects": "- {objectName: /app/db, objectType: ssmparameter}", "pathTranslation": "False"}, "secretObjects": [{"secretName": "s", "type": "Opaque", "data": [{"objectName": "app/db", "key": "a"}]}]}
  verdict: allow

- name: aws-extracted-file
  spec: {"provider": "aws", "parameters": {"objects": "- {objectName: /app/db, objectType: ssmparameter, jmesPath: [{path: a, objectAlias: user}]}"}, "secretObjects": [{"secretName": "s", "type": "Opaque", "data": [{"objectName": "user", "key": "a"}]}]}
  verdict: allow

- name: aws-extract-without-alias
  spec: {"provider": "aws", "parameters": {"objects": "- {objectName: /app/db, objectType: ssmparameter, jmesPath: [{path: a}]}"}}
  verdict: deny
  codes: [invalid-object]
  says: ["objectAlias"]

- name: aws-bare-permission
  spec: {"provider": "aws", "parameters": {"objects": "- {objectName: /app/db, objectType: ssmparameter, filePermission: 0644}"}}
  verdict: deny
  codes: [wrong-type]
  says: ["quoted"]

- name: aws-version-and-label
  spec: {"provider": "aws", "parameters": {"objects": "- {objectName: /app/db, objectType: ssmparameter, objectVersion: 1, objectVersionLabel: a}"}}
  verdict: deny
  codes: [invalid-object]
  says: ["not both"]

- name: aws-no-type
  spec: {"provider": "aws", "parameters": {"objects": "- objectName: db"}}
  verdict: deny
  codes: [invalid-object]
  says: ["objectType"]

- name: aws-arn-in-another-region
  spec: {"provider": "aws", "parameters": {"objects": "- objectName: arn:aws:ssm:us-east-1:111122223333:parameter/db", "region": "eu-west-1"}}
  verdict: deny
  codes: [invalid-object]
  says: ["region"]

- name: aws-failover-without-region
  spec: {"provider": "aws", "parameters": {"objects": "- {objectName: /app/db, objectType: ssmparameter, objectAlias: a, failoverObject: {objectName: b}}"}}
  verdict: deny
  codes: [invalid-object]
  says: ["failoverRegion"]

- name: gcp-regional-secret
  spec: {"provider": "gcp", "parameters": {"secrets": "- {resourceName: projects/p/locations/l/secrets/s/versions/latest, fileName: a}"}, "secretObjects": [{"secretName": "s", "type": "Opaque", "data": [{"objectName": "a", "key": "a"}]}]}
  verdict: allow

- name: gcp-no-version
  spec: {"provider": "gcp", "parameters": {"secrets": "- {resourceName: projects/p/secrets/s, path: a}"}}
  verdict: deny
  codes: [invalid-object]
  says: ["versions"]

- name: gcp-no-path
  spec: {"provider": "gcp", "parameters": {"secrets": "- {resourceName: projects/p/secrets/s/versions/1, mode: 0400}"}}
  verdict: deny
  codes: [invalid-object]
  says: ["path"]

- name: gcp-decimal-mode
  spec: {"provider": "gcp", "parameters": {"secrets": "- {resourceName: projects/p/secrets/s/versions/1, path: a, mode: 644}"}}
  verdict: deny
  codes: [invalid-object]
  says: ["octal"]

- name: gcp-two-extractions
  spec: {"provider": "gcp", "parameters": {"secrets": "- {resourceName: projects/p/secrets/s/versions/1, path: a, extractJSONKey: a, extractYAMLKey: a}"}}
  verdict: deny
  codes: [invalid-object]
  says: ["both"]

- name: vault-arguments
  spec: {"provider": "vault", "parameters": {"roleName": "app", "objects": "- {objectName: db, secretPath: p, method: PUT, secretArgs: {ttl: 1h}, filePermission: 0o600}"}}
  verdict: allow

- name: vault-no-role
  spec: {"provider": "vault", "parameters": {"objects": "- {objectName: db, secretPath: p}"}}
  verdict: deny
  codes: [invalid-parameter]
  says: ["roleName"]

- name: vault-quoted-permission
  spec: {"provider": "vault", "parameters": {"roleName": "app", "objects": "- {objectName: db, secretPath: p, filePermission: '0600'}"}}
  verdict: deny
  codes: [wrong-type]
  says: ["number"]

- name: vault-empty-list
  spec: {"provider": "vault", "parameters": {"roleName": "app", "objects": "[]"}}
  verdict: deny
  codes: [invalid-parameter]
  says: ["nothing to mount"]

- name: file-name-with-a-dot-folder
  spec: {"provider": "vault", "parameters": {"roleName": "r", "objects": "- {objectName: ./a, secretPath: p, secretKey: k0}\n"}}
  verdict: deny
  codes: [invalid-object]
  says: ["./a"]

- name: file-name-with-two-slashes
  spec: {"provider": "vault", "parameters": {"roleName": "r", "objects": "- {objectName: a//b, secretPath: p, secretKey: k0}\n"}}
  verdict: deny
  codes: [invalid-object]
  says: ["a//b"]

- name: file-beside-a-folder-of-its-name
  spec: {"provider": "vault", "parameters": {"roleName": "r", "objects": "- {objectName: a, secretPath: p, secretKey: k0}\n- {objectName: a/b, secretPath: p, secretKey: k1}\n"}}
  verdict: deny
  codes: [conflict]
  says: ["the other's folder"]

- name: files-in-one-folder
  spec: {"provider": "vault", "parameters": {"roleName": "r", "objects": "- {objectName: a/b, secretPath: p, secretKey: k0}\n- {objectName: a/c, secretPath: p, secretKey: k1}\n- {objectName: ab, secretPath: p, secretKey: k2}\n"}}
  verdict: allow

- name: one-key-from-two-files
  spec: {"provider": "vault", "parameters": {"roleName": "r", "objects": "- {objectName: a, secretPath: p, secretKey: k0}\n- {objectName: b, secretPath: p, secretKey: k1}\n"}, "secretObjects": [{"secretName": "s", "type": "Opaque", "data": [{"objectName": "a", "key": "k"}, {"objectName": "b", "key": "k"}]}]}
  verdict: deny
  codes: [invalid-sync]
  says: ["only the last file counts"]

- name: tls-secret-without-its-key
  spec: {"provider": "vault", "parameters": {"roleName": "r", "objects": "- {objectName: a, secretPath: p, secretKey: k0}\n"}, "secretObjects": [{"secretName": "s", "type": "kubernetes.io/tls", "data": [{"objectName": "a", "key": "tls.crt"}]}]}
  verdict: deny
  codes: [invalid-sync]
  says: ["needs the key tls.key"]

- name: docker-secret-without-its-key
  spec: {"provider": "vault", "parameters": {"roleName": "r", "objects": "- {objectName: a, secretPath: p, secretKey: k0}\n"}, "secretObjects": [{"secretName": "s", "type": "kubernetes.io/dockerconfigjson", "data": [{"objectName": "a", "key": "config"}]}]}
  verdict: deny
  codes: [invalid-sync]
  says: [".dockerconfigjson"]

- name: basic-auth-secret-with-one-key
  spec: {"provider": "vault", "parameters": {"roleName": "r", "objects": "- {objectName: a, secretPath: p, secretKey: k0}\n"}, "secretObjects": [{"secretName": "s", "type": "kubernetes.io/basic-auth", "data": [{"objectName": "a", "key": "password"}]}]}
  verdict: allow

- name: azure-token-proxy-without-an-identity
  spec: {"provider": "azure", "parameters": {"keyvaultName": "team-vault", "tenantID": "t", "objects": "array:\n  - |\n    objectName: db\n    objectType: secret\n", "useAzureTokenProxy": "true"}}
  verdict: deny
  codes: [invalid-parameter]
  says: ["clientID"]

- name: azure-cloud-in-another-case
  spec: {"provider": "azure", "parameters": {"keyvaultName": "team-vault", "tenantID": "t", "objects": "array:\n  - |\n    objectName: db\n    objectType: secret\n", "cloudName": "AZURECHINACLOUD"}}
  verdict: allow

- name: provider-in-another-case
  spec: {"provider": "Azure", "parameters": {}}
  verdict: warn
  codes: [invalid-parameter]
  says: ["did you mean \"azure\""]

- name: provider-in-full-width-letters
  spec: {"provider": "\uff41\uff57\uff53", "parameters": {}}
  verdict: warn
  codes: [invalid-parameter]
  says: ["not checked"]
