# yaml-language-server: $schema=../../schema/jobtide.json
#
# One Job of worker.py for each message. See docs/guides/writing-a-worker.md.
apiVersion: v1
kind: Secret
metadata:
  name: rabbitmq
stringData:
  url: amqp://worker:change-me@rabbitmq.default.svc:5672/
---
apiVersion: jobtide.sh/v1alpha1
kind: ScaledJob
metadata:
  name: tasks
spec:
  pollingInterval: 5
  maxReplicaCount: 20
  triggers:
    - type: rabbitmq
      metadata:
        hostFromEnv: AMQP_URL
        queueName: tasks
        mode: QueueLength
        value: 1 # messages per Job
  jobTargetRef:
    backoffLimit: 0 # the queue retries a message, so Kubernetes need not
    activeDeadlineSeconds: 1500 # ends a hung worker before RabbitMQ's 30-minute timeout
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: worker
            image: registry.example.com/worker:1.0.0
            command: [python, worker.py]
            env:
              - name: QUEUE
                value: tasks
              - name: AMQP_URL
                valueFrom:
                  secretKeyRef: {name: rabbitmq, key: url}
