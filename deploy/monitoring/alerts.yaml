# A Prometheus rule file. For the Prometheus Operator, make this the `spec` of a PrometheusRule.
# Scrape with honor_labels, so that `namespace` is the ScaledJob's and not the operator's.
groups:
  - name: jobtide-operator
    rules:
      - alert: JobtideNoLeader
        expr: absent(jobtide_leader == 1 and jobtide_ready == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No jobtide operator is creating Jobs.
          description: Running Jobs go on. Read the operator's log and its /readyz.
      - alert: JobtideSeveralLeaders
        expr: sum by (namespace, job) (jobtide_leader) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Several replicas of jobtide act at once.
          description: Start every replica of {{ $labels.job }} with --leader-elect.
      - alert: JobtideSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(jobtide_wakeup_to_job_seconds_bucket[10m]))) > 2.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: jobtide takes seconds to turn work into Jobs.
          description: Check the operator's CPU, the triggers' latency and the API server's.

  - name: jobtide-scaledjobs
    rules:
      - alert: JobtideScaledJobNotReady
        expr: jobtide_scaledjob_ready == 0 unless on (namespace, scaledjob, group) jobtide_trigger_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: ScaledJob {{ $labels.namespace }}/{{ $labels.scaledjob }} is not ready.
          description: &explain Run `jobtide explain {{ $labels.scaledjob }} -n {{ $labels.namespace }}`.
      - alert: JobtideTriggerFailing
        expr: jobtide_trigger_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Trigger {{ $labels.trigger }} of {{ $labels.namespace }}/{{ $labels.scaledjob }} cannot be read.
          description: *explain
      - alert: JobtideCreatesFailing
        expr: jobtide_scaledjob_limited{reason=~"CreateRefused|CreateUnconfirmed"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server does not store the Jobs of {{ $labels.namespace }}/{{ $labels.scaledjob }}.
          description: *explain
      - alert: JobtideJobsStuck
        expr: jobtide_jobs_stuck > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Jobs of {{ $labels.namespace }}/{{ $labels.scaledjob }} cannot start, or take no work.
          description: *explain
      - alert: JobtideBackingOff
        expr: jobtide_scaledjob_backoff == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Jobs of {{ $labels.namespace }}/{{ $labels.scaledjob }} keep coming to nothing.
          description: *explain
      - alert: JobtideJobsFailing
        expr: |
          sum by (namespace, scaledjob, group) (rate(jobtide_jobs_finished_total{outcome="failed"}[15m]))
            / sum by (namespace, scaledjob, group) (rate(jobtide_jobs_finished_total[15m])) > 0.5
        # Longer than the range, so that one failure alone does not fire it.
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Most Jobs of {{ $labels.namespace }}/{{ $labels.scaledjob }} fail.
          description: Read the logs of their pods.
      - alert: JobtideAtMaximum
        expr: jobtide_scaledjob_limited{reason="MaxReplicaCount"} == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: maxReplicaCount has held {{ $labels.namespace }}/{{ $labels.scaledjob }} back for an hour.
          description: Raise it if the cluster has room.
