# yaml-language-server: $schema=../schema/jobtide.json
#
# Two queues share eight Jobs, one to three while both have work. See docs/guides/pools.md.
apiVersion: jobtide.sh/v1alpha1
kind: JobPool
metadata:
  name: encoders
spec:
  maxJobs: 8
  # allowedNamespaces: [media, team-*] # by default, every namespace may join
---
apiVersion: jobtide.sh/v1alpha1
kind: ScaledJob
metadata:
  name: archive
spec:
  pool:
    name: encoders
  triggers:
    - type: redis
      metadata:
        address: redis.default.svc:6379
        listName: archive
        listLength: 1
  jobTargetRef:
    template:
      spec:
        containers:
          - name: encode
            image: registry.example.com/encode:2.4.0
---
apiVersion: jobtide.sh/v1alpha1
kind: ScaledJob
metadata:
  name: uploads
spec:
  pool:
    name: encoders
    weight: 3
  triggers:
    - type: redis
      metadata:
        address: redis.default.svc:6379
        listName: uploads
        listLength: 1
  jobTargetRef:
    template:
      spec:
        containers:
          - name: encode
            image: registry.example.com/encode:2.4.0
