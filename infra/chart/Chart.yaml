# Written by `npm run docs`, as are values.schema.json and files/objects.json.
apiVersion: v2
name: kubetender
description: Protects a cluster's disks, pins its images and looks after its claims
version: 0.3.0
appVersion: 0.3.0
kubeVersion: '>=1.30.0-0'
