# For `promtool test rules`. Each rule has a case where it fires, and a near miss where it must not.
rule_files: [../../deploy/helm/streamkm/files/rules.yaml]
tests:
  - name: down only once every replica is, or none is left to scrape
    interval: 1m
    input_series:
      - {series: 'up{job="streamkm", instance="a"}', values: 0x30 stale}
      - {series: 'up{job="streamkm", instance="b"}', values: 1x10 0x19 stale}
    alert_rule_test:
      - {alertname: StreamkmDown, eval_time: 15m}
      - &down
        alertname: StreamkmDown
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: streamkm, severity: critical}
            exp_annotations:
              summary: No replica of streamkm answers, so anomalies go unnoticed.
              runbook_url: docs/runbook.md#streamkmdown
      - {<<: *down, eval_time: 45m}

  - name: stuck, but not for one slow step
    interval: 1m
    input_series:
      - {series: 'streamkm_stall_seconds{job="streamkm", instance="a"}', values: 1 70 1 1 61 120 180}
    alert_rule_test:
      - {alertname: StreamkmStuck, eval_time: 1m}
      - alertname: StreamkmStuck
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: streamkm, instance: a, severity: critical}
            exp_annotations:
              summary: The loop of a has made no progress for 2m 0s.
              runbook_url: docs/runbook.md#streamkmstuck

  - name: not ready, but not for a restore of ten minutes
    interval: 1m
    input_series:
      - {series: 'streamkm_ready{job="streamkm", instance="a"}', values: 0x20}
      - {series: 'streamkm_ready{job="streamkm", instance="b"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: StreamkmNotReady, eval_time: 10m}
      - alertname: StreamkmNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: streamkm, instance: a, severity: critical}
            exp_annotations:
              summary: a is up but cannot work. Its /readyz says why.
              runbook_url: docs/runbook.md#streamkmnotready

  - name: restarting, but not once
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="streamkm", instance="a"}', values: 1x4 2x4 3x4 4x5}
      - {series: 'process_start_time_seconds{job="streamkm", instance="b"}', values: 1x10 2x10}
    alert_rule_test:
      - alertname: StreamkmRestarting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: streamkm, instance: a, severity: warning}
            exp_annotations:
              summary: a has restarted 3 times in 30 minutes.
              runbook_url: docs/runbook.md#streamkmrestarting

  - name: rebalancing, but not for a rollout
    interval: 1m
    input_series:
      - {series: 'streamkm_rebalances_total{job="streamkm", instance="a"}', values: 0+4x5 20x40 20+2x40}
    alert_rule_test:
      - {alertname: StreamkmRebalancing, eval_time: 16m}
      - {alertname: StreamkmRebalancing, eval_time: 30m}
      - alertname: StreamkmRebalancing
        eval_time: 80m
        exp_alerts:
          - exp_labels: {job: streamkm, severity: warning}
            exp_annotations:
              summary: The replicas of streamkm keep handing their shards around.
              runbook_url: docs/runbook.md#streamkmrebalancing

  - name: lag counts in time, so a fast replica may be more messages behind
    interval: 1m
    input_series:
      - {series: 'streamkm_consumer_lag_messages{job="streamkm", instance="a", topic="m", partition="0"}', values: 3000x30}
      - {series: 'streamkm_consumer_lag_messages{job="streamkm", instance="a", topic="m", partition="1"}', values: 2000x30}
      - {series: 'streamkm_messages_total{job="streamkm", instance="a"}', values: 0+600x30}
      - {series: 'streamkm_consumer_lag_messages{job="streamkm", instance="b", topic="m", partition="2"}', values: 90000x30}
      - {series: 'streamkm_messages_total{job="streamkm", instance="b"}', values: 0+600000x30}
      - {series: 'streamkm_consumer_lag_messages{job="streamkm", instance="idle", topic="m", partition="3"}', values: 1x30}
      - {series: 'streamkm_messages_total{job="streamkm", instance="idle"}', values: 7x30}
    alert_rule_test:
      - {alertname: StreamkmLagging, eval_time: 10m}
      - alertname: StreamkmLagging
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: streamkm, instance: a, severity: critical}
            exp_annotations:
              summary: a is 5k messages behind, so its alerts are late.
              runbook_url: docs/runbook.md#streamkmlagging

  - name: rejecting, but not the odd message
    interval: 1m
    input_series:
      - {series: 'streamkm_messages_total{job="streamkm", instance="a"}', values: 0+1000x60}
      - {series: 'streamkm_rejects_total{job="streamkm", instance="a", reason="syntax"}', values: 0+5x29 150+250x30}
    alert_rule_test:
      - {alertname: StreamkmRejecting, eval_time: 29m}
      - alertname: StreamkmRejecting
        eval_time: 55m
        exp_alerts:
          - exp_labels: {job: streamkm, severity: warning}
            exp_annotations:
              summary: streamkm cannot decode 25% of its messages.
              runbook_url: docs/runbook.md#streamkmrejecting

  - name: an old checkpoint
    interval: 1m
    input_series:
      - {series: 'streamkm_checkpoint_timestamp_seconds{job="streamkm", instance="a"}', values: 0x30}
      - {series: 'streamkm_checkpoint_timestamp_seconds{job="streamkm", instance="b"}', values: 0x9 600x9 1200x10}
    alert_rule_test:
      - alertname: StreamkmCheckpointOld
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: streamkm, instance: a, severity: warning}
            exp_annotations:
              summary: a has not saved its models for 25m 0s.
              runbook_url: docs/runbook.md#streamkmcheckpointold

  - name: the cap, even while evictions keep making a little room
    interval: 1m
    input_series:
      - series: 'streamkm_entity_cap_ratio{job="streamkm", instance="a"}'
        values: 0.95x19 1 0.9 0.95 1 0.9 0.95 1 0.9 0.95 1 0.9 0.95 1
    alert_rule_test:
      - {alertname: StreamkmEntityCapReached, eval_time: 19m}
      - alertname: StreamkmEntityCapReached
        eval_time: 31m
        exp_alerts:
          - exp_labels: {job: streamkm, severity: warning}
            exp_annotations:
              summary: streamkm has no room for more entities, so new ones may go unwatched.
              runbook_url: docs/runbook.md#streamkmentitycapreached

  - name: drift is weighted by models, so a small replica does not speak for the fleet
    interval: 1m
    input_series:
      - {series: 'streamkm_drift{job="streamkm", instance="a", kind="shift"}', values: 0.99x400}
      - {series: 'streamkm_models{job="streamkm", instance="a", state="warm"}', values: 1x400}
      - {series: 'streamkm_drift{job="streamkm", instance="b", kind="shift"}', values: 0.3x99 0.9x100 0.3x200}
      - {series: 'streamkm_drift{job="streamkm", instance="b", kind="movement"}', values: 0.9x299 2x100}
      - {series: 'streamkm_models{job="streamkm", instance="b", state="warm"}', values: 99x400}
    alert_rule_test:
      - {alertname: StreamkmDrifting, eval_time: 99m}
      - &drifting
        alertname: StreamkmDrifting
        eval_time: 170m
        exp_alerts:
          - exp_labels: {job: streamkm, severity: info}
            exp_annotations:
              summary: The fleet behaves unlike what its models have learned.
              runbook_url: docs/runbook.md#streamkmdrifting
      - {alertname: StreamkmDrifting, eval_time: 299m}
      - {<<: *drifting, eval_time: 370m}

  - name: lost ground shows for half an hour, even if it came before the first scrape
    interval: 1m
    input_series:
      - {series: 'streamkm_faults_total{job="streamkm", instance="a", kind="gap"}', values: 1x49 2x10}
      - {series: 'streamkm_faults_total{job="streamkm", instance="a", kind="state_lost"}', values: 0x60}
      - {series: 'streamkm_faults_total{job="streamkm", instance="a", kind="fenced"}', values: 1x60}
    alert_rule_test:
      - &lost
        alertname: StreamkmLostGround
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: streamkm, instance: a, kind: gap, severity: warning}
            exp_annotations:
              summary: "a could not go on where it had stopped: gap."
              runbook_url: docs/runbook.md#streamkmlostground
      - {alertname: StreamkmLostGround, eval_time: 40m}
      - {<<: *lost, eval_time: 55m}

  - name: a fault that goes on, but not a single one
    interval: 1m
    input_series:
      - {series: 'streamkm_faults_total{job="streamkm", instance="a", kind="alertmanager"}', values: 0+12x20}
      - {series: 'streamkm_faults_total{job="streamkm", instance="a", kind="fenced"}', values: 0x2 1x18}
    alert_rule_test:
      - alertname: StreamkmFaulting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: streamkm, instance: a, kind: alertmanager, severity: warning}
            exp_annotations:
              summary: a keeps meeting the fault alertmanager.
              runbook_url: docs/runbook.md#streamkmfaulting
