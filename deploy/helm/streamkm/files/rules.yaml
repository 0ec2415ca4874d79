# Alerts on the daemon itself; its incidents go to Alertmanager directly. The scrape job must be named streamkm.
groups:
  - name: streamkm
    rules:
      - alert: StreamkmDown
        expr: absent(up{job="streamkm"}) or sum by (job, namespace) (up{job="streamkm"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of streamkm answers, so anomalies go unnoticed.
          runbook_url: docs/runbook.md#streamkmdown

      - alert: StreamkmStuck
        expr: streamkm_stall_seconds{job="streamkm"} > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The loop of {{ $labels.instance }} has made no progress for {{ $value | humanizeDuration }}."
          runbook_url: docs/runbook.md#streamkmstuck

      - alert: StreamkmNotReady
        expr: streamkm_ready{job="streamkm"} == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is up but cannot work. Its /readyz says why."
          runbook_url: docs/runbook.md#streamkmnotready

      - alert: StreamkmRestarting
        expr: changes(process_start_time_seconds{job="streamkm"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes."
          runbook_url: docs/runbook.md#streamkmrestarting

      - alert: StreamkmRebalancing
        expr: max by (job, namespace) (increase(streamkm_rebalances_total{job="streamkm"}[15m])) > 10
        for: 20m # outlasts a rollout
        labels: {severity: warning}
        annotations:
          summary: The replicas of streamkm keep handing their shards around.
          runbook_url: docs/runbook.md#streamkmrebalancing

      - alert: StreamkmLagging
        # By replica, so that one hot partition is not hidden by the others' speed.
        expr: |
          sum without (topic, partition) (streamkm_consumer_lag_messages{job="streamkm"}) > 100
            > 300 * rate(streamkm_messages_total{job="streamkm"}[5m])
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanize }} messages behind, so its alerts are late."
          runbook_url: docs/runbook.md#streamkmlagging

      - alert: StreamkmRejecting
        expr: |
          sum by (job, namespace) (rate(streamkm_rejects_total{job="streamkm"}[10m]))
            / sum by (job, namespace) (rate(streamkm_messages_total{job="streamkm"}[10m])) > 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "streamkm cannot decode {{ $value | humanizePercentage }} of its messages."
          runbook_url: docs/runbook.md#streamkmrejecting

      - alert: StreamkmCheckpointOld
        expr: time() - streamkm_checkpoint_timestamp_seconds{job="streamkm"} > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not saved its models for {{ $value | humanizeDuration }}."
          runbook_url: docs/runbook.md#streamkmcheckpointold

      - alert: StreamkmEntityCapReached
        expr: max by (job, namespace) (max_over_time(streamkm_entity_cap_ratio{job="streamkm"}[5m])) >= 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: streamkm has no room for more entities, so new ones may go unwatched.
          runbook_url: docs/runbook.md#streamkmentitycapreached

      - alert: StreamkmDrifting
        expr: |
          sum by (job, namespace) (
            streamkm_drift{job="streamkm", kind="shift"} * ignoring (kind, state) streamkm_models{job="streamkm", state="warm"}
          ) / sum by (job, namespace) (streamkm_models{job="streamkm", state="warm"}) > 0.65
          or sum by (job, namespace) (
            streamkm_drift{job="streamkm", kind="movement"} * ignoring (kind, state) streamkm_models{job="streamkm", state="warm"}
          ) / sum by (job, namespace) (streamkm_models{job="streamkm", state="warm"}) > 1.3
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The fleet behaves unlike what its models have learned.
          runbook_url: docs/runbook.md#streamkmdrifting

      - alert: StreamkmLostGround
        # These faults come at a start, often before the first scrape, where increase() would miss them.
        expr: |
          streamkm_faults_total{job="streamkm", kind=~"gap|offsets_expired|state_lost"} > 0
            unless (streamkm_faults_total{job="streamkm"} == streamkm_faults_total{job="streamkm"} offset 30m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not go on where it had stopped: {{ $labels.kind }}."
          runbook_url: docs/runbook.md#streamkmlostground

      - alert: StreamkmFaulting
        expr: |
          increase(streamkm_faults_total{job="streamkm", kind!~"gap|offsets_expired|state_lost"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps meeting the fault {{ $labels.kind }}."
          runbook_url: docs/runbook.md#streamkmfaulting
