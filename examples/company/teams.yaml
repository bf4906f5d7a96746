# What each team keeps in its own namespace.
apiVersion: v1
kind: Namespace
metadata: {name: payments}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: roles, namespace: payments, labels: {cmmc.k8s.cash.app/merge: aws-auth-map-roles}}
data:
  mapRoles: |
    - rolearn: arn:aws:iam::111122223333:role/payments-developer
      username: "payments:{{SessionName}}"
      groups: ["payments:dev"]
---
apiVersion: v1
kind: Namespace
metadata: {name: search}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: roles, namespace: search, labels: {cmmc.k8s.cash.app/merge: aws-auth-map-roles}}
data:
  mapRoles: |
    - rolearn: arn:aws:iam::111122223333:role/search-developer
      username: "search:{{SessionName}}"
      groups: ["search:dev"]
---
apiVersion: v1
kind: Namespace
metadata: {name: web}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: roles, namespace: web, labels: {cmmc.k8s.cash.app/merge: aws-auth-map-roles}}
data:
  mapRoles: |
    - rolearn: arn:aws:iam::111122223333:role/web-developer
      username: "web:{{SessionName}}"
      groups: ["web:dev"]
---
apiVersion: v1
kind: Namespace
metadata: {name: mobile}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: roles, namespace: mobile, labels: {cmmc.k8s.cash.app/merge: aws-auth-map-roles}}
data:
  mapRoles: |
    - rolearn: arn:aws:iam::111122223333:role/mobile-developer
      username: "mobile:{{SessionName}}"
      groups: ["mobile:dev"]
---
apiVersion: v1
kind: Namespace
metadata: {name: security}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: roles, namespace: security, labels: {cmmc.k8s.cash.app/merge: aws-auth-map-roles}}
data:
  mapRoles: |
    - rolearn: arn:aws:iam::111122223333:role/security-developer
      username: "security:{{SessionName}}"
      groups: ["security:dev"]
---
apiVersion: v1
kind: Namespace
metadata: {name: data}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: roles, namespace: data, labels: {cmmc.k8s.cash.app/merge: aws-auth-map-roles}}
data:
  mapRoles: |
    - rolearn: arn:aws:iam::444455556666:role/data-developer
      username: "data:{{SessionName}}"
      groups: ["data:dev"]
