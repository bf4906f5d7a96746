{{- /* files/ holds generated copies of the manifests that Kustomize installs. */}}
{{- $wanted := dict "rbac" true "validating" true "mutating" true "secrets" .Values.withSecrets "certificates" .Values.certManager "monitoring" .Values.monitoring "tenant-role" .Values.tenantRole }}
{{- $annotations := deepCopy (.Values.serviceAccountAnnotations | default dict) }}
{{- with (.Values.eks).roleArn }}
{{- $_ := set $annotations "eks.amazonaws.com/role-arn" . }}
{{- end }}
{{- range $name, $on := $wanted }}
{{- if $on }}
{{- $text := $.Files.Get (printf "files/%s.yaml" $name) | replace "mergegate-system" $.Release.Namespace | replace "port: 9443" (printf "port: %d" (int $.Values.ports.webhook)) }}
{{- with $annotations }}
{{- $text = replace "kind: ServiceAccount\nmetadata:\n" (printf "kind: ServiceAccount\nmetadata:\n  annotations: %s\n" (toJson .)) $text }}
{{- end }}
---
{{ $text }}
{{- end }}
{{- end }}
