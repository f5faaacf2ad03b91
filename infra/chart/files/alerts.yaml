groups:
  - name: kubetender
    rules:
      - alert: KubetenderNamespaceDeleted
        # A timestamp, because increase() misses a counter that first appears at 1.
        expr: time() - max_over_time(kubetender_last_finding_timestamp_seconds{reason="NamespaceDeleted"}[30m]) < 1800
        labels: { severity: critical }
        annotations:
          summary: A protected namespace was deleted.
          description: The log of kubetender names it. `kubetender restore ns/NAME` brings it back until its undo window ends.
      - alert: KubetenderProtectionMissing
        expr: kubetender_unprotected_claims > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: PVCs have opted in to protection, and deleting one would destroy its disk.
          description: '`kubetender protect --check` names them, and `kubetender doctor` says what to mend.'
      - alert: KubetenderHoldsPileUp
        # The binder retries each held volume, and 100 of them delay every other PVC by up to 10 s.
        expr: kubetender_held_volumes >= 100 or (kubetender_held_volumes > 0 and min_over_time(kubetender_held_volumes[30m]) > 0 and kubetender_held_volumes offset 30m > 0)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Volumes of deleted PVCs stay held, and are not being quarantined.
          description: Their disks are safe, but they slow the binding of all PVCs. `kubetender sweep` quarantines them, or says why it cannot.
      - alert: KubetenderNotReady
        expr: kubetender_ready == 0 or absent(kubetender_ready)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: kubetender is not working, and so the other alerts cannot be trusted.
          description: Its /readyz and its log give the cause.
      - alert: KubetenderNotificationsFailing
        expr: increase(kubetender_notification_failures_total[10m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A receiver does not take the notifications of kubetender.
          description: The log has its answer. The findings are sent once it takes them.
