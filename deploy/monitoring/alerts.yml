groups:
  - name: tolmach
    rules:
      - alert: TolmachDown
        expr: up{job=~".*tolmach.*"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      # By outcome, since a stream that breaks has the status 200. The clients' own mistakes do not count.
      - alert: TolmachRequestsFailing
        expr: |
          sum by (job) (rate(tolmach_requests_total{outcome=~"upstream|timeout|overloaded|internal|.*credentials"}[5m]))
            / sum by (job) (rate(tolmach_requests_total[5m])) > 0.05
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail, after retries and fall-backs."

      - alert: TolmachCredentialsRefused
        expr: sum by (job, provider) (rate(tolmach_upstream_failures_total{kind="credentials"}[5m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The credentials for {{ $labels.provider }} are missing or refused."

      - alert: TolmachProviderThrottling
        expr: 60 * sum by (job, provider, model) (rate(tolmach_upstream_failures_total{kind=~"rate_limited|quota_spent"}[5m])) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.provider }} throttles {{ $labels.model }}; raise the quota or add a fall-back."

      - alert: TolmachQueueRefusing
        expr: sum by (job, provider, model) (rate(tolmach_queue_waits_total{result=~"timed_out|full"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Requests find no room at {{ $labels.provider }}/{{ $labels.model }}; raise its quota or add to its pool."

      - alert: TolmachPoolLosingCaches
        expr: |
          sum by (job) (rate(tolmach_pool_requests_total{placement="moved"}[15m]))
            / sum by (job) (rate(tolmach_pool_requests_total[15m])) > 0.2
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of pooled requests leave their own member; one is failing, or its weight is too high."

      - alert: TolmachSlowFirstToken
        expr: histogram_quantile(0.5, sum by (job, provider, model, le) (rate(tolmach_time_to_first_token_seconds_bucket[10m]))) > 20
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Half of the streams of {{ $labels.model }} wait over 20 seconds for their first token."

      - alert: TolmachConfigRefused
        expr: increase(tolmach_config_reloads_total{result="refused"}[30m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused a changed config or certificate; its log says why."

      - alert: TolmachStoreDown
        expr: tolmach_store_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach its store, and enforces limits from what it last knew."

      - alert: TolmachBudgetNearlySpent
        expr: max by (job, key) (tolmach_budget_spent_usd) / max by (job, key) (tolmach_budget_usd) > 0.9
        labels: { severity: warning }
        annotations:
          summary: "The key {{ $labels.key }} has used {{ $value | humanizePercentage }} of its budget."

      - alert: TolmachTeamBudgetNearlySpent
        expr: max by (job, team) (tolmach_team_budget_spent_usd) / max by (job, team) (tolmach_team_budget_usd) > 0.9
        labels: { severity: warning }
        annotations:
          summary: "The team {{ $labels.team }} has used {{ $value | humanizePercentage }} of its budget."

      # A repair is remembered, so its counter often appears at 1 and stays there, which shows no increase.
      - alert: TolmachRequestsRepaired
        expr: |
          sum by (job, provider, model, field) (
            (tolmach_repairs_total unless tolmach_repairs_total offset 1h) or increase(tolmach_repairs_total[1h])
          ) > 0
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.provider }}/{{ $labels.model }} refuses {{ $labels.field }}; the log has the rule to add to the config."

      - alert: TolmachUnpricedModel
        expr: sum by (job, provider, model) (rate(tolmach_unpriced_requests_total[1h])) > 0
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.provider }}/{{ $labels.model }} has no price, so reported spend is too low."
