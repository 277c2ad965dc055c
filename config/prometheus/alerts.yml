# Alerts for spamd. They expect the scrape job to be called "spamd". Test: promtool test rules *_test.yml
# Those about the model add up all nodes, since the nodes share it; the others name a node.
groups:
  - name: spamd
    rules:
      # Absent on a day with fewer than 100 messages, when the share is mostly chance.
      - record: job:spamd_spam_share:1d
        expr: |
          sum by (job) (increase(spamd_messages_total{verdict="spam"}[1d]))
            / (sum by (job) (increase(spamd_messages_total[1d])) >= 100)

      - alert: SpamdDown
        expr: up{job="spamd"} == 0 or absent(up{job="spamd"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape spamd, so mail may be deferred or unfiltered. Run spamd doctor.

      - alert: SpamdNotReady
        expr: spamd_model_ready == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The model has too few lessons to call mail spam. spamd status says what it needs.

      # Three or more in a day, and over twice the daily average of the week before, if there was one.
      # Withdrawn corrections are added in as negative series, which also works where a node has none.
      - alert: SpamdLostHamRising
        expr: |
          sum by (job) (
            increase(spamd_corrections_total{kind="lost_ham"}[1d])
            or label_replace(-increase(spamd_corrections_withdrawn_total{kind="lost_ham"}[1d]), "kind", "less", "", "")
          ) > 2.5
          unless
          sum by (job) (
            increase(spamd_corrections_total{kind="lost_ham"}[1d])
            or label_replace(-increase(spamd_corrections_withdrawn_total{kind="lost_ham"}[1d]), "kind", "less", "", "")
          ) <= 2 / 7 * sum by (job) (
            increase(spamd_corrections_total{kind="lost_ham"}[7d] offset 1d)
            or label_replace(-increase(spamd_corrections_withdrawn_total{kind="lost_ham"}[7d] offset 1d), "kind", "less", "", "")
          )
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: More good mail than usual is being called spam. Look for wrong lessons with spamd history.

      - alert: SpamdFeedbackSilent
        expr: |
          time() - (max by (job) (spamd_last_feedback_timestamp_seconds) > 0) > 14 * 86400
          and sum by (job) (increase(spamd_messages_total[1d])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Mail flows, but nothing has been taught for 14 days. Run spamd doctor.

      - alert: SpamdSweepLate
        expr: time() - (max by (job) (spamd_last_sweep_timestamp_seconds) > 0) > 3 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: No sweep has finished for 3 days. Run spamd sweep to see why.

      # Only on the node that was swept last.
      - alert: SpamdSweepFailing
        expr: |
          (spamd_last_sweep_mailboxes{state="failed"} > 0 or spamd_last_sweep_mailboxes{state="swept"} == 0)
          and on (job, instance) topk by (job) (1, spamd_last_sweep_timestamp_seconds > 0)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The last sweep could not read some mailboxes, or found none. Run spamd sweep to see why.

      # Whole days, since good mail keeps office hours and spam does not. The same day last week must differ too,
      # or every weekend would fire.
      - alert: SpamdSpamShareShifted
        expr: |
          abs(job:spamd_spam_share:1d - job:spamd_spam_share:1d offset 1d) > 0.25
          unless abs(job:spamd_spam_share:1d - job:spamd_spam_share:1d offset 1w) <= 0.25
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The share of mail called spam has moved by over 25 percentage points. Check the recent verdicts.

      - alert: SpamdSlowScans
        expr: histogram_quantile(0.95, rate(spamd_scan_seconds_bucket[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One scan in twenty takes over 250 ms. Check the node's processor load and the message sizes.

      - alert: SpamdNextHopFailing
        expr: increase(spamd_errors_total{cause="relay"}[10m]) > 2.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The relay server keeps failing, so mail is being deferred. Check that it is running.

      - alert: SpamdStoreErrors
        expr: increase(spamd_errors_total{cause="store"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The store failed, and feedback is refused while it does. Find store_failed in the log.

      - alert: SpamdJournalLagging
        expr: spamd_journal_lag_seconds > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: This node is not level with the shared journal, so it misses new lessons. Check PostgreSQL.
