# The relay, on a host that all the others can reach. See docs/compose.md.

name: netmesh-relay

services:
  relay:
    extends: {file: base.yaml, service: relay}
    command: >-
      relay serve --bind 0.0.0.0:7000
      --allow-issuer ${ISSUER:?set it to the issuer that enrollment init printed}
    ports: ["7000:7000/udp", "7000:7000/tcp"]
