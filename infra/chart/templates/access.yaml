{{/*
RBAC and the fixed admission policies. files/objects.json has what `kubetender manifests` prints for
each chore alone. A role that several chores add to gets all their rules.
*/}}
{{- $source := .Files.Get "files/objects.json" | fromJson }}
{{- $config := .Values.config }}
{{- $teardown := $config.teardown | default dict }}
{{- $parts := list $source.parts.common }}
{{- range hasKey $config "chores" | ternary $config.chores $source.defaultChores }}
{{- $parts = append $parts (get $source.parts .) }}
{{- end }}

{{- $objects := dict }}
{{- range $part := $parts }}
{{- range $object := concat $part.always ($teardown.deleteNamespaces | default false | ternary $part.toDeleteNamespaces list) }}
{{- $id := printf "%s %s" $object.kind $object.metadata.name }}
{{- if $object.rules }}
{{- $rules := dig $id "rules" list $objects }}
{{- range $rule := $object.rules }}
{{- if eq (printf "%s.%s" (first $rule.resources) (first $rule.apiGroups)) $source.placeholders.customUser }}
{{- range ($config.claims | default dict).customUsers }}
{{- $name := splitn "." 2 . }}
{{- $rules = append $rules (dict "apiGroups" (list $name._1) "resources" (list $name._0) "verbs" $rule.verbs) }}
{{- end }}
{{- else }}
{{- $rules = append $rules $rule }}
{{- end }}
{{- end }}
{{- $_ := set $object "rules" (uniq $rules) }}
{{- end }}
{{- $_ := set $objects $id $object }}
{{- end }}
{{- end }}

{{- $globs := $teardown.namespaces | default list | join "|" | replace "?" "." | replace "*" ".*" }}
{{- range $object := $objects }}
{{- /* Deleting it would destroy every held disk. Only the post-delete hook does, once none is held. */}}
{{- if ne $object.metadata.name $source.holdBinding }}
{{- $_ := set $object.metadata "labels" (include "kubetender.labels" $ | fromJson) }}
{{- end }}
---
{{ toJson $object | replace $source.placeholders.namespaces $globs | fromJson | toYaml }}
{{- end }}
