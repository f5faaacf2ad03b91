# Helm 4 pipes what a chart renders through this command: helm install … --post-renderer kubetender
apiVersion: v1
type: postrenderer/v1
name: kubetender
version: 0.3.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: kubetender
      args: [pin, --filename, '-']
