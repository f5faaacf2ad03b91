{{/* Before the release goes: quarantine what is held, and remove the hold, so that none is left with nobody to end it. */}}
{{- $source := .Files.Get "files/objects.json" | fromJson }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- range $source.parts.hook.always }}
{{- $_ := set .metadata "annotations" (merge (dict "helm.sh/hook-weight" "-1") $hook) }}
{{ toYaml . }}
---
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  name: kubetender-end-holds
  namespace: {{ include "kubetender.namespace" . }}
  annotations: {{ toJson $hook }}
spec:
  backoffLimit: 2
  # Helm leaves the Job behind if it is interrupted.
  activeDeadlineSeconds: 3600
  template:
    spec:
      serviceAccountName: kubetender-end-holds
      restartPolicy: Never
      {{- include "kubetender.pod" . | nindent 6 }}
      containers:
        - {{ include "kubetender.container" . | indent 10 | trim }}
          args: [uninstall, --holds-only, --as-hook, --yes]
