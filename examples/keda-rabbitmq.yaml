# yaml-language-server: $schema=../schema/jobtide.json
#
# A manifest written for KEDA, which jobtide runs unedited and with KEDA's numbers. Unlike on KEDA,
# a new image lets running Jobs finish.
# `jobtide migrate` shows it under jobtide.sh.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: rabbitmq
spec:
  secretTargetRef:
    - parameter: host # an amqp:// URL
      name: rabbitmq
      key: url
---
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata:
  name: invoices
spec:
  jobTargetRef:
    parallelism: 1
    completions: 1
    activeDeadlineSeconds: 600
    backoffLimit: 4
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: render
            image: registry.example.com/invoices:2.3.1
            envFrom:
              - secretRef:
                  name: rabbitmq
  pollingInterval: 10
  maxReplicaCount: 30
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 5
  scalingStrategy:
    strategy: accurate
  triggers:
    - type: rabbitmq
      metadata:
        protocol: amqp
        queueName: invoices
        mode: QueueLength
        value: "1"
      authenticationRef:
        name: rabbitmq
