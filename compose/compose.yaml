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

networks:
  # No way in or out. Remove this if your servers need the internet.
  default:
    internal: true

volumes:
  issuer:
  operator:
  provider:
  provider-token:
  consumer:
  consumer-token:
