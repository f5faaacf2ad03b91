{{- $config := merge (dict "aws" (dict "admission" false)) (deepCopy .Values.config) -}}
{{- /* Release 0.2's command refuses a list with protect-claims. Without one it would purge by its own rules. */ -}}
{{- if not (hasKey $config "chores") -}}
{{- $_ := set $config "chores" (.Files.Get "files/objects.json" | fromJson).defaultChores -}}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: installation
  namespace: {{ include "kubetender.namespace" . }}
  labels: {{ include "kubetender.labels" . }}
data:
  installation.json: |
    {{- dict "version" 1 "release" .Chart.AppVersion "cluster" .Values.clusterName "config" $config | toPrettyJson | nindent 4 }}
