groups:
  - name: gdbext
    rules:
      - alert: GdbextIncident
        expr: gdbext_sentry_open_incidents > 0 or time() - gdbext_sentry_last_incident_timestamp_seconds < 900
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.program }} on {{ $labels.instance }} is stuck, has crashed or has another problem"
          description: "The report is the newest .txt file in sentry's folder, /var/lib/gdbext/{{ $labels.program }}."
      - alert: GdbextDaemonDown
        expr: gdbext_sentry_daemon_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.program }} on {{ $labels.instance }} does not run"
      - alert: GdbextSentrySilent
        # A capture may take ten minutes.
        expr: time() - gdbext_sentry_timestamp_seconds > 900
        labels:
          severity: warning
        annotations:
          summary: "sentry on {{ $labels.instance }} has stopped looking at {{ $labels.program }}"
      - alert: GdbextCapturePutOff
        expr: gdbext_sentry_capture_put_off > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.program }} on {{ $labels.instance }} may be stuck, and sentry has used up its captures"
          description: "Run `gdbext triage` there."
      - alert: GdbextDescriptorsLow
        expr: gdbext_sentry_open_fds / gdbext_sentry_max_fds > 0.8
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.program }} on {{ $labels.instance }} nears its limit on descriptors"
      - alert: GdbextLeak
        expr: gdbext_heap_leaked_bytes > 100e6
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.program }} on {{ $labels.instance }} has lost {{ $value | humanize }}B of heap"
          description: "`gdbext leak-scan` names it, and `gdbext leak-trace` finds the line."
