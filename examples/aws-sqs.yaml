# yaml-language-server: $schema=../schema/jobtide.json
#
# Long work from an SQS queue. A deploy lets running Jobs finish, and a Job whose pod cannot
# start within 15 minutes is replaced. See docs/recipes/sqs-irsa.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: transcode
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::123456789012:role/transcode
---
apiVersion: jobtide.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: aws
spec:
  podIdentity:
    provider: aws # the operator's own role, which its policy must grant to this namespace
---
apiVersion: jobtide.sh/v1alpha1
kind: ScaledJob
metadata:
  name: transcode
spec:
  pollingInterval: 15
  maxReplicaCount: 50
  scalingStrategy:
    startDeadline: 15m
  triggers:
    - type: aws-sqs-queue
      metadata:
        queueURL: https://sqs.eu-west-1.amazonaws.com/123456789012/transcode
        awsRegion: eu-west-1
        queueLength: 1
      authenticationRef:
        name: aws
  jobTargetRef:
    backoffLimit: 0 # SQS delivers a failed message again
    activeDeadlineSeconds: 7200
    template:
      spec:
        serviceAccountName: transcode
        restartPolicy: Never
        terminationGracePeriodSeconds: 120
        containers:
          - name: transcode
            image: registry.example.com/transcode:1.8.0
            resources:
              requests:
                cpu: 2
                memory: 4Gi
            volumeMounts:
              - name: scratch
                mountPath: /scratch
        volumes:
          - name: scratch
            emptyDir:
              sizeLimit: 20Gi
