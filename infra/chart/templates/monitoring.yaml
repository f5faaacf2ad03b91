apiVersion: v1
kind: Service
metadata:
  name: kubetender
  namespace: {{ include "kubetender.namespace" . }}
  labels: { app.kubernetes.io/name: kubetender }
spec:
  selector: { app.kubernetes.io/name: kubetender }
  # The metrics matter most while the pod is not ready.
  publishNotReadyAddresses: true
  ports:
    - { name: metrics, port: 9464, targetPort: metrics }
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: kubetender
  namespace: {{ include "kubetender.namespace" . }}
  labels: {{ toJson .Values.serviceMonitor.labels }}
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: kubetender }
  endpoints:
    - port: metrics
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kubetender
  namespace: {{ include "kubetender.namespace" . }}
  labels: {{ toJson .Values.alerts.labels }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
