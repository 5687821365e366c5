# Adds to compose.yaml: two providers that record what they run, and locust. `make soak` runs it,
# and sets the SOAK_ variables. See docs/soak.md.

# A role that ends by itself stays down, where the soak sees it. The soak also does the watching.
x-role: &role
  restart: "no"
  healthcheck: {disable: true}

x-recording: &recording
  <<: *role
  image: netmesh/loadtest:${NETMESH_TAG:-latest}
  entrypoint: [dumb-init, --single-child, --, netmesh-entrypoint]

services:
  relay:
    <<: *role
    networks: [default, servers]

  # Keys last no longer than a membership, so this shortens the rekeying period too.
  operator:
    command: >-
      up --enroll --bind 0.0.0.0:7700 --public-addr operator:7700 --relay relay:7000
      --membership-ttl ${SOAK_TTL:?}
    restart: "no"
    networks: [default, servers]

  # An MCP server, on a network of its own: every call to it is relayed.
  provider:
    <<: *recording
    command: up --join-from file:/run/netmesh/token --name provider --services loadtests/soak/provider.json
    environment: {SOAK_PROVIDER: provider, SOAK_RECORDS: /records}
    volumes: ["${SOAK_RECORDS:?}:/records"]
    networks: [servers]

  invite-store:
    extends: {file: compose.yaml, service: invite-provider}
    environment: {DEVICE: store}
    volumes: ["store-token:/run/netmesh"]

  # Python functions, which callers reach directly.
  store:
    extends: {file: base.yaml, service: hardened}
    <<: *recording
    command: up --join-from file:/run/netmesh/token --name store --services loadtests/soak/store.json
    environment: {SOAK_PROVIDER: store, SOAK_RECORDS: /records}
    volumes: ["store:/var/lib/netmesh", "store-token:/run/netmesh:ro", "${SOAK_RECORDS:?}:/records"]
    depends_on:
      invite-store: {condition: service_completed_successfully}

  consumer: *role

  # Calls as the consumer, and as visitors that join and are evicted.
  load:
    extends: {file: base.yaml, service: hardened}
    <<: *role
    image: netmesh/loadtest:${NETMESH_TAG:-latest}
    command: >-
      --locustfile loadtests/soak/locustfile.py --headless --only-summary --spawn-rate 100
      --request-timeout 120 ${SOAK_LOAD:?}
    environment: {SOAK_RECORDS: /records}
    volumes: ["consumer:/var/lib/netmesh", "visitors:/run/netmesh", "${SOAK_RECORDS:?}:/records"]
    tmpfs: [/tmp]
    depends_on:
      operator: {condition: service_healthy}

# The upper half of each network is kept for roles that move.
networks:
  default:
    ipam:
      config: [{subnet: "${SOAK_NEAR:?}.0/24", ip_range: "${SOAK_NEAR:?}.0/25"}]
  servers:
    internal: true
    ipam:
      config: [{subnet: "${SOAK_FAR:?}.0/24", ip_range: "${SOAK_FAR:?}.0/25"}]

volumes:
  store:
  store-token:
  visitors:
