# The rules of templates/prometheus-rule.yaml, which fills in $OPERATOR and the thresholds.
# Only the leader reports jobs, so `max by` keeps an alert going through a change of leader.

- alert: StreamingJobStalled
  expr: |-
    max by (job_namespace, job_name) (streamingjob_condition{$OPERATOR, type="Stalled"}) == 1
    unless on (job_namespace, job_name) (
      streamingjob_blocked_tables{$OPERATOR} > 0
      and on (job_namespace, job_name) streamingjob_phase{$OPERATOR, phase="Running"} == 1
    )
  for: 2m
  labels: { severity: critical }
  annotations:
    summary: A StreamingJob has stopped, and someone must act.
    description: 'See kubectl describe sjob -n {{ $labels.job_namespace }} {{ $labels.job_name }}'

- alert: StreamingJobRetrying
  expr: max by (job_namespace, job_name) (streamingjob_condition{$OPERATOR, type="Reconciling"}) == 1
  for: 15m
  labels: { severity: warning }
  annotations:
    summary: A StreamingJob has been starting or retrying for 15 minutes.
    description: 'See kubectl describe sjob -n {{ $labels.job_namespace }} {{ $labels.job_name }}'

- alert: StreamingJobLagging
  expr: max by (job_namespace, job_name) (streamingjob_lag_seconds{$OPERATOR}) > $lagSeconds
  for: 10m
  labels: { severity: warning }
  annotations:
    summary: Doris is far behind a StreamingJob's source.
    description: '{{ $labels.job_namespace }}/{{ $labels.job_name }} is {{ $value | humanizeDuration }} behind.'

- alert: StreamingJobCheckpointOld
  expr: |-
    max by (job_namespace, job_name) (streamingjob_checkpoint_age_seconds{$OPERATOR}) > $checkpointAgeSeconds
    unless on (job_namespace, job_name) streamingjob_phase{$OPERATOR, phase="Paused"} == 1
  for: 5m
  labels: { severity: critical }
  annotations:
    summary: A StreamingJob that should be loading is not.
    description: 'The checkpoint of {{ $labels.job_namespace }}/{{ $labels.job_name }} is {{ $value | humanizeDuration }} old.'

- alert: StreamingJobRetainsWal
  expr: |-
    max by (job_namespace, job_name) (streamingjob_retained_log_bytes{$OPERATOR}) > $retainedLogBytes
    or max by (job_namespace, job_name) (streamingjob_predecessor_retained_log_bytes{$OPERATOR}) > $retainedLogBytes
  for: 5m
  labels: { severity: critical }
  annotations:
    summary: A StreamingJob's slot is filling its source's disk.
    description: '{{ $labels.job_namespace }}/{{ $labels.job_name }} retains {{ $value | humanize1024 }}B of WAL.'

- alert: StreamingJobPredecessorSlot
  expr: max by (job_namespace, job_name) (streamingjob_predecessor_retained_log_bytes{$OPERATOR}) > 0
  for: 15m
  labels: { severity: warning }
  annotations:
    summary: The slot of a StreamingJob's predecessor retains WAL.
    description: 'A slot in status.predecessorJobs of {{ $labels.job_namespace }}/{{ $labels.job_name }} retains {{ $value | humanize1024 }}B of WAL.'

- alert: StreamingJobTablesBlocked
  expr: max by (job_namespace, job_name) (streamingjob_blocked_tables{$OPERATOR}) > 0
  for: 5m
  labels: { severity: warning }
  annotations:
    summary: A StreamingJob cannot copy some of its tables.
    description: '{{ $labels.job_namespace }}/{{ $labels.job_name }} leaves out {{ $value }} of its tables.'

- alert: StreamingJobErrorRows
  expr: |-
    max by (job_namespace, job_name) (streamingjob_error_rows_total{$OPERATOR})
    - min by (job_namespace, job_name) (min_over_time(streamingjob_error_rows_total{$OPERATOR}[1h])) > 0
  labels: { severity: warning }
  annotations:
    summary: A StreamingJob has left rows out.
    description: 'In the last hour, Doris could not store {{ $value }} rows of {{ $labels.job_namespace }}/{{ $labels.job_name }}.'

- alert: StreamingJobDiffersFromSource
  expr: max by (job_namespace, job_name) (streamingjob_verification_different_rows{$OPERATOR}) > 0
  for: 5m
  labels: { severity: warning }
  annotations:
    summary: A verification found rows that differ between Doris and the source.
    description: '{{ $value }} rows of {{ $labels.job_namespace }}/{{ $labels.job_name }} differ.'

- alert: StreamingJobDrift
  expr: |-
    max by (job_namespace, job_name) (streamingjob_drift_tables{$OPERATOR}) > 0
    or
    max by (job_namespace, job_name) (streamingjob_drift_detections_total{$OPERATOR})
    - min by (job_namespace, job_name) (min_over_time(streamingjob_drift_detections_total{$OPERATOR}[1h])) > 0
  labels: { severity: warning }
  annotations:
    summary: Doris differs from a StreamingJob's source, or did in the last hour.
    description: 'See status.drift and the Events of {{ $labels.job_namespace }}/{{ $labels.job_name }}.'

- alert: StreamingJobDriftDetectionUnavailable
  expr: max by (job_namespace, job_name) (streamingjob_drift_detection_unavailable{$OPERATOR}) == 1
  for: 15m
  labels: { severity: warning }
  annotations:
    summary: A StreamingJob cannot compare Doris with its source.
    description: 'status.drift.message of {{ $labels.job_namespace }}/{{ $labels.job_name }} has the cause.'

- alert: StreamingJobRestarting
  expr: |-
    max by (job_namespace, job_name) (streamingjob_worker_restarts_total{$OPERATOR})
    - min by (job_namespace, job_name) (min_over_time(streamingjob_worker_restarts_total{$OPERATOR}[1h])) >= $restartsPerHour
  labels: { severity: warning }
  annotations:
    summary: A StreamingJob's workers keep failing.
    description: '{{ $value }} pods of {{ $labels.job_namespace }}/{{ $labels.job_name }} failed in the last hour.'

- alert: StreamingOperatorLeftSlot
  expr: sum by (job) (increase(streamingjob_controller_cleanups_abandoned_total{$OPERATOR}[1h])) > 0
  labels: { severity: warning }
  annotations:
    summary: A deleted StreamingJob may have left a slot that retains WAL.
    description: 'The SourceObjectsLeft Events of {{ $labels.job }} name what is left.'

- alert: StreamingOperatorDown
  expr: absent(streamingjob_controller_leader{$OPERATOR})
  for: 3m
  labels: { severity: critical }
  annotations:
    summary: No replica of the operator responds, so no job loads or is monitored.
    description: 'Prometheus has no metrics from {{ $labels.job }}.'

- alert: StreamingOperatorLeaderless
  expr: max by (job) (streamingjob_controller_leader{$OPERATOR}) == 0
  for: 3m
  labels: { severity: critical }
  annotations:
    summary: No replica of the operator leads, so no worker is replaced and no job is monitored.
    description: 'No replica of {{ $labels.job }} holds the Lease.'
