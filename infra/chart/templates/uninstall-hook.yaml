{{/* So that no hold is left with nobody to end it. The first Job can still keep the release; only the second ends the hold. */}}
{{- $source := .Files.Get "files/objects.json" | fromJson }}
{{- $cleanup := dict "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- range $source.parts.hook.always }}
{{- $_ := set .metadata "annotations" (merge (dict "helm.sh/hook" "pre-delete,post-delete" "helm.sh/hook-weight" "-1") $cleanup) }}
{{ toYaml . }}
---
{{- end }}
{{- range $hook, $name := dict "pre-delete" "kubetender-end-holds-check" "post-delete" "kubetender-end-holds" }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ include "kubetender.namespace" $ }}
  annotations: {{ merge (dict "helm.sh/hook" $hook) $cleanup | toJson }}
spec:
  backoffLimit: 2
  # Helm leaves the Job behind if it is interrupted.
  activeDeadlineSeconds: 3600
  template:
    spec:
      serviceAccountName: kubetender-end-holds
      restartPolicy: Never
      {{- include "kubetender.pod" $ | nindent 6 }}
      containers:
        - {{ include "kubetender.container" $ | indent 10 | trim }}
          args: [uninstall, --holds-only, --as-hook, {{ $hook }}, --yes]
---
{{- end }}
