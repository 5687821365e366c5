# What the other files extend. docs/compose.md describes them all.

x-build: &build
  context: ..
  dockerfile: images/Dockerfile
  # Passed on from the environment, if they are set there.
  args: [BASE_IMAGE, BUILDER_IMAGE]
  network: ${BUILD_NETWORK:-default}

services:
  # Runs the node image and does not build it: one service of a file should, by extending `node`.
  hardened:
    image: netmesh/node:${NETMESH_TAG:-latest}
    # The images are built from this checkout, whatever a registry offers under their names.
    pull_policy: never
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  node:
    extends: hardened
    build: {<<: *build, target: node}

  relay:
    extends: hardened
    image: netmesh/relay:${NETMESH_TAG:-latest}
    build: {<<: *build, target: relay}

  provider:
    extends: hardened
    image: netmesh/provider:${NETMESH_TAG:-latest}
    build: {<<: *build, target: provider}
    volumes: ["./services.json:/etc/netmesh/services.json:ro"]
    tmpfs: [/tmp]

  anchor:
    extends: hardened
    image: netmesh/anchor:${NETMESH_TAG:-latest}
    build: {<<: *build, target: anchor}

  task:
    extends: hardened
    restart: "no"
    healthcheck: {disable: true}

  # For an MCP host to start: docker compose run --rm -T mcp
  mcp:
    extends: task
    profiles: [mcp]
    command: mcp serve --allow-capability time/get_current_time
    # Its output is the host's conversation, which a log should not keep.
    logging: {driver: none}
