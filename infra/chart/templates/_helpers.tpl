{{- define "kubetender.namespace" -}}
{{- if ne .Release.Namespace "kubetender" -}}
{{- fail "kubetender keeps its state in the namespace kubetender. Pass: --namespace kubetender --create-namespace" -}}
{{- end -}}
kubetender
{{- end }}

{{/* The label by which `doctor` and `uninstall` find an installation's objects. */}}
{{- define "kubetender.labels" -}}
{{- $label := (.Files.Get "files/objects.json" | fromJson).installationLabel -}}
{{ dict $label (.Values.config.name | default "kubetender") | toJson }}
{{- end }}

{{- define "kubetender.image" -}}
{{- $image := .Values.image -}}
{{- required "No image is published yet. Build one from infra/Containerfile, and set image.repository." $image.repository -}}
:{{ kindIs "float64" $image.tag | ternary (int64 $image.tag) $image.tag | default .Chart.AppVersion }}{{ with $image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* What the pod of the Deployment and that of the hook have in common. */}}
{{- define "kubetender.pod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: { type: RuntimeDefault }
{{- range $field, $value := pick .Values "tolerations" "nodeSelector" "affinity" "priorityClassName" }}
{{- with $value }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
{{- range . }}
  - name: {{ quote . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "kubetender.container" -}}
name: kubetender
image: {{ include "kubetender.image" . | quote }}
{{- with .Values.image.pullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}
