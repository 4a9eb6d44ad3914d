# yaml-language-server: $schema=../../schema/jobtide.json
#
# One Job of worker.py for each RQ task. See docs/guides/task-frameworks.md.
apiVersion: jobtide.sh/v1alpha1
kind: ScaledJob
metadata:
  name: tasks
spec:
  maxReplicaCount: 20
  triggers:
    - type: rq
      metadata:
        address: redis.default.svc:6379
        queueName: tasks
  jobTargetRef:
    backoffLimit: 0 # RQ retries a task, so Kubernetes need not
    activeDeadlineSeconds: 1500 # ends a hung worker
    template:
      spec:
        restartPolicy: Never
        terminationGracePeriodSeconds: 300 # time to finish a job after SIGTERM
        containers:
          - name: worker
            image: registry.example.com/rq-worker:1.0.0
            command: [python, worker.py]
            env:
              - name: QUEUE
                value: tasks
              - name: REDIS_URL
                value: redis://redis.default.svc:6379/0
