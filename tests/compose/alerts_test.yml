# For `promtool test rules`. Each alert fires for a node in trouble, and not for a healthy one.
rule_files: [../../compose/prometheus/alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="netmesh", instance="bad"}', values: 0x20}
      - {series: 'up{job="netmesh", instance="good"}', values: 1x20}
      - {series: 'netmesh_attached{instance="bad"}', values: 0x20}
      - {series: 'netmesh_attached{instance="good"}', values: 1x20}
      - {series: 'netmesh_membership_expiry_timestamp_seconds{instance="bad"}', values: 7200x20}
      - {series: 'netmesh_membership_expiry_timestamp_seconds{instance="good"}', values: 43200x20}
      - {series: 'netmesh_members_behind{instance="bad"}', values: 1x20}
      - {series: 'netmesh_members_behind{instance="good"}', values: 0x20}
      - {series: 'netmesh_relay_registered{instance="bad"}', values: 0x20}
      - {series: 'netmesh_relay_registered{instance="good"}', values: 1x20}
      - {series: 'netmesh_calls_served_total{instance="bad", status="ok"}', values: 0+90x20}
      - {series: 'netmesh_calls_served_total{instance="bad", status="timeout"}', values: 0+10x20}
      - {series: 'netmesh_calls_served_total{instance="good", status="ok"}', values: 0+90x20}
      - {series: 'netmesh_calls_served_total{instance="good", status="timeout"}', values: 0+1x20}
      - {series: 'netmesh_calls_served_total{instance="good", status="cancelled"}', values: 0+9x20}
      - {series: 'netmesh_calls_refused_total{instance="bad", reason="backpressure"}', values: 0+1x20}
      - {series: 'netmesh_calls_refused_total{instance="good", reason="denied"}', values: 0+1x20}
      - {series: 'netmesh_records_sent_total{instance="bad"}', values: 0+100x20}
      - {series: 'netmesh_records_lost_total{instance="bad"}', values: 0+20x20}
      - {series: 'netmesh_records_sent_total{instance="good"}', values: 0+100x20}
      - {series: 'netmesh_records_lost_total{instance="good"}', values: 0+2x20}
      - {series: 'netmesh_relay_registrations_refused_total{instance="bad", reason="full"}', values: 0+1x20}
      - {series: 'netmesh_relay_registrations_refused_total{instance="good", reason="wrong_mesh"}', values: 0+1x20}
      - {series: 'netmesh_relay_dropped_total{instance="bad", reason="rate_limit"}', values: 0+1x20}
      - {series: 'netmesh_relay_dropped_total{instance="good", reason="no_route"}', values: 0+1x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NetmeshDown", instance="bad"}', value: 1}
          - {labels: '{alertname="NetmeshDetached", instance="bad"}', value: 1}
          - {labels: '{alertname="NetmeshMembershipExpiring", instance="bad"}', value: 1}
          - {labels: '{alertname="NetmeshRemovalNotApplied", instance="bad"}', value: 1}
          - {labels: '{alertname="NetmeshRelayUnreachable", instance="bad"}', value: 1}
          - {labels: '{alertname="NetmeshCallsFailing", instance="bad"}', value: 1}
          - {labels: '{alertname="NetmeshOverloaded", instance="bad"}', value: 1}
          - {labels: '{alertname="NetmeshPacketLoss", instance="bad"}', value: 1}
          - {labels: '{alertname="NetmeshRelayFull", instance="bad"}', value: 1}
          - {labels: '{alertname="NetmeshRelayThrottling", instance="bad"}', value: 1}
