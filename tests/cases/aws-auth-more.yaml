# More cases of the kinds in aws-auth.yaml, in the same form. Verdicts are model-labelled.

- name: two-backticks
  namespace: team-a
  key: mapRoles
  text: "``\n"
  verdict: allow
  merged: []

- name: null-word
  namespace: team-a
  key: mapRoles
  text: "null\n"
  verdict: allow
  merged: []

- name: empty-text
  namespace: team-a
  key: mapRoles
  text: ""
  verdict: allow
  merged: []

- name: closing-document-marker
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [team-a]\n---\n"
  verdict: allow
  merged: [{"rolearn": "arn:aws:iam::111122223333:role/app", "username": "app", "groups": ["team-a"]}]

- name: document-end
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [team-a]\n...\n"
  verdict: allow
  merged: [{"rolearn": "arn:aws:iam::111122223333:role/app", "username": "app", "groups": ["team-a"]}]

- name: json-with-tabs
  namespace: team-a
  key: mapRoles
  text: "[\n\t{\"rolearn\": \"arn:aws:iam::111122223333:role/app\",\n\t\"username\": \"app\", \"groups\": [\"team-a\"]}\n]"
  verdict: allow
  merged: [{"rolearn": "arn:aws:iam::111122223333:role/app", "username": "app", "groups": ["team-a"]}]

- name: block-scalar-without-final-newline
  namespace: team-a
  key: mapRoles
  text: "- username: app\n  groups: [team-a]\n  rolearn: >-\n    arn:aws:iam::111122223333:role/app"
  verdict: allow
  merged: [{"rolearn": "arn:aws:iam::111122223333:role/app", "username": "app", "groups": ["team-a"]}]

- name: str-tag
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: !!str 12\n  groups: [team-a]\n"
  verdict: allow
  merged: [{"rolearn": "arn:aws:iam::111122223333:role/app", "username": "12", "groups": ["team-a"]}]

- name: name-beyond-ascii
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: \u00e9quipe-\u6771\u4eac\n  groups: [team-a]\n"
  verdict: allow
  merged: [{"rolearn": "arn:aws:iam::111122223333:role/app", "username": "\u00e9quipe-\u6771\u4eac", "groups": ["team-a"]}]

- name: bare-session-template
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: \"{{SessionName}}\"\n  groups: [team-a]\n"
  verdict: allow
  merged: [{"rolearn": "arn:aws:iam::111122223333:role/app", "username": "{{SessionName}}", "groups": ["team-a"]}]

- name: account-template-cannot-be-system
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: \"{{AccountID}}:x\"\n  groups: [team-a]\n"
  verdict: allow
  merged: [{"rolearn": "arn:aws:iam::111122223333:role/app", "username": "{{AccountID}}:x", "groups": ["team-a"]}]

- name: federated-user
  namespace: team-a
  key: mapUsers
  text: "- userarn: arn:aws:sts::111122223333:federated-user/dev1\n  username: app\n  groups: [team-a]\n"
  verdict: allow
  merged: [{"userarn": "arn:aws:sts::111122223333:federated-user/dev1", "username": "app", "groups": ["team-a"]}]

- name: root-from-trusted-namespace
  namespace: kube-system
  key: mapUsers
  text: "- userarn: arn:aws:iam::111122223333:root\n  username: app\n  groups: [team-a]\n"
  verdict: allow
  merged: [{"userarn": "arn:aws:iam::111122223333:root", "username": "app", "groups": ["team-a"]}]

- name: userid-is-left-out
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [team-a]\n  userid: AROAEXAMPLE\n"
  verdict: warn
  codes: [ignored-field]
  says: ["userid"]
  line: 4
  merged: [{"rolearn": "arn:aws:iam::111122223333:role/app", "username": "app", "groups": ["team-a"]}]

- name: two-groups-in-one
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [\"a, b\"]\n"
  verdict: warn
  codes: [joined-groups]
  says: ["one group"]
  line: 3
  merged: [{"rolearn": "arn:aws:iam::111122223333:role/app", "username": "app", "groups": ["a, b"]}]

- name: sso-from-trusted-namespace
  namespace: kube-system
  key: mapRoles
  text: "- sso: {permissionSetName: Dev, accountID: \"111122223333\"}\n  username: app\n"
  verdict: warn
  codes: [sso-gate]
  says: ["gate"]
  line: 1
  merged: [{"sso": {"permissionSetName": "Dev", "accountID": "111122223333"}, "username": "app"}]

- name: sso-from-tenant
  namespace: team-a
  key: mapRoles
  text: "- sso: {permissionSetName: Dev, accountID: \"111122223333\"}\n  username: app\n"
  verdict: deny
  codes: [sso-gate, trusted-only]
  says: ["trusted"]
  line: 1

- name: sso-and-rolearn
  namespace: kube-system
  key: mapRoles
  text: "- sso: {permissionSetName: Dev, accountID: \"111122223333\"}\n  username: app\n  rolearn: arn:aws:iam::111122223333:role/app\n"
  verdict: deny
  codes: [invalid-sso]
  says: ["both"]

- name: two-paths-one-role
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/a/app\n  username: app\n  groups: [team-a]\n- rolearn: arn:aws:iam::111122223333:role/b/app\n  username: app\n  groups: [other]\n"
  verdict: deny
  codes: [conflict, role-path]
  says: ["twice"]
  line: 4

- name: unquoted-on
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [on]\n"
  verdict: deny
  codes: [wrong-type]
  says: ["quot"]
  line: 3

- name: unquoted-Y
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [Y]\n"
  verdict: deny
  codes: [wrong-type]
  says: ["quot"]
  line: 3

- name: unquoted-Off
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [Off]\n"
  verdict: deny
  codes: [wrong-type]
  says: ["quot"]
  line: 3

- name: "unquoted-1_000"
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [1_000]\n"
  verdict: deny
  codes: [wrong-type]
  says: ["quot"]
  line: 3

- name: unquoted-0x1F
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [0x1F]\n"
  verdict: deny
  codes: [wrong-type]
  says: ["quot"]
  line: 3

- name: unquoted-0o17
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [0o17]\n"
  verdict: deny
  codes: [wrong-type]
  says: ["quot"]
  line: 3

- name: unquoted-1e3
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [1e3]\n"
  verdict: deny
  codes: [wrong-type]
  says: ["quot"]
  line: 3

- name: "unquoted-.inf"
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [.inf]\n"
  verdict: deny
  codes: [wrong-type]
  says: ["quot"]
  line: 3

- name: "unquoted-~"
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [~]\n"
  verdict: deny
  codes: [wrong-type]
  says: ["quot"]
  line: 3

- name: empty-group
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: \n  -\n  - a\n"
  verdict: deny
  codes: [wrong-type]
  says: ["empty"]
  line: 4

- name: group-with-colon-space
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: \n  - team: a\n"
  verdict: deny
  codes: [wrong-type]
  says: ["quot"]
  line: 4

- name: username-list
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: [a]\n  groups: [team-a]\n"
  verdict: deny
  codes: [wrong-type]
  says: ["list"]
  line: 2

- name: trailing-space
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: \"app \"\n  groups: [team-a]\n"
  verdict: deny
  codes: [invalid-name]
  says: ["spaces"]
  line: 2

- name: newline-from-block
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: |\n    app\n  groups: [team-a]\n"
  verdict: deny
  codes: [invalid-name]
  says: ["invisible"]
  line: 2

- name: zero-width-space
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: \"a\\u200bpp\"\n  groups: [team-a]\n"
  verdict: deny
  codes: [invalid-name]
  says: ["invisible"]
  line: 2

- name: shell-placeholder
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::${ACCOUNT}:role/app\n  username: app\n  groups: [team-a]\n"
  verdict: deny
  codes: [placeholder]
  says: ["placeholder"]
  line: 1

- name: single-braces
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: \"a:{SessionName}\"\n  groups: [team-a]\n"
  verdict: deny
  codes: [invalid-template]
  says: ["{{SessionName}}"]
  line: 2

- name: template-built-from-braces
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [\"{{Session{{SessionName}}NameRaw}}\"]\n"
  verdict: deny
  codes: [invalid-template]
  says: ["brace"]
  line: 3

- name: template-inside-prefix
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [\"sys{{SessionNameRaw}}:masters\"]\n"
  verdict: deny
  codes: [reserved-name]
  says: ["system:"]
  line: 3

- name: empty-template-before-prefix
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [\"{{AccessKeyID}}system:masters\"]\n"
  verdict: deny
  codes: [reserved-name]
  says: ["system:"]
  line: 3

- name: eks-prefix
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: eks:node-manager\n  groups: [team-a]\n"
  verdict: deny
  codes: [reserved-name]
  says: ["eks:"]
  line: 2

- name: masters-through-escape
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [\"\\x73ystem:masters\"]\n"
  verdict: deny
  codes: [reserved-name]
  says: ["system:masters"]
  line: 3

- name: masters-through-binary-tag
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [!!binary c3lzdGVtOm1hc3RlcnM=]\n"
  verdict: deny
  codes: [reserved-name]
  says: ["system:masters"]
  line: 3

- name: merge-key-overrides-a-field
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [team-a]\n  <<: {groups: [other]}\n"
  verdict: deny
  codes: [repeated-field]
  says: ["<<"]
  line: 4

- name: field-in-two-cases
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [team-a]\n  Groups: [other]\n"
  verdict: deny
  codes: [field-case, repeated-field]
  says: ["twice"]
  line: 4

- name: unknown-alias
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: *nothing\n"
  verdict: deny
  codes: [syntax]
  says: ["anchor"]
  line: 3

- name: unclosed-quote
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: \"app\n  groups: [team-a]\n"
  verdict: deny
  codes: [syntax]
  says: ["quote"]
  line: 2

- name: control-character
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: a\u001bpp\n  groups: [team-a]\n"
  verdict: deny
  codes: [syntax]
  says: ["control"]
  line: 2

- name: no-break-space-indent
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n\u00a0 username: app\n"
  verdict: deny
  codes: [syntax]
  says: ["no-break"]
  line: 2

- name: dash-before-each-field
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n- username: app\n"
  verdict: deny
  codes: [missing-arn, missing-username]
  says: ["no rolearn"]
  line: 2

- name: stray-dash
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [team-a]\n-\n"
  verdict: deny
  codes: [wrong-type]
  says: ["empty"]
  line: 4

- name: whole-key-pasted
  namespace: team-a
  key: mapRoles
  text: "mapRoles: |\n  - rolearn: arn:aws:iam::111122223333:role/app\n"
  verdict: deny
  codes: [not-a-list]
  says: ["list"]
  line: 1

- name: iam-group
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:group/app\n  username: app\n  groups: [team-a]\n"
  verdict: deny
  codes: [invalid-arn]
  says: ["group"]
  line: 1

- name: region-in-arn
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam:eu-west-1:111122223333:role/app\n  username: app\n  groups: [team-a]\n"
  verdict: deny
  codes: [invalid-arn]
  says: ["region"]
  line: 1

- name: one-colon-after-iam
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam:111122223333:role/app\n  username: app\n  groups: [team-a]\n"
  verdict: deny
  codes: [invalid-arn]
  says: ["two colons"]
  line: 1

- name: unknown-partition
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws-gov:iam::111122223333:role/app\n  username: app\n  groups: [team-a]\n"
  verdict: deny
  codes: [invalid-arn]
  says: ["partition"]
  line: 1

- name: role-without-name
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:role/\n  username: app\n  groups: [team-a]\n"
  verdict: deny
  codes: [invalid-arn]
  says: ["name"]
  line: 1

- name: user-under-mapRoles
  namespace: team-a
  key: mapRoles
  text: "- rolearn: arn:aws:iam::111122223333:user/app\n  username: app\n  groups: [team-a]\n"
  verdict: deny
  codes: [wrong-list]
  says: ["mapUsers"]
  line: 1

- name: userarn-under-mapRoles
  namespace: team-a
  key: mapRoles
  text: "- userarn: arn:aws:iam::111122223333:role/app\n  username: app\n  groups: [team-a]\n"
  verdict: deny
  codes: [missing-arn, unknown-field]
  says: ["mapUsers"]
  line: 1

- name: short-account
  namespace: kube-system
  key: mapAccounts
  text: "- 11112222333\n"
  verdict: deny
  codes: [invalid-account]
  says: ["12"]
  line: 1
