# A consumer, on a host of its own. See docs/compose.md.

name: netmesh-consumer

services:
  consumer:
    extends: {file: base.yaml, service: node}
    command: up --join-from file:/run/secrets/token --name ${DEVICE_NAME:-consumer}
    secrets: [token]
    volumes: ["state:/var/lib/netmesh"]

  mcp:
    extends: {file: base.yaml, service: mcp}
    volumes: ["state:/var/lib/netmesh"]

secrets:
  token:
    file: ${TOKEN_FILE:-secrets/token}

volumes:
  state:
