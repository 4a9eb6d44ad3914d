# A Prometheus rule file. For the Prometheus Operator, make this the `spec` of a PrometheusRule.
# Scrape with honor_labels, so that `namespace` is the object's and not the operator's.
groups:
  - name: jobtide-operator
    rules:
      - alert: JobtideNoLeader
        expr: absent(jobtide_leader == 1 and jobtide_ready == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No jobtide operator is scaling.
          description: Running Jobs and pods go on. Read the operator's log and its /readyz.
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

  # A paused ScaledJob fires none of these, since its queue may be down for maintenance.
  # Nor does a wait for a node, a pool or Kueue, which is no fault.
  - name: jobtide-scaledjobs
    rules:
      - alert: JobtideScaledJobNotReady
        expr: |
          jobtide_scaledjob_ready == 0
            unless on (namespace, scaledjob, group) jobtide_trigger_up == 0
            unless on (namespace, scaledjob, group) jobtide_scaledjob_paused == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: ScaledJob {{ $labels.namespace }}/{{ $labels.scaledjob }} is not ready.
          description: &explain Run `jobtide explain {{ $labels.scaledjob }} -n {{ $labels.namespace }}`.
      - alert: JobtideTriggerFailing
        expr: |
          jobtide_trigger_up == 0
            unless on (namespace, scaledjob, group) jobtide_scaledjob_paused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Trigger {{ $labels.trigger }} of {{ $labels.namespace }}/{{ $labels.scaledjob }} cannot be read.
          description: *explain
      - alert: JobtideCreatesFailing
        expr: |
          jobtide_scaledjob_limited{reason=~"CreateRefused|CreateUnconfirmed"} == 1
            unless on (namespace, scaledjob, group) jobtide_scaledjob_paused == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server does not store the Jobs of {{ $labels.namespace }}/{{ $labels.scaledjob }}.
          description: *explain
      - alert: JobtideJobsStuck
        expr: |
          jobtide_jobs_stuck > 0
            unless on (namespace, scaledjob, group) jobtide_scaledjob_paused == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Jobs of {{ $labels.namespace }}/{{ $labels.scaledjob }} cannot start, or take no work.
          description: *explain
      - alert: JobtideBackingOff
        expr: |
          jobtide_scaledjob_backoff == 1
            unless on (namespace, scaledjob, group) jobtide_scaledjob_paused == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Jobs of {{ $labels.namespace }}/{{ $labels.scaledjob }} keep coming to nothing.
          description: *explain
      - alert: JobtideJobsFailing
        expr: |
          sum by (namespace, scaledjob, group) (rate(jobtide_jobs_finished_total{outcome="failed"}[15m]))
            / sum by (namespace, scaledjob, group) (rate(jobtide_jobs_finished_total[15m])) > 0.5
            unless on (namespace, scaledjob, group) jobtide_scaledjob_paused == 1
        # Longer than the range, so that one failure alone does not fire it.
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Most Jobs of {{ $labels.namespace }}/{{ $labels.scaledjob }} fail.
          description: Run `jobtide logs sj/{{ $labels.scaledjob }} --failed -n {{ $labels.namespace }}`.
      - alert: JobtideCanaryFailed
        expr: |
          jobtide_scaledjob_canary{phase="Failed"} == 1
            unless on (namespace, scaledjob, group) jobtide_scaledjob_paused == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            Revision {{ $labels.revision }} of {{ $labels.namespace }}/{{ $labels.scaledjob }} failed its canaries: {{ $labels.reason }}.
          description: >-
            New Jobs run revision {{ $labels.proven }} until the next edit or `jobtide retry`.
            Run `jobtide explain {{ $labels.scaledjob }} -n {{ $labels.namespace }}`.
      - alert: JobtidePoolUnavailable
        expr: |
          jobtide_scaledjob_pool_unavailable == 1
            unless on (namespace, scaledjob, group) jobtide_scaledjob_paused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.namespace }}/{{ $labels.scaledjob }} creates no Job, as it cannot use JobPool {{ $labels.pool }}: {{ $labels.reason }}.
          description: *explain
      - alert: JobtideAtMaximum
        # A higher maximum would not help while Jobs wait for capacity.
        expr: |
          jobtide_scaledjob_limited{reason="MaxReplicaCount"} == 1
            unless on (namespace, scaledjob, group) jobtide_jobs_waiting > 0
            unless on (namespace, scaledjob, group) jobtide_scaledjob_paused == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: maxReplicaCount has held {{ $labels.namespace }}/{{ $labels.scaledjob }} back for an hour.
          description: Raise it if the cluster has room.

  - name: jobtide-scaledobjects
    rules:
      - alert: JobtideScaledObjectNotReady
        expr: |
          jobtide_scaledobject_ready == 0
            unless on (namespace, scaledobject, group) jobtide_scaledobject_trigger_up == 0
            unless on (namespace, scaledobject, group) jobtide_scaledobject_other_writer == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: ScaledObject {{ $labels.namespace }}/{{ $labels.scaledobject }} is not ready.
          description: &explain-so Run `jobtide explain so/{{ $labels.scaledobject }} -n {{ $labels.namespace }}`.
      - alert: JobtideScaledObjectTriggerFailing
        # Only a whole pause keeps it ready while a trigger fails.
        expr: |
          jobtide_scaledobject_trigger_up == 0
            unless on (namespace, scaledobject, group) jobtide_scaledobject_fallback == 1
            unless on (namespace, scaledobject, group) (jobtide_scaledobject_paused == 1 and jobtide_scaledobject_ready == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Trigger {{ $labels.trigger }} of {{ $labels.namespace }}/{{ $labels.scaledobject }} cannot be read, so nothing is scaled in.
          description: *explain-so
      - alert: JobtideInFallback
        expr: jobtide_scaledobject_fallback == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A trigger of {{ $labels.namespace }}/{{ $labels.scaledobject }} keeps failing, and its fallback is in use.
          description: *explain-so
      - alert: JobtideOtherWriter
        # jobtide tries again now and then, which must not end the alert.
        expr: max_over_time(jobtide_scaledobject_other_writer[10m]) == 1
        # Longer than the range and the first wait, so that one bout does not fire it.
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Another writer keeps undoing the count of {{ $labels.namespace }}/{{ $labels.scaledobject }}.
          description: *explain-so
      - alert: JobtideHPAFailing
        expr: |
          jobtide_scaledobject_hpa_active == 0
            unless on (namespace, scaledobject, group) jobtide_scaledobject_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The HPA of {{ $labels.namespace }}/{{ $labels.scaledobject }} cannot get its metrics.
          description: *explain-so
      - alert: JobtidePodsOverdue
        expr: jobtide_pods_overdue > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Pods of {{ $labels.namespace }}/{{ $labels.scaledobject }} are busy past busyTimeout, so a scale-in may remove them.
          description: *explain-so
      - alert: JobtideScaledObjectAtMaximum
        expr: jobtide_replicas_wanted > jobtide_replicas_max and jobtide_replicas >= jobtide_replicas_max
        for: 1h
        labels: {severity: info}
        annotations:
          summary: maxReplicaCount has held {{ $labels.namespace }}/{{ $labels.scaledobject }} back for an hour.
          description: Raise it if the cluster has room.
