# Cases for the alerts that take days to fire. Run: promtool test rules *_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1h
tests:
  - name: a new site alerts at its third lost ham, counted over all nodes
    interval: 1h
    input_series:
      - series: 'spamd_corrections_total{job="spamd", instance="mx1", kind="lost_ham"}'
        values: 0x24 1x24
      - series: 'spamd_corrections_total{job="spamd", instance="mx2", kind="lost_ham"}'
        values: 0x24 1 1 2x22
      - series: 'spamd_corrections_total{job="spamd", instance="mx1", kind="missed_spam"}'
        values: 0+5x48
    alert_rule_test:
      - {eval_time: 26h, alertname: SpamdLostHamRising, exp_alerts: []}
      - eval_time: 28h
        alertname: SpamdLostHamRising
        exp_alerts:
          - exp_labels: {severity: critical, job: spamd}
            exp_annotations: &SpamdLostHamRising
              summary: More good mail than usual is being called spam. Look for wrong lessons with spamd history.

  - name: slips that were put right are no lost ham
    interval: 1h
    input_series:
      - series: 'spamd_corrections_total{job="spamd", instance="mx1", kind="lost_ham"}'
        values: 0x24 4x24
      - series: 'spamd_corrections_withdrawn_total{job="spamd", instance="mx1", kind="lost_ham"}'
        values: 0x24 2x24
    alert_rule_test:
      - {eval_time: 28h, alertname: SpamdLostHamRising, exp_alerts: []}

  - name: a steady loss of ham is quiet, and a jump alerts
    interval: 1h
    input_series:
      - series: 'spamd_corrections_total{job="spamd", instance="mx1", kind="lost_ham"}'
        values: 0+1x200 210+10x10
    alert_rule_test:
      - {eval_time: 199h, alertname: SpamdLostHamRising, exp_alerts: []}
      - eval_time: 208h
        alertname: SpamdLostHamRising
        exp_alerts:
          - exp_labels: {severity: critical, job: spamd}
            exp_annotations: *SpamdLostHamRising

  - name: two weeks without a lesson alert while mail flows
    interval: 1h
    input_series:
      - series: 'spamd_last_feedback_timestamp_seconds{job="spamd", instance="mx1"}'
        values: 60x370
      - series: 'spamd_messages_total{job="spamd", instance="mx1", verdict="ham"}'
        values: 0+9x339 3051x30
    alert_rule_test:
      - {eval_time: 13d, alertname: SpamdFeedbackSilent, exp_alerts: []}
      - eval_time: 14d2h
        alertname: SpamdFeedbackSilent
        exp_alerts:
          - exp_labels: {severity: warning, job: spamd}
            exp_annotations: &SpamdFeedbackSilent
              summary: Mail flows, but nothing has been taught for 14 days. Run spamd doctor.
      - {eval_time: 15d5h, alertname: SpamdFeedbackSilent, exp_alerts: []}

  - name: a model that was never taught is not called silent
    interval: 1h
    input_series:
      - series: 'spamd_last_feedback_timestamp_seconds{job="spamd", instance="mx1"}'
        values: 0x340
      - series: 'spamd_messages_total{job="spamd", instance="mx1", verdict="ham"}'
        values: 0+9x340
    alert_rule_test:
      - {eval_time: 14d2h, alertname: SpamdFeedbackSilent, exp_alerts: []}

  - name: a sweep that fails or stops alerts, but not a node that others have since been swept in place of
    interval: 1h
    input_series:
      - series: 'spamd_last_sweep_timestamp_seconds{job="spamd", instance="mx1"}'
        values: 0x9 36000x100
      - series: 'spamd_last_sweep_mailboxes{job="spamd", instance="mx1", state="failed"}'
        values: 0x9 2x100
      - series: 'spamd_last_sweep_mailboxes{job="spamd", instance="mx1", state="swept"}'
        values: 0x9 5x100
      - series: 'spamd_last_sweep_timestamp_seconds{job="spamd", instance="mx2"}'
        values: 0x19 72000x90
    alert_rule_test:
      - {eval_time: 5h, alertname: SpamdSweepFailing, exp_alerts: []}
      - eval_time: 15h
        alertname: SpamdSweepFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: spamd, instance: mx1, state: failed}
            exp_annotations:
              summary: The last sweep could not read some mailboxes, or found none. Run spamd sweep to see why.
      - {eval_time: 25h, alertname: SpamdSweepFailing, exp_alerts: []}
      - {eval_time: 90h, alertname: SpamdSweepLate, exp_alerts: []}
      - eval_time: 96h
        alertname: SpamdSweepLate
        exp_alerts:
          - exp_labels: {severity: warning, job: spamd}
            exp_annotations:
              summary: No sweep has finished for 3 days. Run spamd sweep to see why.

  - name: calling everything spam alerts
    interval: 1h
    input_series:
      - series: 'spamd_messages_total{job="spamd", instance="mx1", verdict="ham"}'
        values: 0+80x48 3840x24
      - series: 'spamd_messages_total{job="spamd", instance="mx1", verdict="spam"}'
        values: 0+20x48 1060+100x23
    alert_rule_test:
      - {eval_time: 48h, alertname: SpamdSpamShareShifted, exp_alerts: []}
      - eval_time: 60h
        alertname: SpamdSpamShareShifted
        exp_alerts:
          - exp_labels: {severity: warning, job: spamd}
            exp_annotations: &SpamdSpamShareShifted
              summary: The share of mail called spam has moved by over 25 percentage points. Check the recent verdicts.

  - name: calling nothing spam alerts
    interval: 1h
    input_series:
      - series: 'spamd_messages_total{job="spamd", instance="mx1", verdict="ham"}'
        values: 0+50x48 2500+100x23
      - series: 'spamd_messages_total{job="spamd", instance="mx1", verdict="spam"}'
        values: 0+50x48 2400x24
    alert_rule_test:
      - eval_time: 66h
        alertname: SpamdSpamShareShifted
        exp_alerts:
          - exp_labels: {severity: warning, job: spamd}
            exp_annotations: *SpamdSpamShareShifted

  - name: a weekend like the last one is quiet
    interval: 1h
    input_series:
      - series: 'spamd_messages_total{job="spamd", instance="mx1", verdict="ham"}'
        values: 0+80x48 3840x47 3920+80x119 13440x47
      - series: 'spamd_messages_total{job="spamd", instance="mx1", verdict="spam"}'
        values: 0+20x264
    alert_rule_test:
      - {eval_time: 10d, alertname: SpamdSpamShareShifted, exp_alerts: []}

  - name: a shift in a trickle of mail is quiet
    interval: 1h
    input_series:
      - series: 'spamd_messages_total{job="spamd", instance="mx1", verdict="ham"}'
        values: 0+1x48 48x24
      - series: 'spamd_messages_total{job="spamd", instance="mx1", verdict="spam"}'
        values: 0x48 1+1x23
    alert_rule_test:
      - {eval_time: 70h, alertname: SpamdSpamShareShifted, exp_alerts: []}
