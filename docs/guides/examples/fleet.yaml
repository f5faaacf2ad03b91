dryRun: true
namespaceDefaults:
  prod-*: { protect-claims: enabled }
aws:
  audit: false
  admission: false
  discover:
    tags: { kubetender: enabled }
