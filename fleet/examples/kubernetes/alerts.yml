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
      # A member that drains was taken out on purpose, so it counts on neither side. An idle gRPC
      # client keeps its members' last states until its next call; grpc.WithIdleTimeout(0) avoids that.
      - alert: RotaHalfOfTheMembersAreOut
        expr: avg by (instance, group) (rota_member_healthy unless ignoring (state) rota_member_state{state="draining"}) <= 0.5
        for: 2m
        annotations:
          summary: At most half of {{ $labels.group }} is healthy.
      # A member that is not ready has the state "draining" too, so the alert above leaves it out.
      # Here it counts, together with those that are ejected or down. Exactly half does not fire,
      # because one of two pods may be restarting.
      - alert: RotaMostMembersAreNotReady
        expr: |
          avg by (instance, group) (
            rota_member_healthy unless ignoring (state) (
              rota_member_state{state="draining"} unless ignoring (state) rota_member_not_ready == 1)) < 0.5
          and on (instance, group) rota_member_not_ready == 1
        for: 5m
        annotations:
          summary: Most members of {{ $labels.group }} are not ready, or are out for another reason. Check their readiness probes.
      # A list has no age until the first has come. A gRPC client gets that at its first call.
      - alert: RotaGroupHasNoMembers
        expr: |
          rota_group_members and rota_group_list_age_seconds
          unless on (instance, group) rota_member_state{state!="draining"}
        for: 1m
        annotations:
          summary: "{{ $labels.group }} has no members that take work, so every request to it fails."
      # Each wait is at least as long as its rate's window, so one short burst does not fire.
      - alert: RotaRequestsAreFailing
        expr: |
          sum by (instance, group) (rate(rota_http_responses_total{class=~"5xx|error"}[2m]))
          / sum by (instance, group) (rate(rota_http_responses_total[2m])) > 0.05
        for: 2m
        annotations:
          summary: Over 5% of the requests to {{ $labels.group }} fail. Its status page has each backend's last error.
      # For gRPC, SQL and other groups, which count only attempts. Retries may be saving the requests.
      - alert: RotaAttemptsAreFailing
        expr: |
          sum by (instance, group) (
            rate(rota_member_failures_total[2m]) + rate(rota_member_busy_total[2m]) + rate(rota_member_abandoned_total[2m]))
          / sum by (instance, group) (rate(rota_member_picks_total[2m])) > 0.2
          unless on (instance, group) rota_http_responses_total
        for: 2m
        annotations:
          summary: Over 20% of the attempts on {{ $labels.group }} fail, are declined or get no answer in time. See its status page.
      - alert: RotaIsShedding
        expr: rate(rota_group_shed_total[2m]) > 0
        for: 5m
        annotations:
          summary: "{{ $labels.group }} is overloaded, and keeps refusing requests. Add capacity."
      - alert: RotaListIsStale
        expr: rota_group_list_stale_seconds > 300
        annotations:
          summary: Discovery for {{ $labels.group }} has failed for five minutes, so its list may be out of date.
