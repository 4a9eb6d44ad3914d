# yaml-language-server: $schema=../../schema/jobtide.json
#
# One Job of worker.py for each Celery task. See docs/guides/task-frameworks.md.
apiVersion: jobtide.sh/v1alpha1
kind: ScaledJob
metadata:
  name: tasks
spec:
  maxReplicaCount: 20
  triggers:
    - type: celery
      metadata:
        address: redis.default.svc:6379
        queueName: tasks
        acksLate: "true"
        visibilityTimeout: 1800
  jobTargetRef:
    backoffLimit: 0 # Celery retries a task, so Kubernetes need not
    activeDeadlineSeconds: 1500 # ends a hung worker before the visibility timeout
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: worker
            image: registry.example.com/celery-worker:1.0.0
            command: [python, worker.py]
            env:
              - name: QUEUE
                value: tasks
              - name: REDIS_URL
                value: redis://redis.default.svc:6379/0
              - name: VISIBILITY_TIMEOUT
                value: "1800"
