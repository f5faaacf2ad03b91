{{/* Helm makes this only once all else has succeeded. Without it, the uninstall's Job leaves the hold. */}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ (.Files.Get "files/objects.json" | fromJson).successName }}
  namespace: {{ include "kubetender.namespace" . }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    # After the hooks of a chart that depends on this one.
    helm.sh/hook-weight: '1000000'
    helm.sh/hook-delete-policy: before-hook-creation
