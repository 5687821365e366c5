groups:
  - name: netmesh
    rules:
      - alert: NetmeshDown
        expr: up{job="netmesh"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer; read its log"

      - alert: NetmeshDetached
        expr: netmesh_attached == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its operator, so it learns of no removal"

      - alert: NetmeshMembershipExpiring
        expr: netmesh_membership_expiry_timestamp_seconds - time() < 4 * 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has not renewed; run `net-mesh node status` there"

      - alert: NetmeshRemovalNotApplied
        expr: netmesh_members_behind > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A member has not confirmed a removal; run `net-mesh member ls`"

      - alert: NetmeshRelayUnreachable
        expr: netmesh_relay_registered == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not registered at {{ $labels.relay }}"

      - alert: NetmeshCallsFailing
        expr: |
          sum by (instance, service) (rate(netmesh_calls_served_total{status!~"ok|cancelled"}[5m]))
            / sum by (instance, service) (rate(netmesh_calls_served_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the calls to {{ $labels.service }} on {{ $labels.instance }} fail"

      - alert: NetmeshOverloaded
        expr: rate(netmesh_calls_refused_total{reason="backpressure"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} turns calls away for lack of room"

      - alert: NetmeshPacketLoss
        expr: rate(netmesh_records_lost_total[5m]) / rate(netmesh_records_sent_total[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 10% of what {{ $labels.instance }} sends is lost"

      - alert: NetmeshRelayFull
        expr: increase(netmesh_relay_registrations_refused_total{reason="full"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses nodes; raise --max-registrations or add a relay"

      - alert: NetmeshRelayThrottling
        expr: rate(netmesh_relay_dropped_total{reason=~"rate_limit|channel_quota|overloaded"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops traffic: {{ $labels.reason }}"
