# Prometheus alert rules, for a scrape job named dbenterprise.
groups:
  - name: dbenterprise
    rules:
      - alert: DbenterpriseDown
        expr: up{job="dbenterprise"} == 0
        for: 2m
        annotations:
          summary: The director does not answer, and the database holds its log meanwhile.
      - alert: DbenterpriseSourceFault
        expr: dbenterprise_source_fault == 1
        for: 2m
        annotations:
          summary: "{{ $labels.source }} has a fault; dbenterprise status says what to do."
      - alert: DbenterpriseLogHeldBack
        expr: dbenterprise_held_log_bytes > 5 * 1024 ^ 3
        for: 5m
        annotations:
          summary: "The database of {{ $labels.source }} holds back {{ $value | humanize1024 }}B of log."
      - alert: DbenterpriseCacheBehind
        expr: dbenterprise_lag_seconds > 60 unless on (instance) dbenterprise_paused == 1
        for: 5m
        annotations:
          summary: "The cache of {{ $labels.source }} is {{ $value | humanizeDuration }} behind."
      - alert: DbenterpriseReaderBehind
        expr: dbenterprise_reader_lag_seconds > 3600
        annotations:
          summary: "{{ $labels.reader }} keeps old audit of {{ $labels.source }} from being removed."
      - alert: DbenterpriseSyncDown
        expr: dbenterprise_sync_up == 0
        for: 2m
        annotations:
          summary: "The sync {{ $labels.client }} has stopped."
