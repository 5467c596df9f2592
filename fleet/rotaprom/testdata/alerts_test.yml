# For promtool test rules. Each alert is quiet at first, and fires once its fault has begun.
rule_files: [../../examples/kubernetes/alerts.yml]
evaluation_interval: 20s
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
  # From here on, every group that is not named in exp_alerts must stay quiet.
  - name: half are out
    interval: 1m
    input_series:
      - {series: 'rota_member_healthy{instance="a",group="ejected",member="x"}', values: 1x30}
      - {series: 'rota_member_state{instance="a",group="ejected",member="x",state="healthy"}', values: 1x30}
      - {series: 'rota_member_healthy{instance="a",group="ejected",member="y"}', values: 0x30}
      - {series: 'rota_member_state{instance="a",group="ejected",member="y",state="ejected"}', values: 1x30}
      - {series: 'rota_member_healthy{instance="a",group="draining",member="x"}', values: 1x30}
      - {series: 'rota_member_state{instance="a",group="draining",member="x",state="healthy"}', values: 1x30}
      - {series: 'rota_member_healthy{instance="a",group="draining",member="y"}', values: 0x30}
      - {series: 'rota_member_state{instance="a",group="draining",member="y",state="draining"}', values: 1x30}
    alert_rule_test:
      - {alertname: RotaHalfOfTheMembersAreOut, eval_time: 1m}
      - alertname: RotaHalfOfTheMembersAreOut
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, group: ejected}
            exp_annotations: {summary: "At most half of ejected is healthy."}
  - name: most are not ready
    interval: 1m
    input_series:
      - {series: 'rota_member_healthy{instance="a",group="most",member="v"}', values: 1x30}
      - {series: 'rota_member_not_ready{instance="a",group="most",member="v"}', values: 0x30}
      - {series: 'rota_member_state{instance="a",group="most",member="v",state="healthy"}', values: 1x30}
      - {series: 'rota_member_healthy{instance="a",group="most",member="w"}', values: 0x30}
      - {series: 'rota_member_not_ready{instance="a",group="most",member="w"}', values: 1x30}
      - {series: 'rota_member_state{instance="a",group="most",member="w",state="draining"}', values: 1x30}
      - {series: 'rota_member_healthy{instance="a",group="most",member="x"}', values: 0x30}
      - {series: 'rota_member_not_ready{instance="a",group="most",member="x"}', values: 1x30}
      - {series: 'rota_member_state{instance="a",group="most",member="x",state="draining"}', values: 1x30}
      - {series: 'rota_member_healthy{instance="a",group="mixed",member="v"}', values: 1x30}
      - {series: 'rota_member_not_ready{instance="a",group="mixed",member="v"}', values: 0x30}
      - {series: 'rota_member_state{instance="a",group="mixed",member="v",state="healthy"}', values: 1x30}
      - {series: 'rota_member_healthy{instance="a",group="mixed",member="w"}', values: 1x30}
      - {series: 'rota_member_not_ready{instance="a",group="mixed",member="w"}', values: 0x30}
      - {series: 'rota_member_state{instance="a",group="mixed",member="w",state="healthy"}', values: 1x30}
      - {series: 'rota_member_healthy{instance="a",group="mixed",member="x"}', values: 0x30}
      - {series: 'rota_member_not_ready{instance="a",group="mixed",member="x"}', values: 0x30}
      - {series: 'rota_member_state{instance="a",group="mixed",member="x",state="ejected"}', values: 1x30}
      - {series: 'rota_member_healthy{instance="a",group="mixed",member="y"}', values: 0x30}
      - {series: 'rota_member_not_ready{instance="a",group="mixed",member="y"}', values: 1x30}
      - {series: 'rota_member_state{instance="a",group="mixed",member="y",state="draining"}', values: 1x30}
      - {series: 'rota_member_healthy{instance="a",group="mixed",member="z"}', values: 0x30}
      - {series: 'rota_member_not_ready{instance="a",group="mixed",member="z"}', values: 1x30}
      - {series: 'rota_member_state{instance="a",group="mixed",member="z",state="draining"}', values: 1x30}
    alert_rule_test:
      - {alertname: RotaMostMembersAreNotReady, eval_time: 4m}
      - alertname: RotaMostMembersAreNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, group: most}
            exp_annotations: {summary: "Most members of most are not ready, or are out for another reason. Check their readiness probes."}
          - exp_labels: {instance: a, group: mixed}
            exp_annotations: {summary: "Most members of mixed are not ready, or are out for another reason. Check their readiness probes."}
  - name: rolling updates and drains fire nothing
    interval: 1m
    input_series:
      # Two pods restart in turn, and each takes 10 minutes.
      - {series: 'rota_member_healthy{instance="a",group="slow",member="x"}', values: 1x1 0x9 1x18}
      - {series: 'rota_member_not_ready{instance="a",group="slow",member="x"}', values: 0x1 1x9 0x18}
      - {series: 'rota_member_state{instance="a",group="slow",member="x",state="healthy"}', values: 1x1 stale _x9 1x18}
      - {series: 'rota_member_state{instance="a",group="slow",member="x",state="draining"}', values: _x2 1x9 stale}
      - {series: 'rota_member_healthy{instance="a",group="slow",member="y"}', values: 1x11 0x9 1x8}
      - {series: 'rota_member_not_ready{instance="a",group="slow",member="y"}', values: 0x11 1x9 0x8}
      - {series: 'rota_member_state{instance="a",group="slow",member="y",state="healthy"}', values: 1x11 stale _x9 1x8}
      - {series: 'rota_member_state{instance="a",group="slow",member="y",state="draining"}', values: _x12 1x9 stale}
      # Two of three restart together, and take 3 minutes.
      - {series: 'rota_member_healthy{instance="a",group="quick",member="v"}', values: 1x30}
      - {series: 'rota_member_not_ready{instance="a",group="quick",member="v"}', values: 0x30}
      - {series: 'rota_member_state{instance="a",group="quick",member="v",state="healthy"}', values: 1x30}
      - {series: 'rota_member_healthy{instance="a",group="quick",member="x"}', values: 1x1 0x2 1x25}
      - {series: 'rota_member_not_ready{instance="a",group="quick",member="x"}', values: 0x1 1x2 0x25}
      - {series: 'rota_member_state{instance="a",group="quick",member="x",state="healthy"}', values: 1x1 stale _x2 1x25}
      - {series: 'rota_member_state{instance="a",group="quick",member="x",state="draining"}', values: _x2 1x2 stale}
      - {series: 'rota_member_healthy{instance="a",group="quick",member="y"}', values: 1x1 0x2 1x25}
      - {series: 'rota_member_not_ready{instance="a",group="quick",member="y"}', values: 0x1 1x2 0x25}
      - {series: 'rota_member_state{instance="a",group="quick",member="y",state="healthy"}', values: 1x1 stale _x2 1x25}
      - {series: 'rota_member_state{instance="a",group="quick",member="y",state="draining"}', values: _x2 1x2 stale}
      # An operator drains two of four, while another one restarts.
      - {series: 'rota_member_healthy{instance="a",group="drained",member="v"}', values: 1x30}
      - {series: 'rota_member_not_ready{instance="a",group="drained",member="v"}', values: 0x30}
      - {series: 'rota_member_state{instance="a",group="drained",member="v",state="healthy"}', values: 1x30}
      - {series: 'rota_member_healthy{instance="a",group="drained",member="w"}', values: 0x30}
      - {series: 'rota_member_not_ready{instance="a",group="drained",member="w"}', values: 0x30}
      - {series: 'rota_member_state{instance="a",group="drained",member="w",state="draining"}', values: 1x30}
      - {series: 'rota_member_healthy{instance="a",group="drained",member="x"}', values: 0x30}
      - {series: 'rota_member_not_ready{instance="a",group="drained",member="x"}', values: 0x30}
      - {series: 'rota_member_state{instance="a",group="drained",member="x",state="draining"}', values: 1x30}
      - {series: 'rota_member_healthy{instance="a",group="drained",member="y"}', values: 0x30}
      - {series: 'rota_member_not_ready{instance="a",group="drained",member="y"}', values: 1x30}
      - {series: 'rota_member_state{instance="a",group="drained",member="y",state="draining"}', values: 1x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}
  - name: no members
    interval: 1m
    input_series:
      - {series: 'rota_group_members{instance="a",group="empty"}', values: 0x30}
      - {series: 'rota_group_list_age_seconds{instance="a",group="empty"}', values: 0+60x30}
      - {series: 'rota_group_members{instance="a",group="drained"}', values: 1x30}
      - {series: 'rota_group_list_age_seconds{instance="a",group="drained"}', values: 0+60x30}
      - {series: 'rota_member_healthy{instance="a",group="drained",member="x"}', values: 0x30}
      - {series: 'rota_member_state{instance="a",group="drained",member="x",state="draining"}', values: 1x30}
      - {series: 'rota_group_members{instance="a",group="one-of-two-drains"}', values: 2x30}
      - {series: 'rota_group_list_age_seconds{instance="a",group="one-of-two-drains"}', values: 0+60x30}
      - {series: 'rota_member_healthy{instance="a",group="one-of-two-drains",member="x"}', values: 1x30}
      - {series: 'rota_member_state{instance="a",group="one-of-two-drains",member="x",state="healthy"}', values: 1x30}
      - {series: 'rota_member_healthy{instance="a",group="one-of-two-drains",member="y"}', values: 0x30}
      - {series: 'rota_member_state{instance="a",group="one-of-two-drains",member="y",state="draining"}', values: 1x30}
      - {series: 'rota_group_members{instance="a",group="unused-grpc-client"}', values: 0x30}
    alert_rule_test:
      - {alertname: RotaGroupHasNoMembers, eval_time: 0m}
      - alertname: RotaGroupHasNoMembers
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, group: empty}
            exp_annotations: {summary: "empty has no members that take work, so every request to it fails."}
          - exp_labels: {instance: a, group: drained}
            exp_annotations: {summary: "drained has no members that take work, so every request to it fails."}
  - name: failing requests; an outage from 120 s to 260 s
    interval: 20s
    input_series:
      - {series: 'rota_http_responses_total{instance="a",group="backends-say-503",class="2xx"}', values: 0+100x6 600x6 700+100x20}
      - {series: 'rota_http_responses_total{instance="a",group="backends-say-503",class="5xx"}', values: 0x6 100+100x6 700x20}
      - {series: 'rota_http_responses_total{instance="a",group="proxy-says-503",class="2xx"}', values: 0+100x6 600x6 700+100x20}
      - {series: 'rota_http_responses_total{instance="a",group="proxy-says-503",class="error"}', values: 0x6 100+100x6 700x20}
      - {series: 'rota_http_responses_total{instance="a",group="one-burst",class="2xx"}', values: 0+100x6 600+100x27}
      - {series: 'rota_http_responses_total{instance="a",group="one-burst",class="5xx"}', values: 0x6 100x27}
      - {series: 'rota_http_responses_total{instance="a",group="one-percent",class="2xx"}', values: 0+99x34}
      - {series: 'rota_http_responses_total{instance="a",group="one-percent",class="5xx"}', values: 0+1x34}
      - {series: 'rota_http_responses_total{instance="a",group="not-found",class="2xx"}', values: 0x34}
      - {series: 'rota_http_responses_total{instance="a",group="not-found",class="4xx"}', values: 0+100x34}
      - {series: 'rota_http_responses_total{instance="a",group="idle",class="2xx"}', values: 5x34}
      - {series: 'rota_http_responses_total{instance="a",group="idle",class="5xx"}', values: 5x34}
    alert_rule_test:
      - {alertname: RotaRequestsAreFailing, eval_time: 2m}
      - alertname: RotaRequestsAreFailing
        eval_time: 260s
        exp_alerts:
          - exp_labels: {instance: a, group: backends-say-503}
            exp_annotations: {summary: "Over 5% of the requests to backends-say-503 fail. Its status page has each backend's last error."}
          - exp_labels: {instance: a, group: proxy-says-503}
            exp_annotations: {summary: "Over 5% of the requests to proxy-says-503 fail. Its status page has each backend's last error."}
      - {alertname: RotaRequestsAreFailing, eval_time: 8m}
  - name: failing attempts
    interval: 1m
    input_series:
      - {series: 'rota_member_picks_total{instance="a",group="sql",member="x"}', values: 0+100x30}
      - {series: 'rota_member_failures_total{instance="a",group="sql",member="x"}', values: 0+50x30}
      - {series: 'rota_member_busy_total{instance="a",group="sql",member="x"}', values: 0x30}
      - {series: 'rota_member_abandoned_total{instance="a",group="sql",member="x"}', values: 0x30}
      - {series: 'rota_member_picks_total{instance="a",group="full",member="x"}', values: 0+100x30}
      - {series: 'rota_member_failures_total{instance="a",group="full",member="x"}', values: 0x30}
      - {series: 'rota_member_busy_total{instance="a",group="full",member="x"}', values: 0+100x30}
      - {series: 'rota_member_abandoned_total{instance="a",group="full",member="x"}', values: 0x30}
      - {series: 'rota_member_picks_total{instance="a",group="hung",member="x"}', values: 0+100x30}
      - {series: 'rota_member_failures_total{instance="a",group="hung",member="x"}', values: 0x30}
      - {series: 'rota_member_busy_total{instance="a",group="hung",member="x"}', values: 0x30}
      - {series: 'rota_member_abandoned_total{instance="a",group="hung",member="x"}', values: 0+100x30}
      - {series: 'rota_member_picks_total{instance="a",group="rare",member="x"}', values: 0+100x30}
      - {series: 'rota_member_failures_total{instance="a",group="rare",member="x"}', values: 0+5x30}
      - {series: 'rota_member_busy_total{instance="a",group="rare",member="x"}', values: 0+5x30}
      - {series: 'rota_member_abandoned_total{instance="a",group="rare",member="x"}', values: 0+5x30}
      - {series: 'rota_member_picks_total{instance="a",group="idle",member="x"}', values: 9x30}
      - {series: 'rota_member_failures_total{instance="a",group="idle",member="x"}', values: 9x30}
      - {series: 'rota_member_busy_total{instance="a",group="idle",member="x"}', values: 0x30}
      - {series: 'rota_member_abandoned_total{instance="a",group="idle",member="x"}', values: 0x30}
      - {series: 'rota_member_picks_total{instance="a",group="http",member="x"}', values: 0+100x30}
      - {series: 'rota_member_failures_total{instance="a",group="http",member="x"}', values: 0+50x30}
      - {series: 'rota_member_busy_total{instance="a",group="http",member="x"}', values: 0x30}
      - {series: 'rota_member_abandoned_total{instance="a",group="http",member="x"}', values: 0x30}
      - {series: 'rota_http_responses_total{instance="a",group="http",class="2xx"}', values: 0+50x30}
    alert_rule_test:
      - {alertname: RotaAttemptsAreFailing, eval_time: 1m}
      - alertname: RotaAttemptsAreFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, group: sql}
            exp_annotations: {summary: "Over 20% of the attempts on sql fail, are declined or get no answer in time. See its status page."}
          - exp_labels: {instance: a, group: full}
            exp_annotations: {summary: "Over 20% of the attempts on full fail, are declined or get no answer in time. See its status page."}
          - exp_labels: {instance: a, group: hung}
            exp_annotations: {summary: "Over 20% of the attempts on hung fail, are declined or get no answer in time. See its status page."}
  - name: shedding
    interval: 1m
    input_series:
      - {series: 'rota_group_shed_total{instance="a",group="overloaded"}', values: 0+100x30}
      - {series: 'rota_group_shed_total{instance="a",group="one-spike"}', values: 0 500 900x28}
    alert_rule_test:
      - {alertname: RotaIsShedding, eval_time: 3m}
      - alertname: RotaIsShedding
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: a, group: overloaded}
            exp_annotations: {summary: "overloaded is overloaded, and keeps refusing requests. Add capacity."}
  - name: stale discovery
    interval: 1m
    input_series:
      - {series: 'rota_group_list_stale_seconds{instance="a",group="failing"}', values: 0+60x30}
      - {series: 'rota_group_list_stale_seconds{instance="a",group="recovered"}', values: 0 60 120 0x27}
      - {series: 'rota_group_list_stale_seconds{instance="a",group="quiet-feed"}', values: 0x30}
      - {series: 'rota_group_list_age_seconds{instance="a",group="quiet-feed"}', values: 86400+60x30}
    alert_rule_test:
      - {alertname: RotaListIsStale, eval_time: 2m}
      - alertname: RotaListIsStale
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: a, group: failing}
            exp_annotations: {summary: "Discovery for failing has failed for five minutes, so its list may be out of date."}
