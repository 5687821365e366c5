# A provider of the servers in services.json, on a host of its own. See docs/compose.md.

name: netmesh-provider

services:
  provider:
    extends: {file: base.yaml, service: provider}
    command: >-
      up --join-from file:/run/secrets/token --name ${DEVICE_NAME:-provider}
      --services /etc/netmesh/services.json
    secrets: [token]
    volumes: ["state:/var/lib/netmesh"]

secrets:
  token:
    file: ${TOKEN_FILE:-secrets/token}

volumes:
  state:
