image:
  # No image is published yet. Build one from infra/Containerfile.
  repository: ''
  # Empty for the chart's version.
  tag: ''
  digest: ''
  pullPolicy: ''
  # Names of Secrets.
  pullSecrets: []

# What notifications and events call this cluster.
clusterName: default

# The configuration, as in a file for --config, without `aws` and `clusters`.
config: {}

notifications:
  # Secrets in the namespace kubetender, each with one HTTPS URL.
  slackSecret: { name: '', key: url }
  webhookSecret: { name: '', key: url }
  # The mildest finding that is sent.
  severity: warning
  actions: false

resources:
  requests: { cpu: 50m, memory: 192Mi }
  limits: { memory: 512Mi }
tolerations: []
nodeSelector: {}
affinity: {}
priorityClassName: ''
podAnnotations: {}

# For a proxy, a private authority (NODE_EXTRA_CA_CERTS) or registry logins (DOCKER_CONFIG).
env: []
volumes: []
volumeMounts: []

# These two need the Prometheus Operator. `labels` are those that your Prometheus selects by.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
