# Locust's master and workers against an echo provider and a wrapped MCP server.
#
#   make loadtest-image
#   docker compose -f compose/loadtest.yaml up --scale worker=4 --exit-code-from master
#
# LOADTEST adds flags for locust. docs/loadtests.md has the rest.

x-hardened: &hardened
  image: netmesh/loadtest:latest
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]

services:
  # Makes the keys of this run, and a profile that attaches to it.
  provider:
    <<: *hardened
    entrypoint: [netmesh-entrypoint]
    command: python -m loadtests.echo /run/mesh --bind 0.0.0.0:7700 --host provider
    volumes: ["mesh:/run/mesh"]
    healthcheck:
      test: [CMD, test, -f, /run/mesh/config.toml]
      interval: 1s
      retries: 30

  tool:
    <<: *hardened
    entrypoint: [netmesh-entrypoint]
    command: wrap echo --config /run/mesh/config.toml -- python -m loadtests.echo.mcp_server
    volumes: ["mesh:/run/mesh:ro"]
    healthcheck:
      test: [CMD, netmesh-healthcheck]
      interval: 1s
      retries: 30
    depends_on:
      provider: {condition: service_healthy}

  # Holds no key. The workers get its flags, so the paths in them are the workers' paths.
  master:
    <<: *hardened
    command: >-
      --locustfile loadtests/locustfile.py --master --headless --only-summary
      --expect-workers ${WORKERS:-1} --expect-workers-max-wait 60
      --users 32 --spawn-rate 100 --run-time 30s
      --mesh-config /run/mesh/config.toml --reports /var/lib/netmesh/reports ${LOADTEST:-}
    volumes: ["reports:/var/lib/netmesh"]
    depends_on:
      tool: {condition: service_healthy}

  # Stays up after its run: under --exit-code-from, the first container to exit stops the others,
  # and the master has yet to write its reports.
  worker:
    <<: *hardened
    entrypoint: [netmesh-entrypoint, /bin/sh, -c]
    command:
      - locust --locustfile loadtests/locustfile.py --worker --master-host master && exec sleep infinity
    volumes: ["mesh:/run/mesh:ro"]
    scale: ${WORKERS:-1}
    depends_on: [master]

networks:
  default:
    internal: true

volumes:
  # In memory: the keys reach no disk, and are gone once the containers stop.
  mesh:
    driver_opts: {type: tmpfs, device: tmpfs, o: "size=1m,uid=10001,gid=10001,mode=0700"}
  reports:
