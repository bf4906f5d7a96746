# A long-lived CA signs the serving certificate, so that renewing it changes nothing that callers trust.
# The server copies ca.crt into its webhook configurations; no injector is needed.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: mergegate-root
  namespace: mergegate-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: mergegate-ca
  namespace: mergegate-system
spec:
  isCA: true
  commonName: mergegate CA
  secretName: mergegate-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: mergegate-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: mergegate-ca
  namespace: mergegate-system
spec:
  ca: {secretName: mergegate-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: mergegate-serving
  namespace: mergegate-system
spec:
  secretName: mergegate-serving
  dnsNames: [mergegate.mergegate-system.svc]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {name: mergegate-ca}
