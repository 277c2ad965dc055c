# Cases for the alerts that take minutes to fire. Run: promtool test rules *_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a node that stays down alerts, and a restart does not
    interval: 5m
    input_series:
      - series: 'up{job="spamd", instance="mx1"}'
        values: 1 0 1 0 0 0
    alert_rule_test:
      - {eval_time: 5m, alertname: SpamdDown, exp_alerts: []}
      - {eval_time: 10m, alertname: SpamdDown, exp_alerts: []}
      - eval_time: 20m
        alertname: SpamdDown
        exp_alerts:
          - exp_labels: {severity: critical, job: spamd, instance: mx1}
            exp_annotations: &SpamdDown
              summary: Prometheus cannot scrape spamd, so mail may be deferred or unfiltered. Run spamd doctor.

  - name: a missing scrape job alerts
    interval: 5m
    input_series: []
    alert_rule_test:
      - eval_time: 10m
        alertname: SpamdDown
        exp_alerts:
          - exp_labels: {severity: critical, job: spamd}
            exp_annotations: *SpamdDown

  - name: an untrained model alerts after an hour, until it is taught
    interval: 5m
    input_series:
      - series: 'spamd_model_ready{job="spamd", instance="mx1"}'
        values: 0x14 1x5
    alert_rule_test:
      - {eval_time: 30m, alertname: SpamdNotReady, exp_alerts: []}
      - eval_time: 65m
        alertname: SpamdNotReady
        exp_alerts:
          - exp_labels: {severity: warning, job: spamd, instance: mx1}
            exp_annotations: &SpamdNotReady
              summary: The model has too few lessons to call mail spam. spamd status says what it needs.
      - {eval_time: 80m, alertname: SpamdNotReady, exp_alerts: []}

  - name: slow scans alert, and a few slow ones do not
    interval: 1m
    input_series:
      - series: 'spamd_scan_seconds_bucket{job="spamd", instance="mx1", le="0.25"}'
        values: 0+99x30 2970+50x40
      - series: 'spamd_scan_seconds_bucket{job="spamd", instance="mx1", le="0.5"}'
        values: 0+100x71
      - series: 'spamd_scan_seconds_bucket{job="spamd", instance="mx1", le="+Inf"}'
        values: 0+100x71
    alert_rule_test:
      - {eval_time: 30m, alertname: SpamdSlowScans, exp_alerts: []}
      - eval_time: 60m
        alertname: SpamdSlowScans
        exp_alerts:
          - exp_labels: {severity: warning, job: spamd, instance: mx1}
            exp_annotations: &SpamdSlowScans
              summary: One scan in twenty takes over 250 ms. Check the node's processor load and the message sizes.

  - name: a failing next hop alerts, and one failure does not
    interval: 1m
    input_series:
      - series: 'spamd_errors_total{job="spamd", instance="mx1", cause="relay"}'
        values: 0x5 1x24 2+1x20
      - series: 'spamd_errors_total{job="spamd", instance="mx1", cause="scan"}'
        values: 0+9x50
    alert_rule_test:
      - {eval_time: 15m, alertname: SpamdNextHopFailing, exp_alerts: []}
      - eval_time: 45m
        alertname: SpamdNextHopFailing
        exp_alerts:
          - exp_labels: {severity: critical, job: spamd, instance: mx1, cause: relay}
            exp_annotations: &SpamdNextHopFailing
              summary: The relay server keeps failing, so mail is being deferred. Check that it is running.

  - name: one store error alerts for a while
    interval: 1m
    input_series:
      - series: 'spamd_errors_total{job="spamd", instance="mx1", cause="store"}'
        values: 0x10 1x40
      - series: 'spamd_errors_total{job="spamd", instance="mx1", cause="scan"}'
        values: 0+9x50
    alert_rule_test:
      - {eval_time: 10m, alertname: SpamdStoreErrors, exp_alerts: []}
      - eval_time: 15m
        alertname: SpamdStoreErrors
        exp_alerts:
          - exp_labels: {severity: warning, job: spamd, instance: mx1, cause: store}
            exp_annotations: &SpamdStoreErrors
              summary: The store failed, and feedback is refused while it does. Find store_failed in the log.
      - {eval_time: 40m, alertname: SpamdStoreErrors, exp_alerts: []}

  - name: only the node that lags alerts
    interval: 1m
    input_series:
      - series: 'spamd_journal_lag_seconds{job="spamd", instance="mx1"}'
        values: 0.2x10 60+60x20
      - series: 'spamd_journal_lag_seconds{job="spamd", instance="mx2"}'
        values: 0.2x31
    alert_rule_test:
      - {eval_time: 10m, alertname: SpamdJournalLagging, exp_alerts: []}
      - eval_time: 20m
        alertname: SpamdJournalLagging
        exp_alerts:
          - exp_labels: {severity: warning, job: spamd, instance: mx1}
            exp_annotations: &SpamdJournalLagging
              summary: This node is not level with the shared journal, so it misses new lessons. Check PostgreSQL.
