# yaml-language-server: $schema=../schema/jobtide.json
#
# A fresh GitHub Actions runner for each workflow job. See docs/recipes/ci-runners.md.
apiVersion: jobtide.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: github
spec:
  secretTargetRef:
    - {parameter: personalAccessToken, name: github, key: token}
---
apiVersion: jobtide.sh/v1alpha1
kind: ScaledJob
metadata:
  name: runners
spec:
  pollingInterval: 15
  maxReplicaCount: 20
  successfulJobsHistoryLimit: 5
  triggers:
    - type: github-runner
      metadata:
        owner: my-org
        runnerScope: org
        repos: api,website
        labels: jobtide
        noDefaultLabels: true
      authenticationRef:
        name: github
  jobTargetRef:
    backoffLimit: 0
    activeDeadlineSeconds: 21600
    template:
      spec:
        restartPolicy: Never
        automountServiceAccountToken: false
        # Only this container gets the token, so no workflow can read it.
        initContainers:
          - name: register
            image: ghcr.io/actions/actions-runner:2.338.2
            env:
              - name: API
                value: https://api.github.com/orgs/my-org
              - name: POD_NAME
                valueFrom:
                  fieldRef: {fieldPath: metadata.name}
              - name: TOKEN
                valueFrom:
                  secretKeyRef: {name: github, key: token}
            command: [bash, -euo, pipefail, -c]
            args:
              - |
                jq -n '{name: env.POD_NAME, labels: ["jobtide"], runner_group_id: 1}' |
                  curl --fail --silent --show-error --header "Authorization: Bearer $TOKEN" \
                    --data @- "$API/actions/runners/generate-jitconfig" |
                  jq -er .encoded_jit_config > /registration/config
            volumeMounts:
              - {name: registration, mountPath: /registration}
        containers:
          - name: runner
            image: ghcr.io/actions/actions-runner:2.338.2
            command: [bash, -c, 'exec ./run.sh --jitconfig "$(cat /registration/config)"']
            resources:
              requests: {cpu: 2, memory: 4Gi}
            volumeMounts:
              - {name: registration, mountPath: /registration, readOnly: true}
        volumes:
          - name: registration
            emptyDir: {}
