# For `promtool test rules`. The rules are those that the chart renders.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a deleted namespace pages at once, also if the pod restarts, and for half an hour
    interval: 1m
    input_series:
      - { series: kubetender_ready, values: 1x60 }
      - series: kubetender_last_finding_timestamp_seconds{reason="NamespaceDeleted"}
        values: _x10 600 600 stale
      - series: kubetender_last_finding_timestamp_seconds{reason="ClaimDeleted"}
        values: 0+60x60
    promql_expr_test:
      - { eval_time: 9m, expr: &firing 'count by (alertname, severity) (ALERTS{alertstate="firing"})', exp_samples: [] }
      - eval_time: 10m
        expr: *firing
        exp_samples: &deleted
          - { labels: '{alertname="KubetenderNamespaceDeleted", severity="critical"}', value: 1 }
      - { eval_time: 30m, expr: *firing, exp_samples: *deleted }
      - { eval_time: 45m, expr: *firing, exp_samples: [] }

  - name: missing protection pages, but not the moment after an opt-in
    interval: 1m
    input_series:
      - { series: kubetender_ready, values: 1x30 }
      - { series: kubetender_unprotected_claims, values: 0 3 0x8 2x10 0x8 }
    promql_expr_test:
      - { eval_time: 8m, expr: *firing, exp_samples: [] }
      - eval_time: 17m
        expr: *firing
        exp_samples:
          - { labels: '{alertname="KubetenderProtectionMissing", severity="critical"}', value: 1 }
      - { eval_time: 25m, expr: *firing, exp_samples: [] }

  - name: many holds page, and so does one that never ends, but not a burst that is worked off
    interval: 1m
    input_series:
      - { series: kubetender_ready, values: 1x90 }
      - { series: kubetender_held_volumes, values: 0 500 200 0x6 150x9 0x9 1x60 }
    promql_expr_test:
      - { eval_time: 7m, expr: *firing, exp_samples: [] }
      - eval_time: 17m
        expr: *firing
        exp_samples: &held
          - { labels: '{alertname="KubetenderHoldsPileUp", severity="critical"}', value: 1 }
      - { eval_time: 55m, expr: *firing, exp_samples: [] }
      - { eval_time: 70m, expr: *firing, exp_samples: *held }

  - name: a pod that is not ready pages, and so does none at all
    interval: 1m
    input_series:
      - { series: kubetender_ready, values: 1 0 1x7 0x9 1x9 stale }
    promql_expr_test:
      - { eval_time: 8m, expr: *firing, exp_samples: [] }
      - eval_time: 17m
        expr: *firing
        exp_samples: &unready
          - { labels: '{alertname="KubetenderNotReady", severity="critical"}', value: 1 }
      - { eval_time: 25m, expr: *firing, exp_samples: [] }
      - { eval_time: 40m, expr: *firing, exp_samples: *unready }

  - name: a receiver that keeps refusing warns, and one that refused once does not
    interval: 1m
    input_series:
      - { series: kubetender_ready, values: 1x60 }
      - { series: 'kubetender_notification_failures_total{receiver="slack"}', values: 0 1x28 1+2x30 }
    promql_expr_test:
      - { eval_time: 20m, expr: *firing, exp_samples: [] }
      - eval_time: 55m
        expr: *firing
        exp_samples:
          - { labels: '{alertname="KubetenderNotificationsFailing", severity="warning"}', value: 1 }
