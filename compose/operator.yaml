# The operator, on a host of its own. It opens no port. See docs/compose.md.

name: netmesh-operator

services:
  operator:
    extends: {file: base.yaml, service: node}
    command: up --enroll --bind 0.0.0.0:7700 --relay ${RELAY:?set it to the HOST:PORT of the relay}
    volumes: ["state:/var/lib/netmesh"]

volumes:
  state:
