# yaml-language-server: $schema=../../schema/jobtide.json
#
# One Job for each waiting row of the table in schema.sql. See docs/recipes/postgresql.md.
apiVersion: v1
kind: Secret
metadata:
  name: postgresql
stringData:
  url: postgresql://worker:change-me@postgresql.default.svc:5432/app
---
apiVersion: jobtide.sh/v1alpha1
kind: ScaledJob
metadata:
  name: tasks
spec:
  maxReplicaCount: 10
  triggers:
    - type: postgresql
      metadata:
        connectionFromEnv: DATABASE_URL
        query: SELECT count(*) FROM waiting_tasks
        heldQuery: SELECT count(*) FROM held_tasks
        includesHeld: false
        targetQueryValue: 1
        listenChannel: tasks
  jobTargetRef:
    backoffLimit: 0
    activeDeadlineSeconds: 3000 # ends a worker before its hour is up and the task waits again
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: worker
            image: postgres:18
            env:
              - name: DATABASE_URL
                valueFrom:
                  secretKeyRef: {name: postgresql, key: url}
            command: [sh, -ec]
            args:
              - |
                sql() { psql "$DATABASE_URL" --no-align --tuples-only --quiet --command "$1"; }
                id=$(sql "SELECT take_task()")
                [ -n "$id" ] || exit 0
                payload=$(sql "SELECT payload FROM tasks WHERE id = $id")
                echo "working on $payload"
                sql "UPDATE tasks SET done = true WHERE id = $id"
