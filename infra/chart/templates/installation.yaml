{{- $config := merge (dict "aws" (dict "admission" false)) (deepCopy .Values.config) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: installation
  namespace: {{ include "kubetender.namespace" . }}
  labels: {{ include "kubetender.labels" . }}
data:
  installation.json: |
    {{- dict "version" 1 "release" .Chart.AppVersion "cluster" .Values.clusterName "config" $config | toPrettyJson | nindent 4 }}
