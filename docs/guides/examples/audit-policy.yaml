# The least that an API server outside EKS must log, for --audit-policy-file.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata # shows that the stream is alive
    users: ['kubetender:sweep']
  - level: Metadata
    verbs: [create, update, patch, delete]
    namespaces: [kubetender]
  - level: RequestResponse
    verbs: [create, update, patch, delete, deletecollection]
    resources:
      - group: ''
        resources:
          [
            namespaces,
            persistentvolumeclaims,
            persistentvolumes,
            pods,
            pods/eviction,
            replicationcontrollers,
            '*/scale',
          ]
      - group: apps
        resources: [deployments, statefulsets, daemonsets, replicasets, '*/scale']
      - group: batch
        resources: [jobs, cronjobs]
