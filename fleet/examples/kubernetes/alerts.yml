groups:
  - name: rota
    rules:
      - alert: RotaClockWentBack
        expr: increase(rota_snowflake_rollbacks_total[10m]) > 0
        annotations:
          summary: The clock of {{ $labels.instance }} stepped back.
      - alert: RotaLayoutRunsOut
        expr: rota_snowflake_time_left_seconds < 2 * 365 * 86400
        annotations:
          summary: The ID layout of {{ $labels.generator }} ends within two years.
      - alert: RotaGrantRanOut
        expr: rota_snowflake_grant_left_seconds == 0
        annotations:
          summary: "{{ $labels.instance }} has no grant from its store, and is making no IDs."
      - alert: RotaTicksAreSpent
        expr: rate(rota_snowflake_waits_total[5m]) > 100
        for: 10m
        annotations:
          summary: Callers keep waiting for the next tick. Set Borrow, or add generators.
      - alert: RotaSegmentRanOut
        expr: rota_segment_ids_left == 0 and increase(rota_segment_store_errors_total[5m]) > 0
        annotations:
          summary: "{{ $labels.generator }} has used its ranges and cannot fetch more."
      - alert: RotaSegmentStopped
        expr: rota_segment_stopped == 1
        annotations:
          summary: "The counter of {{ $labels.generator }} went back, so it fetches no more ranges. Raise the counter, then restart it."
      - alert: RotaHalfOfTheMembersAreOut
        expr: avg by (instance, group) (rota_member_healthy) <= 0.5
        for: 2m
        annotations:
          summary: At most half of {{ $labels.group }} is healthy.
      - alert: RotaGroupHasNoMembers
        expr: rota_group_members == 0
        for: 1m
        annotations:
          summary: "{{ $labels.group }} has no members, so every request to it fails."
