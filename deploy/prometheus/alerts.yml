# docs/guides/alerts.md says what to do about each.
groups:
  - name: trueward
    rules:
      - alert: TruewardDown
        # A container that stops leaves DNS, and its series with it.
        expr: |
          up{job="trueward"} == 0 or absent(up{job="trueward"})
          or count by (job) (up{job="trueward"}) < count by (job) (up{job="trueward"} offset 15m)
        for: 3m
        labels: { severity: page }
        annotations: { summary: A worker cannot be scraped. }

      - alert: TruewardStalled
        expr: trueward_healthy == 0 or trueward_redis_outage == 1
        for: 1m
        labels: { severity: page }
        annotations: { summary: A worker is making no progress. }

      - alert: TruewardOutboxWaiting
        expr: |
          max(trueward_outbox_age_seconds) > 60
          or max(trueward_outbox_bytes / trueward_outbox_limit_bytes) > 0.5
        for: 1m
        labels: { severity: page }
        annotations: { summary: Outputs are waiting for Kafka. }

      - alert: TruewardLagging
        expr: sum(trueward_consumer_lag_records) > 10000
        for: 10m
        labels: { severity: page }
        annotations: { summary: Events are waiting in Kafka. }

      - alert: TruewardRedisFilling
        expr: >-
          max(trueward_redis_memory_bytes / (trueward_redis_memory_limit_bytes > 0)) > 0.8
          or max(trueward_redis_disk_bytes / (trueward_redis_disk_limit_bytes > 0)) > 0.8
        for: 5m
        labels: { severity: page }
        annotations: { summary: Redis is over 80% full. }

      - alert: TruewardDeadLetters
        expr: sum(increase(trueward_dead_letters_total[15m])) > 0
        labels: { severity: ticket }
        annotations: { summary: Events are being refused. }

      - alert: TruewardLabelsStopped
        expr: |
          sum(increase(trueward_events_total{kind="labels"}[1d])) == 0
          and sum(increase(trueward_events_total{kind="labels"}[7d])) > 0
          and sum(increase(trueward_events_total{kind="transactions"}[1d])) > 0
        labels: { severity: ticket }
        annotations: { summary: "Transactions flow, but no label has come for a day." }

      - alert: TruewardModelWorse
        expr: |
          max(trueward_model_quality{model="live", measure="average_precision"} > 0)
            < 0.8 * avg_over_time(
              max(trueward_model_quality{model="live", measure="average_precision"} > 0)[7d:1h]
            )
          or sum(increase(trueward_alarms_total{family="model-loss"}[6h])) > 0
        for: 1h
        labels: { severity: ticket }
        annotations: { summary: The fraud model is doing worse than it was. }

      - alert: TruewardModelFallback
        # The counter catches a fallback that ends between two scrapes.
        expr: |
          max(trueward_model_fallback) > 0
          or sum(increase(trueward_alarms_total{family="model-fallback"}[1h])) > 0
        labels: { severity: ticket }
        annotations: { summary: The fraud model fell back to its linear member. }

      - alert: TruewardProbing
        expr: sum(increase(trueward_alarms_total{family="probing"}[6h])) > 0
        labels: { severity: ticket }
        annotations: { summary: Fraudsters have begun to change fields in order to get through. }

      - alert: TruewardDrift
        expr: sum(increase(trueward_alarms_total{family="feature-drift"}[1h])) > 0
        labels: { severity: ticket }
        annotations: { summary: A feature has changed its distribution. }
