# For promtool test rules. Each alert is quiet at first, and fires once its fault has begun.
rule_files: [../../examples/kubernetes/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'rota_snowflake_rollbacks_total{instance="a",generator="ids"}', values: 0 0 1+0x30}
      - {series: 'rota_snowflake_time_left_seconds{instance="a",generator="ids"}', values: 99999999 1000+0x30}
      - {series: 'rota_snowflake_grant_left_seconds{instance="a",generator="ids"}', values: 9 0+0x30}
      - {series: 'rota_snowflake_waits_total{instance="a",generator="ids"}', values: 0+12000x30}
    alert_rule_test:
      - {alertname: RotaClockWentBack, eval_time: 0m}
      - alertname: RotaClockWentBack
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, generator: ids}
            exp_annotations: {summary: "The clock of a stepped back."}
      - {alertname: RotaLayoutRunsOut, eval_time: 0m}
      - alertname: RotaLayoutRunsOut
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, generator: ids}
            exp_annotations: {summary: "The ID layout of ids ends within two years."}
      - {alertname: RotaGrantRanOut, eval_time: 0m}
      - alertname: RotaGrantRanOut
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, generator: ids}
            exp_annotations: {summary: "a has no grant from its store, and is making no IDs."}
      - {alertname: RotaTicksAreSpent, eval_time: 0m}
      - alertname: RotaTicksAreSpent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, generator: ids}
            exp_annotations: {summary: "Callers keep waiting for the next tick. Set Borrow, or add generators."}
  - interval: 1m
    input_series:
      - {series: 'rota_segment_ids_left{instance="a",generator="ids"}', values: 500 0+0x30}
      - {series: 'rota_segment_store_errors_total{instance="a",generator="ids"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: RotaSegmentRanOut, eval_time: 0m}
      - alertname: RotaSegmentRanOut
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, generator: ids}
            exp_annotations: {summary: "ids has used its ranges and cannot fetch more."}
  # A stopped generator counts one error and no more, so only its own alert stays on.
  - interval: 1m
    input_series:
      - {series: 'rota_segment_ids_left{instance="a",generator="ids"}', values: 500 0+0x30}
      - {series: 'rota_segment_store_errors_total{instance="a",generator="ids"}', values: 0 1+0x30}
      - {series: 'rota_segment_stopped{instance="a",generator="ids"}', values: 0 1+0x30}
    alert_rule_test:
      - {alertname: RotaSegmentStopped, eval_time: 0m}
      - alertname: RotaSegmentStopped
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, generator: ids}
            exp_annotations: {summary: "The counter of ids went back, so it fetches no more ranges. Raise the counter, then restart it."}
  - interval: 1m
    input_series:
      - {series: 'rota_member_healthy{instance="a",group="api",member="x"}', values: 1+0x30}
      - {series: 'rota_member_healthy{instance="a",group="api",member="y"}', values: 1 0+0x30}
      - {series: 'rota_group_members{instance="a",group="api"}', values: 2+0x30}
      - {series: 'rota_group_members{instance="a",group="web"}', values: 2 0+0x30}
    alert_rule_test:
      - {alertname: RotaHalfOfTheMembersAreOut, eval_time: 0m}
      - alertname: RotaHalfOfTheMembersAreOut
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, group: api}
            exp_annotations: {summary: "At most half of api is healthy."}
      - {alertname: RotaGroupHasNoMembers, eval_time: 0m}
      - alertname: RotaGroupHasNoMembers
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, group: web}
            exp_annotations: {summary: "web has no members, so every request to it fails."}
