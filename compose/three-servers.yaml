# Adds to compose.yaml: three servers on the provider, and a host that uses them over HTTP.
#
#   docker compose -f compose.yaml -f three-servers.yaml up --build --wait
#   docker compose -f compose.yaml -f three-servers.yaml logs --follow host

services:
  # The provider has a network of its own, so every call crosses the relay, as it would behind NAT.
  provider:
    image: netmesh/three-servers:${NETMESH_TAG:-latest}
    build: {target: three-servers}
    volumes: ["./three-servers.json:/etc/netmesh/services.json:ro"]
    networks: [servers]
  relay:
    networks: [default, servers]
  operator:
    networks: [default, servers]

  gateway-token:
    extends: {file: base.yaml, service: task}
    entrypoint: [/bin/sh, -ec]
    command:
      - umask 077; [ -s /run/netmesh/token ] || head -c 24 /dev/urandom | base64 > /run/netmesh/token
    volumes: ["gateway-token:/run/netmesh"]
    network_mode: none

  # The one entry that hosts have. It acts as the consumer.
  gateway:
    extends: {file: base.yaml, service: hardened}
    command: >-
      mcp serve --http 0.0.0.0:8931 --allow-host gateway --token-file /run/netmesh/token
      --allow-capability time/get_current_time
      --allow-capability sqlite/read_query
      --allow-capability sqlite/mcp.resources
      --allow-capability sqlite/mcp.prompt.mcp-demo
      --allow-capability calculator/calculate
    volumes: ["consumer:/var/lib/netmesh", "gateway-token:/run/netmesh:ro"]
    networks: [default, hosts]
    depends_on:
      consumer: {condition: service_healthy}
      gateway-token: {condition: service_completed_successfully}

  # Put your own host here. It needs the URL and the token, and holds no key of the mesh.
  host:
    extends: {file: base.yaml, service: hardened}
    # The image's health check then asks the gateway.
    environment: {NET_MESH_METRICS_ADDR: "gateway:9464"}
    image: netmesh/three-servers:${NETMESH_TAG:-latest}
    command: /opt/time/bin/python /host.py http://gateway:8931/mcp /run/netmesh/token
    volumes: ["../examples/three-servers/host.py:/host.py:ro", "gateway-token:/run/netmesh:ro"]
    networks: [hosts]
    depends_on:
      gateway: {condition: service_healthy}

networks:
  servers: {internal: true}
  hosts: {internal: true}

volumes:
  gateway-token:
