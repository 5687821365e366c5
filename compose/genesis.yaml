# A Genesis authority on SQLite. See docs/genesis-authority.md.
#
#   docker compose -f compose/genesis.yaml up --build --wait
#   docker compose -f compose/genesis.yaml cp init:/run/netmesh ./genesis

name: netmesh-genesis

services:
  # The only container that sees the root key and the operator's key.
  init:
    extends: {file: base.yaml, service: task}
    image: &image netmesh/genesis-authority:${NETMESH_TAG:-latest}
    command: >-
      genesis authority init --bootstrap-out /run/netmesh
      --url ${AUTHORITY_URL:-https://localhost:8443} --tls-name authority
    volumes: ["authority:/var/lib/netmesh", "bootstrap:/run/netmesh"]
    network_mode: none

  authority:
    extends: {file: base.yaml, service: node}
    image: *image
    build: {target: genesis-authority}
    volumes: ["authority:/var/lib/netmesh"]
    ports: ["${AUTHORITY_IP:-127.0.0.1}:8443:8443"]
    depends_on:
      init: {condition: service_completed_successfully}

volumes:
  authority:
  bootstrap:
