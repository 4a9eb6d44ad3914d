# yaml-language-server: $schema=../schema/jobtide.json
#
# A Deployment with one replica for each 10 items in a Redis list, and none once the list has been
# empty for two minutes. The Deployment sets no replicas, since each apply would reset them.
apiVersion: jobtide.sh/v1alpha1
kind: ScaledObject
metadata:
  name: mailer
spec:
  scaleTargetRef:
    name: mailer
  maxReplicaCount: 20
  cooldownPeriod: 120
  triggers:
    - type: redis
      metadata:
        address: redis.default.svc:6379
        listName: mail
        listLength: 10 # items per replica
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mailer
spec:
  selector:
    matchLabels:
      app: mailer
  template:
    metadata:
      labels:
        app: mailer
    spec:
      containers:
        - name: worker
          image: redis:8
          command:
            - sh
            - -c
            - |
              trap 'stop=1' TERM
              until [ "$stop" ]; do
                item=$(redis-cli -h redis.default.svc LPOP mail)
                [ -z "$item" ] || echo "sending $item"
                sleep 1
              done
