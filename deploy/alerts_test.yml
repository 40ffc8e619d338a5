# Tests of alerts.yml. Run them with: promtool test rules alerts_test.yml
#
# Samples are 15 s apart, so 0x20 is five minutes of zeros.
rule_files:
  - alerts.yml
evaluation_interval: 15s
tests:
  - name: near expiry fires at once, even between scrapes or before the first, and ends
    interval: 15s
    input_series:
      - series: fencepost_lease_expiring_alerts_total{instance="a"}
        values: 0x20 1x20
      - series: fencepost_leases_expiring{instance="a"}
        values: 0x41
      - series: fencepost_lease_expiring_alerts_total{instance="b"}
        values: _x21 1x20
      - series: fencepost_leases_expiring{instance="b"}
        values: _x21 1 0x19
    alert_rule_test:
      - {alertname: FencepostLeaseNearExpiry, eval_time: 5m, exp_alerts: []}
      - alertname: FencepostLeaseNearExpiry
        eval_time: 5m15s
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "A lease on a came close to expiry."}
          - exp_labels: {instance: b, severity: warning}
            exp_annotations: {summary: "A lease on b came close to expiry."}
      - {alertname: FencepostLeaseNearExpiry, eval_time: 8m, exp_alerts: []}

  - name: slow renewal needs a lasting share of renewals
    interval: 15s
    input_series:
      - series: fencepost_lease_slow_renewals_total{instance="a"}
        values: 0x20 50+50x20
      - series: fencepost_lease_renewal_seconds_count{instance="a"}
        values: 0+100x41
      - series: fencepost_lease_slow_renewals_total{instance="few"}
        values: 0+5x41
      - series: fencepost_lease_renewal_seconds_count{instance="few"}
        values: 0+100x41
      - series: fencepost_lease_slow_renewals_total{instance="once"}
        values: 0x20 100x20
      - series: fencepost_lease_renewal_seconds_count{instance="once"}
        values: 0+100x41
      - series: fencepost_lease_slow_renewals_total{instance="idle"}
        values: 0x41
      - series: fencepost_lease_renewal_seconds_count{instance="idle"}
        values: 0x41
    alert_rule_test:
      - {alertname: FencepostRenewalSlow, eval_time: 6m, exp_alerts: []}
      - alertname: FencepostRenewalSlow
        eval_time: 8m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "Renewals on a are slow enough to eat the margin."}

  - name: one failed renewal is no alert, and a run of them is
    interval: 15s
    input_series:
      - series: fencepost_lease_failed_renewals_total{instance="a"}
        values: 0x20 1+1x20
      - series: fencepost_lease_failed_renewals_total{instance="once"}
        values: 0x20 3x20
    alert_rule_test:
      - {alertname: FencepostRenewalFailing, eval_time: 6m, exp_alerts: []}
      - alertname: FencepostRenewalFailing
        eval_time: 8m30s
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "Renewals on a keep failing."}

  - name: the first loss fires, unless someone chose it
    interval: 15s
    input_series:
      - series: fencepost_lease_losses_total{instance="a",reason="expired"}
        values: 0x20 1x30
      - series: fencepost_lease_losses_total{instance="a",reason="taken"}
        values: 0x20 1x30
      - series: fencepost_lease_losses_total{instance="a",reason="stalled"}
        values: 0x20 1x30
      - series: fencepost_lease_losses_total{instance="a",reason="revoked"}
        values: 0x20 1x30
      - series: fencepost_lease_losses_total{instance="a",reason="closed"}
        values: 0x20 1x30
      - series: fencepost_lease_losses_total{instance="a",reason="given_up"}
        values: 0x20 1x30
    alert_rule_test:
      - {alertname: FencepostLeaseLost, eval_time: 5m, exp_alerts: []}
      - alertname: FencepostLeaseLost
        eval_time: 5m15s
        exp_alerts:
          - exp_labels: {instance: a, reason: expired, severity: critical}
            exp_annotations: {summary: "a lost a lease: expired."}
          - exp_labels: {instance: a, reason: taken, severity: critical}
            exp_annotations: {summary: "a lost a lease: taken."}
          - exp_labels: {instance: a, reason: stalled, severity: critical}
            exp_annotations: {summary: "a lost a lease: stalled."}
      - {alertname: FencepostLeaseLost, eval_time: 11m, exp_alerts: []}

  - name: a restart is not a loss
    interval: 15s
    input_series:
      - series: fencepost_lease_losses_total{instance="a",reason="expired"}
        values: 7x20 0x20
    alert_rule_test:
      - {alertname: FencepostLeaseLost, eval_time: 6m, exp_alerts: []}

  - name: a fenced write and the other refusals have alerts of their own
    interval: 15s
    input_series:
      - series: fencepost_store_refusals_total{instance="a",reason="fenced"}
        values: 0x20 1x30
      - series: fencepost_store_refusals_total{instance="a",reason="conflict"}
        values: 0x20 1x30
      - series: fencepost_store_refusals_total{instance="a",reason="key_reused"}
        values: 0x20 1x30
      - series: fencepost_store_refusals_total{instance="a",reason="too_large"}
        values: 0x20 1x30
    alert_rule_test:
      - {alertname: FencepostWriteFenced, eval_time: 5m, exp_alerts: []}
      - {alertname: FencepostWriteRefused, eval_time: 5m, exp_alerts: []}
      - alertname: FencepostWriteFenced
        eval_time: 5m15s
        exp_alerts:
          - exp_labels: {instance: a, reason: fenced, severity: critical}
            exp_annotations: {summary: "a tried to write with a stale token."}
      - alertname: FencepostWriteRefused
        eval_time: 5m15s
        exp_alerts:
          - exp_labels: {instance: a, reason: conflict, severity: warning}
            exp_annotations: {summary: "The store refused a write from a: conflict."}
          - exp_labels: {instance: a, reason: key_reused, severity: warning}
            exp_annotations: {summary: "The store refused a write from a: key_reused."}
          - exp_labels: {instance: a, reason: too_large, severity: warning}
            exp_annotations: {summary: "The store refused a write from a: too_large."}
      - {alertname: FencepostWriteFenced, eval_time: 11m, exp_alerts: []}

  - name: store errors fire once they last
    interval: 15s
    input_series:
      - series: fencepost_store_errors_total{instance="a",reason="failed"}
        values: 0x20 1+1x20
      - series: fencepost_store_errors_total{instance="a",reason="unknown_outcome"}
        values: 0x20 1+1x20
      - series: fencepost_store_errors_total{instance="once",reason="unknown_outcome"}
        values: 0x20 1x20
    alert_rule_test:
      - {alertname: FencepostStoreFailing, eval_time: 6m, exp_alerts: []}
      - alertname: FencepostStoreFailing
        eval_time: 8m30s
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "Calls from a to the store keep failing."}

  - name: one sighting of a silent holder is one alert, whoever made it
    interval: 15s
    input_series:
      - series: fencepost_observed_overdue_leases{job="observer",instance="a",pod="a"}
        values: 0x20 1 0x30
      - series: fencepost_observed_overdue_leases{job="observer",instance="b",pod="b"}
        values: 0x20 1 0x30
      - series: fencepost_observed_leases{job="observer",instance="a",pod="a",state="cooling"}
        values: 0x21 1 0x29
      - series: fencepost_observed_leases{job="observer",instance="a",state="held"}
        values: 9x52
    alert_rule_test:
      - {alertname: FencepostHolderSilent, eval_time: 5m, exp_alerts: []}
      - alertname: FencepostHolderSilent
        eval_time: 5m15s
        exp_alerts:
          - exp_labels: {job: observer, severity: warning}
            exp_annotations: {summary: "A holder stopped renewing. The log of observer names it."}
      - alertname: FencepostHolderSilent
        eval_time: 6m30s
        exp_alerts:
          - exp_labels: {job: observer, severity: warning}
            exp_annotations: {summary: "A holder stopped renewing. The log of observer names it."}
      - {alertname: FencepostHolderSilent, eval_time: 8m, exp_alerts: []}
      - {alertname: FencepostLeaseAbandoned, eval_time: 5m15s, exp_alerts: []}
      - alertname: FencepostLeaseAbandoned
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: observer, severity: warning}
            exp_annotations: {summary: "A lease expired without a release. The log of observer names it."}
      - {alertname: FencepostLeaseAbandoned, eval_time: 11m, exp_alerts: []}

  - name: a stuck line is one alert a job, though its waiters come and go
    interval: 15s
    input_series:
      - series: fencepost_observed_stuck_lines{job="observer",instance="a",pod="a"}
        values: 0x19 1 0 0 0 1 0 0 0 1 0 0 0 1 0 0 0 1 0x20
      - series: fencepost_observed_stuck_lines{job="observer",instance="b",pod="b"}
        values: 0x19 1x16 0x20
      - series: fencepost_observed_stuck_lines{job="gaps",instance="c"}
        values: 0x19 1 0 0 0 1 0 0 0 1 0 0 0 1 0 0 0 1 0x20
      - series: fencepost_observed_stuck_lines{job="once",instance="d"}
        values: 0x19 1 0x36
    alert_rule_test:
      - {alertname: FencepostLineStuck, eval_time: 7m, exp_alerts: []}
      - alertname: FencepostLineStuck
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: observer, severity: warning}
            exp_annotations: {summary: "A live holder has kept others waiting for minutes. The log of observer names it."}
          - exp_labels: {job: gaps, severity: warning}
            exp_annotations: {summary: "A live holder has kept others waiting for minutes. The log of gaps names it."}
      - {alertname: FencepostLineStuck, eval_time: 13m, exp_alerts: []}

  - name: the observer is blind when Redis stays down or a lease is unreadable
    interval: 15s
    input_series:
      - series: fencepost_observer_up{instance="a"}
        values: 1x20 0x20
      - series: fencepost_observer_up{instance="once"}
        values: 1x20 0 1x19
      - series: fencepost_observer_up{instance="b"}
        values: 1x41
      - series: fencepost_observed_leases{instance="b",state="unreadable"}
        values: 0x20 1x20
      - series: fencepost_observed_leases{instance="once",state="held"}
        values: 9x41
      - series: fencepost_fleet_up{instance="a",fleet="threads"}
        values: 1x20 0x20
    alert_rule_test:
      - {alertname: FencepostObserverBlind, eval_time: 5m15s, exp_alerts: []}
      - alertname: FencepostObserverBlind
        eval_time: 6m30s
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "The observer on a cannot read all that it should from Redis."}
          - exp_labels: {instance: b, severity: critical}
            exp_annotations: {summary: "The observer on b cannot read all that it should from Redis."}
          - exp_labels: {instance: a, fleet: threads, severity: critical}
            exp_annotations: {summary: "The observer on a cannot read all that it should from Redis."}

  - name: a partial view is an alert only when it is also old
    interval: 15s
    input_series:
      - series: fencepost_observer_partial{instance="a"}
        values: 1x50
      - series: fencepost_observer_view_age_seconds{instance="a"}
        values: 25x50
      - series: fencepost_observer_partial{instance="quick"}
        values: 1x50
      - series: fencepost_observer_view_age_seconds{instance="quick"}
        values: 15x50
      - series: fencepost_observer_partial{instance="once"}
        values: 1x8 0x41
      - series: fencepost_observer_view_age_seconds{instance="once"}
        values: 90x8 0x41
    alert_rule_test:
      - {alertname: FencepostObserverBehind, eval_time: 4m, exp_alerts: []}
      - alertname: FencepostObserverBehind
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: a, severity: info}
            exp_annotations: {summary: "The observer on a is too slow over all keys to catch every silent holder."}

  - name: parked names are one alert a fleet, until they are retried
    interval: 15s
    input_series:
      - series: fencepost_fleet_parked{instance="a",pod="a",fleet="threads"}
        values: 0x20 2x10 0x10
      - series: fencepost_fleet_parked{instance="b",pod="b",fleet="threads"}
        values: 0x20 2x10 0x10
      - series: fencepost_fleet_parked{instance="a",pod="a",fleet="mail"}
        values: 0x42
    alert_rule_test:
      - {alertname: FencepostNamesParked, eval_time: 5m, exp_alerts: []}
      - alertname: FencepostNamesParked
        eval_time: 6m
        exp_alerts:
          - exp_labels: {fleet: threads, severity: warning}
            exp_annotations: {summary: "Fleet threads has parked names: 2."}
      - {alertname: FencepostNamesParked, eval_time: 9m, exp_alerts: []}

  - name: a fleet is behind when its lag stays high
    interval: 15s
    input_series:
      - series: fencepost_fleet_lag_seconds{instance="a",pod="a",fleet="threads"}
        values: 0+15x50
      - series: fencepost_fleet_lag_seconds{instance="a",pod="a",fleet="mail"}
        values: 200x50
    alert_rule_test:
      - {alertname: FencepostFleetBehind, eval_time: 6m, exp_alerts: []}
      - alertname: FencepostFleetBehind
        eval_time: 11m
        exp_alerts:
          - exp_labels: {fleet: threads, severity: warning}
            exp_annotations: {summary: "Work in fleet threads has waited over five minutes for a worker."}

  - name: two errors over a minute apart are not a run of them
    interval: 15s
    input_series:
      - series: fencepost_lease_failed_renewals_total{instance="a"}
        values: 0x20 1x4 2x20
      - series: fencepost_lease_failed_renewals_total{instance="b"}
        values: 0x20 1x5 2x20
      - series: fencepost_store_errors_total{instance="a",reason="failed"}
        values: 0x20 1x4 2x20
      - series: fencepost_store_errors_total{instance="b",reason="failed"}
        values: 0x20 1x5 2x20
    alert_rule_test:
      - {alertname: FencepostRenewalFailing, eval_time: 8m15s, exp_alerts: []}
      - {alertname: FencepostStoreFailing, eval_time: 8m15s, exp_alerts: []}

  - name: a fleet is stuck when nothing runs, but not in backoff, at work or empty
    interval: 15s
    input_series:
      - series: fencepost_fleet_backlog{job="observer",instance="o",pod="o",fleet="refused"}
        values: 3x70
      - series: fencepost_fleet_running{job="observer",instance="o",pod="o",fleet="refused"}
        values: 0x70
      - series: fencepost_fleet_runs_total{job="worker",instance="w",fleet="refused",outcome="failed"}
        values: 7x70
      - series: fencepost_fleet_backlog{job="observer",instance="o",pod="o",fleet="backoff"}
        values: 1x70
      - series: fencepost_fleet_running{job="observer",instance="o",pod="o",fleet="backoff"}
        values: 0x70
      - series: fencepost_fleet_runs_total{job="worker",instance="w",fleet="backoff",outcome="failed"}
        values: 0x19 1x19 2x19 3x10
      - series: fencepost_fleet_backlog{job="observer",instance="o",pod="o",fleet="busy"}
        values: 3x70
      - series: fencepost_fleet_running{job="observer",instance="o",pod="o",fleet="busy"}
        values: 1x70
      - series: fencepost_fleet_runs_total{job="worker",instance="w",fleet="busy",outcome="failed"}
        values: 0x70
      - series: fencepost_fleet_backlog{job="observer",instance="o",pod="o",fleet="empty"}
        values: 0x70
      - series: fencepost_fleet_running{job="observer",instance="o",pod="o",fleet="empty"}
        values: 0x70
      - series: fencepost_fleet_runs_total{job="worker",instance="w",fleet="empty",outcome="failed"}
        values: 0x70
    alert_rule_test:
      - {alertname: FencepostFleetStuck, eval_time: 9m, exp_alerts: []}
      - alertname: FencepostFleetStuck
        eval_time: 14m
        exp_alerts:
          - exp_labels: {job: observer, fleet: refused, severity: warning}
            exp_annotations: {summary: "Fleet refused has a backlog, and has run nothing for ten minutes."}

  - name: a worker is failing when it stays slowed down
    interval: 15s
    input_series:
      - series: fencepost_fleet_slowed_down{instance="a",fleet="threads"}
        values: 0x4 1x2 0x4 1x20
    alert_rule_test:
      - {alertname: FencepostWorkerFailing, eval_time: 4m, exp_alerts: []}
      - alertname: FencepostWorkerFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, fleet: threads, severity: warning}
            exp_annotations: {summary: "Every run of fleet threads fails on a."}

  - name: a loss is one alert a fleet, even if it came before the first scrape
    interval: 1m
    input_series:
      - series: fencepost_fleet_data_losses_total{job="w",instance="a",fleet="threads"}
        values: 1x20 2x20
      - series: fencepost_fleet_data_losses_total{job="w",instance="b",fleet="threads"}
        values: 0x20 1x20
    alert_rule_test:
      - alertname: FencepostFleetDataLost
        eval_time: 2m
        exp_alerts: &fleetLost
          - exp_labels: {job: w, fleet: threads, severity: critical}
            exp_annotations: {summary: "Redis has lost data of fleet threads."}
      - {alertname: FencepostFleetDataLost, eval_time: 18m, exp_alerts: []}
      - {alertname: FencepostFleetDataLost, eval_time: 23m, exp_alerts: *fleetLost}

  - name: lost data has an alert of its own
    interval: 1m
    input_series:
      - series: fencepost_store_refusals_total{instance="a",reason="data_lost"}
        values: 0x5 1x30
    alert_rule_test:
      - {alertname: FencepostDataLost, eval_time: 5m, exp_alerts: []}
      - {alertname: FencepostWriteRefused, eval_time: 7m, exp_alerts: []}
      - alertname: FencepostDataLost
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: a, reason: data_lost, severity: critical}
            exp_annotations: {summary: "a found that the store has lost a checkpoint."}

  - name: a replica that is left out is one alert a job, and a restart is none
    interval: 1m
    input_series:
      - series: fencepost_redis_changes_total{job="w",instance="a",change="replaced"}
        values: 0 1x50
      - series: fencepost_redis_changes_total{job="w",instance="a",change="replica_left_out"}
        values: 0x5 1x45
      - series: fencepost_fleet_redis_changes_total{job="w",instance="b",fleet="threads",change="replica_left_out"}
        values: 0x5 1x24 2x20
    alert_rule_test:
      - {alertname: FencepostReplicaLeftOut, eval_time: 5m, exp_alerts: []}
      - alertname: FencepostReplicaLeftOut
        eval_time: 7m
        exp_alerts: &leftOut
          - exp_labels: {job: w, severity: warning}
            exp_annotations: {summary: "Writes of w stopped waiting for a replica, so a failover could lose them."}
      - {alertname: FencepostReplicaLeftOut, eval_time: 25m, exp_alerts: []}
      - {alertname: FencepostReplicaLeftOut, eval_time: 33m, exp_alerts: *leftOut}

  - name: nearly full fires for a worker that started so, and for one that saw it fill
    interval: 1m
    input_series:
      - series: fencepost_redis_changes_total{job="w",instance="a",change="nearly_full"}
        values: 1x50
      - series: fencepost_fleet_redis_changes_total{job="w",instance="b",fleet="threads",change="nearly_full"}
        values: 0x25 1x25
    alert_rule_test:
      - alertname: FencepostRedisNearlyFull
        eval_time: 2m
        exp_alerts: &nearlyFull
          - exp_labels: {job: w, severity: warning}
            exp_annotations: {summary: "The Redis of w is near its maxmemory, and its policy evicts keys."}
      - {alertname: FencepostRedisNearlyFull, eval_time: 20m, exp_alerts: []}
      - {alertname: FencepostRedisNearlyFull, eval_time: 28m, exp_alerts: *nearlyFull}
