# A Prometheus rule file. docs/monitoring.md says what to do about each alert.
groups:
  - name: millrace-workers
    rules:
      - alert: MillraceWorkerWaiting
        expr: max by (namespace, application_id, reason) (millrace_worker_problem) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A worker of {{ $labels.application_id }} cannot run: {{ $labels.reason }}."

      - alert: MillraceTasksNotRunning
        expr: |
          max by (namespace, application_id) (millrace_app_tasks)
            - sum by (namespace, application_id) (millrace_worker_tasks{role="active", state="running"}) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} of the tasks of {{ $labels.application_id }} run nowhere."

      - alert: MillraceFallingBehind
        expr: |
          sum by (namespace, application_id) (millrace_task_lag{role="active"}) > 10000
            > sum by (namespace, application_id) (millrace_task_lag{role="active"} offset 10m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.application_id }} is {{ $value | humanize }} offsets behind, and losing ground."

      # A series starts at its first drop, which `increase` cannot see.
      - alert: MillraceRecordsFailing
        expr: |
          count by (namespace, application_id, flow) (
            increase(millrace_dropped_records_total{reason=~"skipped|dead_letter"}[10m]) > 0
            or (millrace_dropped_records_total{reason=~"skipped|dead_letter"}
                unless last_over_time(millrace_dropped_records_total[1h] offset 10m))
          )
        labels: {severity: warning}
        annotations:
          summary: "Flow {{ $labels.flow }} of {{ $labels.application_id }} has skipped or dead-lettered records."

      # Only what no manifest asks for: a duplicate is dropped on purpose, and a null value is often a tombstone.
      - alert: MillraceRecordsDropped
        expr: |
          count by (namespace, application_id, flow, step, reason) (
            increase(millrace_dropped_records_total{reason=~"late|null_key"}[10m]) > 0
            or (millrace_dropped_records_total{reason=~"late|null_key"}
                unless last_over_time(millrace_dropped_records_total[1h] offset 10m))
          )
        labels: {severity: warning}
        annotations:
          summary: >-
            Step {{ $labels.step }} of flow {{ $labels.flow }} of {{ $labels.application_id }} has dropped records:
            {{ $labels.reason }}.

      - alert: MillraceCommitsSlow
        expr: |
          histogram_quantile(0.9,
            sum by (namespace, application_id, le) (rate(millrace_commit_duration_seconds_bucket[5m]))) > 2.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the commits of {{ $labels.application_id }} take more than 2.5 s."

      - alert: MillraceWorkerRejoining
        expr: max by (namespace, application_id) (increase(millrace_rejoins_total[15m])) > 3
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "A worker of {{ $labels.application_id }} keeps losing its tasks and rejoining."

      - alert: MillraceSnapshotsFailing
        expr: max by (namespace, application_id) (millrace_snapshot_failing) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.application_id }} cannot take snapshots, so its restores grow longer."

      - alert: MillraceWritesStalled
        expr: max by (namespace, application_id) (avg_over_time(millrace_rocksdb_stalled_databases[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "RocksDB holds up the writes of {{ $labels.application_id }}, since its disk does not keep up."

  - name: millrace-operator
    rules:
      - alert: MillraceOperatorHasNoLeader
        expr: absent(millrace_operator_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of the operator leads, so no app is changed, scaled or woken.

      - alert: MillraceAppsNotReady
        expr: |
          sum by (reason) (millrace_operator_apps{
            reason!~"Running|Asleep|Suspended|ScaledToZero",
            reason!~"Starting|Scaling|Updating|Restarting|Reprocessing|Deleting"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of the apps have the reason {{ $labels.reason }}; see kubectl get streamapps -A."

      - alert: MillraceReconcilesFailing
        expr: sum(increase(millrace_operator_reconcile_failures_total[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The operator keeps failing to reconcile an app, which its log names.
