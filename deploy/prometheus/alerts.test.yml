# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: A restart is let pass, and an outage is not
    interval: 1m
    input_series:
      - series: up{job="trueward"}
        values: 1 0 0 1 0x10
    alert_rule_test:
      - { alertname: TruewardDown, eval_time: 2m, exp_alerts: [] }
      - alertname: TruewardDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: page, job: trueward }
            exp_annotations: { summary: A worker cannot be scraped. }

  - name: One of two workers vanishes
    interval: 1m
    input_series:
      - series: up{job="trueward", instance="a"}
        values: 1x40
      - series: up{job="trueward", instance="b"}
        values: 1x20 stale
    alert_rule_test:
      - { alertname: TruewardDown, eval_time: 20m, exp_alerts: [] }
      - alertname: TruewardDown
        eval_time: 26m
        exp_alerts:
          - exp_labels: { severity: page, job: trueward }
            exp_annotations: { summary: A worker cannot be scraped. }

  - name: Outputs wait for a moment, and then for good
    interval: 1m
    input_series:
      - series: trueward_outbox_age_seconds{group="fraud"}
        values: 0 20 0 0 0+60x5
    alert_rule_test:
      - { alertname: TruewardOutboxWaiting, eval_time: 4m, exp_alerts: [] }
      - alertname: TruewardOutboxWaiting
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: Outputs are waiting for Kafka. }

  - name: One of two workers stalls
    interval: 1m
    input_series:
      - series: trueward_healthy{instance="a"}
        values: 1x10
      - series: trueward_healthy{instance="b"}
        values: 1x4 0x5
    alert_rule_test:
      - { alertname: TruewardStalled, eval_time: 4m, exp_alerts: [] }
      - alertname: TruewardStalled
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: page, instance: b }
            exp_annotations: { summary: A worker is making no progress. }

  - name: Lag counts over all workers, once it lasts
    interval: 1m
    input_series:
      - series: trueward_consumer_lag_records{instance="a"}
        values: 6000x30
      - series: trueward_consumer_lag_records{instance="b"}
        values: 6000x30
    alert_rule_test:
      - { alertname: TruewardLagging, eval_time: 5m, exp_alerts: [] }
      - alertname: TruewardLagging
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: Events are waiting in Kafka. }

  - name: Redis fills, and an unknown limit is no limit
    interval: 1m
    input_series:
      - series: trueward_redis_memory_bytes
        values: 70x20 90x10
      - series: trueward_redis_memory_limit_bytes
        values: 0x10 100x20
    alert_rule_test:
      - { alertname: TruewardRedisFilling, eval_time: 10m, exp_alerts: [] }
      - { alertname: TruewardRedisFilling, eval_time: 20m, exp_alerts: [] }
      - alertname: TruewardRedisFilling
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: Redis is over 80% full. }

  - name: The disk of a Kvrocks fills
    interval: 1m
    input_series:
      - series: trueward_redis_disk_bytes
        values: 70x10 90x10
      - series: trueward_redis_disk_limit_bytes
        values: 100x20
    alert_rule_test:
      - { alertname: TruewardRedisFilling, eval_time: 10m, exp_alerts: [] }
      - alertname: TruewardRedisFilling
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: Redis is over 80% full. }

  - name: A dead letter alerts for a while
    interval: 1m
    input_series:
      - series: trueward_dead_letters_total
        values: 0x10 1x30
    alert_rule_test:
      - { alertname: TruewardDeadLetters, eval_time: 9m, exp_alerts: [] }
      - { alertname: TruewardDeadLetters, eval_time: 35m, exp_alerts: [] }
      - alertname: TruewardDeadLetters
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations: { summary: Events are being refused. }

  - name: Labels stop while transactions go on
    interval: 1h
    input_series:
      - series: trueward_events_total{kind="transactions"}
        values: 0+100x40
      - series: trueward_events_total{kind="labels"}
        values: 0+5x10 50x30
    alert_rule_test:
      - { alertname: TruewardLabelsStopped, eval_time: 20h, exp_alerts: [] }
      - alertname: TruewardLabelsStopped
        eval_time: 38h
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations: { summary: "Transactions flow, but no label has come for a day." }

  - name: Average precision falls, after a spell when it was undefined
    interval: 5m
    input_series:
      - series: trueward_model_quality{model="live", measure="average_precision"}
        values: NaN NaN 0.8x120 0.4x30
    alert_rule_test:
      - { alertname: TruewardModelWorse, eval_time: 9h, exp_alerts: [] }
      - alertname: TruewardModelWorse
        eval_time: 12h
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations: { summary: The fraud model is doing worse than it was. }

  - name: The loss raises an alarm
    interval: 5m
    input_series:
      - series: trueward_alarms_total{family="model-loss"}
        values: 0x5 1x30
    alert_rule_test:
      - { alertname: TruewardModelWorse, eval_time: 20m, exp_alerts: [] }
      - alertname: TruewardModelWorse
        eval_time: 2h
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations: { summary: The fraud model is doing worse than it was. }

  - name: A fallback alerts for as long as it lasts
    interval: 5m
    input_series:
      - series: trueward_model_fallback{instance="a"}
        values: 0x2 1x30 0x10
      - series: trueward_model_fallback{instance="b"}
        values: 0x44
    alert_rule_test:
      - { alertname: TruewardModelFallback, eval_time: 10m, exp_alerts: [] }
      - { alertname: TruewardModelFallback, eval_time: 3h, exp_alerts: [] }
      - alertname: TruewardModelFallback
        eval_time: 2h
        exp_alerts: &fallback
          - exp_labels: { severity: ticket }
            exp_annotations: { summary: The fraud model fell back to its linear member. }

  - name: A fallback that no scrape saw alerts for an hour
    interval: 5m
    input_series:
      - series: trueward_model_fallback
        values: 0x30
      - series: trueward_alarms_total{family="model-fallback"}
        values: 0x2 1x27
    alert_rule_test:
      - { alertname: TruewardModelFallback, eval_time: 10m, exp_alerts: [] }
      - { alertname: TruewardModelFallback, eval_time: 30m, exp_alerts: *fallback }
      - { alertname: TruewardModelFallback, eval_time: 2h, exp_alerts: [] }

  - name: The start of probing alerts for six hours
    interval: 5m
    input_series:
      - series: trueward_alarms_total{family="probing"}
        values: 0x2 1x90
    alert_rule_test:
      - { alertname: TruewardProbing, eval_time: 10m, exp_alerts: [] }
      - alertname: TruewardProbing
        eval_time: 5h
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations:
              summary: Fraudsters have begun to change fields in order to get through.
      - { alertname: TruewardProbing, eval_time: 7h, exp_alerts: [] }

  - name: Only a feature's alarm is drift
    interval: 1m
    input_series:
      - series: trueward_alarms_total{family="worker-quality"}
        values: 0+1x30
      - series: trueward_alarms_total{family="feature-drift"}
        values: 0x10 1x20
    alert_rule_test:
      - { alertname: TruewardDrift, eval_time: 9m, exp_alerts: [] }
      - alertname: TruewardDrift
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations: { summary: A feature has changed its distribution. }
