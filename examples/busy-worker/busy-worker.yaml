# One replica of worker.py for each task, and no scale-in that ends a task.
# Apply own-pod-policy.yaml first. See docs/guides/busy-pods.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: busy-worker
---
# A Role cannot say "its own pod". own-pod-policy.yaml narrows `patch` to that.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: busy-worker
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: busy-worker
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: busy-worker}
subjects:
  - {kind: ServiceAccount, name: busy-worker}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: busy-worker
spec:
  # There is no `replicas`, or each apply would overwrite jobtide's count.
  selector:
    matchLabels: {app: busy-worker}
  template:
    metadata:
      labels: {app: busy-worker}
    spec:
      serviceAccountName: busy-worker
      terminationGracePeriodSeconds: 3600 # longer than any task
      containers:
        - name: worker
          image: registry.example.com/busy-worker:1.0.0
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: REDIS_URL
              value: redis://redis.default.svc:6379
            - name: STREAM
              value: tasks
            - name: RETRY_AFTER_SECONDS # a task that is not done by then goes to another worker
              value: "3600"
---
apiVersion: jobtide.sh/v1alpha1
kind: ScaledObject
metadata:
  name: busy-worker
spec:
  scaleTargetRef:
    name: busy-worker
  maxReplicaCount: 20
  triggers:
    - type: redis-streams
      metadata:
        address: redis.default.svc:6379
        stream: tasks
        streamLength: "1" # tasks for one replica, waiting or in hand
