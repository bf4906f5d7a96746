{{- if and .Values.fargate .Values.hostNetwork }}
{{- fail "Fargate has no host network; turn hostNetwork off" }}
{{- end }}
{{- $role := or (.Values.eks).roleArn (get (.Values.serviceAccountAnnotations | default dict) "eks.amazonaws.com/role-arn") }}
{{- if and .Values.fargate (.Values.eks).cluster (not $role) }}
{{- fail "Pod Identity does not work on Fargate; give eks.roleArn, for IRSA" }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: mergegate
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: mergegate
spec:
  selector:
    app.kubernetes.io/name: mergegate
  ports:
  - {name: webhook, port: {{ .Values.ports.webhook }}, targetPort: webhook}
  - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mergegate
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: mergegate
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.hostNetwork }}
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/name: mergegate
  template:
    metadata:
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
      labels:
        app.kubernetes.io/name: mergegate
    spec:
      serviceAccountName: mergegate
      terminationGracePeriodSeconds: 30
      {{- range $field, $value := pick .Values "priorityClassName" "hostNetwork" "nodeSelector" "tolerations" "affinity" "imagePullSecrets" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- if .Values.certManager }}
      volumes:
      - {name: certs, secret: {secretName: mergegate-serving}}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: mergegate
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: mergegate
      containers:
      - name: mergegate
        {{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
        {{- with .Values.image.digest }}
        {{- $image = printf "%s@%s" $image . }}
        {{- end }}
        image: {{ quote $image }}
        args:
        - serve
        - --leader-elect
        - --log-format=json
        {{- if or (ne (int .Values.ports.webhook) 9443) (ne (int .Values.ports.metrics) 8080) (ne (int .Values.ports.health) 8081) }}
        - --webhook-bind-address=:{{ .Values.ports.webhook }}
        - --metrics-bind-address=:{{ .Values.ports.metrics }}
        - --health-probe-bind-address=:{{ .Values.ports.health }}
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        {{- if .Values.certManager }}
        - --cert-dir=/certs
        volumeMounts:
        - {name: certs, mountPath: /certs, readOnly: true}
        {{- end }}
        env:
        - name: MERGEGATE_NAMESPACE
          valueFrom:
            fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}
        {{- with (.Values.eks).cluster }}
        - {name: MERGEGATE_EKS_CLUSTER, value: {{ quote . }} }
        {{- end }}
        {{- with (.Values.eks).region }}
        - {name: AWS_REGION, value: {{ quote . }} }
        {{- end }}
        {{- range .Values.extraEnv }}
        - {{ toJson . }}
        {{- end }}
        ports:
        - {name: webhook, containerPort: {{ .Values.ports.webhook }} }
        - {name: metrics, containerPort: {{ .Values.ports.metrics }} }
        - {name: health, containerPort: {{ .Values.ports.health }} }
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 2
          timeoutSeconds: 2
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          periodSeconds: 10
          timeoutSeconds: 5
        {{- if .Values.fargate }}
        {{- $size := dict "cpu" "500m" "memory" (((.Values.resources).limits).memory | default "512Mi") }}
        resources: {{ toJson (dict "requests" $size "limits" $size) }}
        {{- else }}
        resources: {{ toJson .Values.resources }}
        {{- end }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: mergegate
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: mergegate
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: mergegate
