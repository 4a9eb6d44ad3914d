# yaml-language-server: $schema=../schema/jobtide.json
#
# One GPU Job for each entry of a Redis stream, admitted by Kueue. See docs/recipes/gpu-kueue.md.
apiVersion: jobtide.sh/v1alpha1
kind: ScaledJob
metadata:
  name: render
  labels:
    kueue.x-k8s.io/queue-name: gpus
spec:
  maxReplicaCount: 8
  scalingStrategy:
    startupGrace: 5m # the worker loads its model before it takes an entry
  triggers:
    - type: redis-streams
      metadata:
        address: redis.default.svc:6379
        stream: scenes
        consumerGroup: render
        pendingEntriesCount: 1 # entries per Job
  jobTargetRef:
    suspend: true
    backoffLimit: 0
    template:
      spec:
        restartPolicy: Never
        terminationGracePeriodSeconds: 120
        tolerations:
          - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
        containers:
          - name: render
            image: registry.example.com/render:3.1.0
            env:
              - name: CONSUMER_NAME
                valueFrom:
                  fieldRef: {fieldPath: metadata.name}
            resources:
              requests: {cpu: 4, memory: 16Gi}
              limits: {nvidia.com/gpu: 1}
