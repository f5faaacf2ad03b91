{{- $notifications := .Values.notifications }}
{{- $args := list "serve" "--impersonate" "--watch" "--metrics" "0.0.0.0:9464" }}
{{- $volumes := list }}
{{- $mounts := list }}
{{- range $receiver := list "slack" "webhook" }}
{{- $secret := get $notifications (print $receiver "Secret") }}
{{- if $secret.name }}
{{- $folder := print "/etc/kubetender/" $receiver }}
{{- $args = concat $args (list (printf "--%s-url-file" $receiver) (print $folder "/url")) }}
{{- $items := list (dict "key" $secret.key "path" "url") }}
{{- $volumes = append $volumes (dict "name" $receiver "secret" (dict "secretName" $secret.name "items" $items)) }}
{{- $mounts = append $mounts (dict "name" $receiver "mountPath" $folder "readOnly" true) }}
{{- end }}
{{- end }}
{{- $choices := list }}
{{- if ne $notifications.severity "warning" }}
{{- $choices = list "--notify-severity" $notifications.severity }}
{{- end }}
{{- if $notifications.actions }}
{{- $choices = append $choices "--notify-actions" }}
{{- end }}
{{- if and $choices (not $volumes) }}
{{- fail "There is no one to notify: set notifications.slackSecret.name or notifications.webhookSecret.name." }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubetender
  namespace: {{ include "kubetender.namespace" . }}
  labels: {{ include "kubetender.labels" . }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kubetender
  namespace: {{ include "kubetender.namespace" . }}
  labels: {{ include "kubetender.labels" . }}
spec:
  replicas: 1
  {{- /* The old pod must not go on purging by the old configuration while the new one cannot start. */}}
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: kubetender }
  template:
    metadata:
      labels: { app.kubernetes.io/name: kubetender }
      {{- /* The configuration is read at the start, so another one must bring another pod. */}}
      {{- $annotations := dict "state.kubetender.io/config" (include (print .Template.BasePath "/installation.yaml") . | sha256sum) }}
      {{- if not .Values.serviceMonitor.enabled }}
      {{- $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9464") }}
      {{- end }}
      annotations: {{ merge (deepCopy .Values.podAnnotations) $annotations | toJson }}
    spec:
      serviceAccountName: kubetender
      {{- include "kubetender.pod" . | nindent 6 }}
      {{- with concat $volumes .Values.volumes }}
      volumes: {{ toJson . }}
      {{- end }}
      containers:
        - {{ include "kubetender.container" . | indent 10 | trim }}
          args: {{ concat $args $choices | toJson }}
          {{- with .Values.env }}
          env: {{ toJson . }}
          {{- end }}
          {{- with concat $mounts .Values.volumeMounts }}
          volumeMounts: {{ toJson . }}
          {{- end }}
          ports:
            - { name: metrics, containerPort: 9464 }
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            periodSeconds: 30
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
            periodSeconds: 5
