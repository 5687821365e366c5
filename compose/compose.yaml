# A whole mesh on one machine: docker compose up --build --wait

name: netmesh

# Writes the token of the device $DEVICE. The operator's volume remembers that it did, so nothing
# that happens to the device's volumes earns it a second one.
x-invite: &invite
  extends: {file: base.yaml, service: task}
  entrypoint: [/bin/sh, -ec]
  command:
    - |
      [ ! -e ~/invited/$$DEVICE ] || exit 0
      rm -f /run/netmesh/token
      net-mesh invite create --out /run/netmesh/token
      mkdir -p ~/invited
      touch ~/invited/$$DEVICE
  depends_on:
    operator: {condition: service_healthy}

services:
  # Founds the mesh, and tells the relay its issuer's public key.
  init:
    extends: {file: base.yaml, service: task}
    command: enrollment init --if-missing --out /run/netmesh/issuer
    volumes: ["operator:/var/lib/netmesh", "issuer:/run/netmesh"]
    network_mode: none

  relay:
    extends: {file: base.yaml, service: relay}
    command: relay serve --bind 0.0.0.0:7000 --allow-issuer file:/run/netmesh/issuer
    volumes: ["issuer:/run/netmesh:ro"]
    depends_on:
      init: {condition: service_completed_successfully}

  operator:
    extends: {file: base.yaml, service: node}
    command: up --enroll --bind 0.0.0.0:7700 --public-addr operator:7700 --relay relay:7000
    volumes: ["operator:/var/lib/netmesh"]
    depends_on:
      init: {condition: service_completed_successfully}
      relay: {condition: service_started}

  invite-provider:
    <<: *invite
    environment: {DEVICE: provider}
    volumes: ["operator:/var/lib/netmesh", "provider-token:/run/netmesh"]

  provider:
    extends: {file: base.yaml, service: provider}
    command: up --join-from file:/run/netmesh/token --name provider --services /etc/netmesh/services.json
    volumes: ["provider:/var/lib/netmesh", "provider-token:/run/netmesh:ro"]
    depends_on:
      invite-provider: {condition: service_completed_successfully}

  invite-consumer:
    <<: *invite
    environment: {DEVICE: consumer}
    volumes: ["operator:/var/lib/netmesh", "consumer-token:/run/netmesh"]

  consumer:
    extends: {file: base.yaml, service: hardened}
    command: up --join-from file:/run/netmesh/token --name consumer
    volumes: ["consumer:/var/lib/netmesh", "consumer-token:/run/netmesh:ro"]
    depends_on:
      invite-consumer: {condition: service_completed_successfully}

  mcp:
    extends: {file: base.yaml, service: mcp}
    volumes: ["consumer:/var/lib/netmesh"]

  # The profile `anchor` lets browsers in. See docs/anchor.md.
  invite-anchor:
    <<: *invite
    profiles: [anchor]
    environment: {DEVICE: anchor}
    volumes: ["operator:/var/lib/netmesh", "anchor-token:/run/netmesh"]

  # Joins as the anchor, and tells providers its public key.
  join-anchor:
    extends: {file: base.yaml, service: task}
    profiles: [anchor]
    entrypoint: [/bin/sh, -ec]
    command:
      - |
        [ -s ~/joined.json ] || net-mesh join --yes --name anchor file:/run/invitation/token >~/joined.json
        python -c 'import json, sys; print(json.load(sys.stdin)["device"])' <~/joined.json >/run/netmesh/anchor
    volumes: ["anchor:/var/lib/netmesh", "anchor-token:/run/invitation:ro", "anchor-id:/run/netmesh"]
    depends_on:
      invite-anchor: {condition: service_completed_successfully}

  anchor:
    extends: {file: base.yaml, service: anchor}
    profiles: [anchor]
    command: >-
      anchor serve --url http://localhost:${ANCHOR_PORT:-8080} --listen 0.0.0.0:8080
      --rtc-bind 0.0.0.0:8080 --rtc-public-addr 127.0.0.1:${ANCHOR_PORT:-8080}
    ports: ["127.0.0.1:${ANCHOR_PORT:-8080}:8080/tcp", "127.0.0.1:${ANCHOR_PORT:-8080}:8080/udp"]
    networks: [default, browsers]
    volumes: ["anchor:/var/lib/netmesh"]
    depends_on:
      join-anchor: {condition: service_completed_successfully}

  # A second server on the provider's device, for the anchor's browsers and nobody else.
  clock:
    extends: {file: base.yaml, service: hardened}
    profiles: [anchor]
    image: netmesh/provider:${NETMESH_TAG:-latest}
    command:
      - /bin/sh
      - -ec
      - exec net-mesh wrap clock --allow-anchor "$$(cat /run/netmesh/anchor)" -- /opt/time/bin/mcp-server-time
    volumes: ["provider:/var/lib/netmesh", "anchor-id:/run/netmesh:ro"]
    tmpfs: [/tmp]
    depends_on:
      provider: {condition: service_healthy}
      join-anchor: {condition: service_completed_successfully}

networks:
  # No way in or out. Remove this if your servers need the internet.
  default:
    internal: true
  # An internal network cannot publish ports. This one can, and translates nothing on its way out.
  browsers:
    driver_opts: {com.docker.network.bridge.enable_ip_masquerade: "false"}

volumes:
  issuer:
  operator:
  provider:
  provider-token:
  consumer:
  consumer-token:
  anchor:
  anchor-token:
  anchor-id:
