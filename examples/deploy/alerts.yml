# Prometheus alert rules. The times suit work that runs at least every quarter of an hour.
groups:
  - name: bucketline
    rules:
      - alert: BucketlineDown
        expr: up{job="bucketline"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The service does not answer.

      - alert: BucketlineFailing
        expr: bucketline_healthy == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Rounds, deliveries or notifications keep failing. The log has the cause.

      # This also catches a cron job that has stopped running, and a `write` whose input has dried up.
      - alert: BucketlineNoRecentSuccess
        expr: >-
          time() - bucketline_last_success_timestamp_seconds > 3600
          unless on (job, instance) time() - process_start_time_seconds < 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Nothing has succeeded for an hour.

      - alert: BucketlineFilesFailing
        expr: bucketline_files_failing > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Some files cannot be loaded. `bucketline status` names them.

      - alert: BucketlineBadRows
        expr: increase(bucketline_bad_rows_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: Rows have been set aside in the last hour.

      - alert: BucketlineOutboxStuck
        expr: bucketline_outbox_age_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Writes have waited for a quarter of an hour. Keep the disk; `bucketline outbox` lists them.

      - alert: BucketlineWritesRefused
        expr: bucketline_outbox_refused > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Writes have been refused. `bucketline outbox` says why.
