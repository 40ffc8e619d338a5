# Prometheus alert rules for fencepost. docs/operations.md has a section for
# each alert, and alerts_test.yml has its tests.
#
# Only FencepostObserverBehind depends on the TTL. The other thresholds on leases
# are the clients' and the observer's.
groups:
  - name: fencepost-workers
    rules:
      # The counter catches an alert that came and went between two scrapes,
      # and the gauge one that began before a worker's first scrape.
      - alert: FencepostLeaseNearExpiry
        expr: |
          increase(fencepost_lease_expiring_alerts_total[2m]) > 0
            or fencepost_leases_expiring > 0
        labels:
          severity: warning
        annotations:
          summary: "A lease on {{ $labels.instance }} came close to expiry."

      - alert: FencepostRenewalSlow
        expr: |
          rate(fencepost_lease_slow_renewals_total[2m])
            / rate(fencepost_lease_renewal_seconds_count[2m]) > 0.1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Renewals on {{ $labels.instance }} are slow enough to eat the margin."

      - alert: FencepostRenewalFailing
        expr: increase(fencepost_lease_failed_renewals_total[1m]) > 0
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: "Renewals on {{ $labels.instance }} keep failing."

      # The other reasons are somebody's decision: revoked, closed, given_up.
      - alert: FencepostLeaseLost
        expr: increase(fencepost_lease_losses_total{reason=~"expired|taken|stalled"}[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} lost a lease: {{ $labels.reason }}."

      - alert: FencepostWriteFenced
        expr: increase(fencepost_store_refusals_total{reason="fenced"}[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} tried to write with a stale token."

      - alert: FencepostWriteRefused
        expr: increase(fencepost_store_refusals_total{reason!~"fenced|data_lost"}[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "The store refused a write from {{ $labels.instance }}: {{ $labels.reason }}."

      - alert: FencepostDataLost
        expr: increase(fencepost_store_refusals_total{reason="data_lost"}[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} found that the store has lost a checkpoint."

      # Every worker finds the same change, so these give one alert a job.
      - alert: FencepostReplicaLeftOut
        expr: |
          count by (job) (
            increase(fencepost_redis_changes_total{change="replica_left_out"}[15m]) > 0
              or increase(fencepost_fleet_redis_changes_total{change="replica_left_out"}[15m]) > 0
          )
        labels:
          severity: warning
        annotations:
          summary: "Writes of {{ $labels.job }} stopped waiting for a replica, so a failover could lose them."

      # A worker that starts on a full server counts that before its first scrape.
      - alert: FencepostRedisNearlyFull
        expr: |
          count by (job) (
            increase(fencepost_redis_changes_total{change="nearly_full"}[15m]) > 0
              or increase(fencepost_fleet_redis_changes_total{change="nearly_full"}[15m]) > 0
              or (fencepost_redis_changes_total{change="nearly_full"} > 0 unless fencepost_redis_changes_total offset 15m)
              or (fencepost_fleet_redis_changes_total{change="nearly_full"} > 0 unless fencepost_fleet_redis_changes_total offset 15m)
          )
        labels:
          severity: warning
        annotations:
          summary: "The Redis of {{ $labels.job }} is near its maxmemory, and its policy evicts keys."

      - alert: FencepostStoreFailing
        expr: sum without (reason) (increase(fencepost_store_errors_total[1m])) > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "Calls from {{ $labels.instance }} to the store keep failing."

  # A lease is overdue or cooling only for seconds, so these rules look back
  # over the scrapes between two evaluations. They give one alert a job, however
  # many observers it has.
  - name: fencepost-observer
    rules:
      - alert: FencepostHolderSilent
        expr: max by (job) (max_over_time(fencepost_observed_overdue_leases[2m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "A holder stopped renewing. The log of {{ $labels.job }} names it."

      - alert: FencepostLeaseAbandoned
        expr: max by (job) (max_over_time(fencepost_observed_leases{state="cooling"}[5m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "A lease expired without a release. The log of {{ $labels.job }} names it."

      # The look back bridges the gaps between waiters that give up.
      - alert: FencepostLineStuck
        expr: max by (job) (max_over_time(fencepost_observed_stuck_lines[2m])) > 0
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: "A live holder has kept others waiting for minutes. The log of {{ $labels.job }} names it."

      - alert: FencepostObserverBlind
        expr: |
          fencepost_observer_up == 0
            or fencepost_fleet_up == 0
            or max without (state) (fencepost_observed_leases{state="unreadable"}) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The observer on {{ $labels.instance }} cannot read all that it should from Redis."

      # A pass must be shorter than WarnBefore, and the view is up to two passes
      # old. So the threshold is twice WarnBefore: 20 s with the default TTL.
      - alert: FencepostObserverBehind
        expr: min_over_time(fencepost_observer_partial[5m]) == 1 and max_over_time(fencepost_observer_view_age_seconds[5m]) > 20
        for: 10m
        labels:
          severity: info
        annotations:
          summary: "The observer on {{ $labels.instance }} is too slow over all keys to catch every silent holder."

  - name: fencepost-fleet
    rules:
      - alert: FencepostNamesParked
        expr: max by (job, fleet) (fencepost_fleet_parked) > 0
        labels:
          severity: warning
        annotations:
          summary: "Fleet {{ $labels.fleet }} has parked names: {{ $value }}."

      - alert: FencepostFleetBehind
        expr: max by (job, fleet) (fencepost_fleet_lag_seconds) > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Work in fleet {{ $labels.fleet }} has waited over five minutes for a worker."

      # A name whose lease is refused is put off, so it adds no lag. A name in
      # backoff looks the same, but its runs end at least every MaxBackoff: keep
      # "for" above that.
      - alert: FencepostFleetStuck
        expr: |
          max by (job, fleet) (fencepost_fleet_backlog) > 0
            and max by (job, fleet) (fencepost_fleet_running) == 0
            unless on (fleet) increase(fencepost_fleet_runs_total[2m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Fleet {{ $labels.fleet }} has a backlog, and has run nothing for ten minutes."

      - alert: FencepostWorkerFailing
        expr: fencepost_fleet_slowed_down > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Every run of fleet {{ $labels.fleet }} fails on {{ $labels.instance }}."

      # The second part is for a loss that a worker found before its first scrape.
      - alert: FencepostFleetDataLost
        expr: |
          count by (job, fleet) (
            increase(fencepost_fleet_data_losses_total[15m]) > 0
              or (fencepost_fleet_data_losses_total > 0 unless fencepost_fleet_data_losses_total offset 15m)
          )
        labels:
          severity: critical
        annotations:
          summary: "Redis has lost data of fleet {{ $labels.fleet }}."
