# Two replicas of a Genesis authority on PostgreSQL. See docs/genesis-authority.md.
#
#   docker compose -f compose/genesis-ha.yaml up --build --wait
#   docker compose -f compose/genesis-ha.yaml cp init:/run/netmesh ./genesis

name: netmesh-genesis-ha

x-database: &database
  DATABASE_URL: postgresql://genesis@postgres/genesis
  PGPASSFILE: /run/secrets/database/pgpass

x-replica: &replica
  image: &image netmesh/genesis-authority:${NETMESH_TAG:-latest}
  environment: *database
  volumes: ["authority:/var/lib/netmesh", "password:/run/secrets/database:ro"]
  networks:
    default: {aliases: [authority]}
    database:
  depends_on:
    init: {condition: service_completed_successfully}

services:
  # Makes the database's password once, for the server and in the form that its clients read.
  password:
    extends: {file: base.yaml, service: task}
    image: *image
    entrypoint: [/bin/sh, -ec]
    command:
      - |
        cd /run/netmesh
        [ ! -s pgpass ] || exit 0
        python -c 'import secrets; print(secrets.token_hex(32))' > password
        chmod 755 .
        umask 077
        echo "*:*:*:*:$$(cat password)" > pgpass
    volumes: ["password:/run/netmesh"]
    network_mode: none

  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17}
    user: postgres
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_signal: SIGINT
    environment:
      POSTGRES_USER: genesis
      POSTGRES_PASSWORD_FILE: /run/secrets/database/password
      # The authority needs text to sort by code point.
      POSTGRES_INITDB_ARGS: --locale=C --encoding=UTF8
    volumes: ["postgres:/var/lib/postgresql/data", "password:/run/secrets/database:ro"]
    tmpfs: ["/tmp:mode=1777", "/var/run/postgresql:mode=1777"]
    networks: [database]
    healthcheck:
      # Over TCP, because the image's set-up runs a server of its own on the Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, genesis]
      interval: 1s
      retries: 60
    depends_on:
      password: {condition: service_completed_successfully}

  # The only container that sees the root key and the operator's key.
  init:
    extends: {file: base.yaml, service: task}
    image: *image
    command: >-
      genesis authority init --bootstrap-out /run/netmesh
      --url ${AUTHORITY_URL:-https://localhost:8443}
      --tls-name authority --tls-name authority-1 --tls-name authority-2
    environment: *database
    volumes:
      - authority:/var/lib/netmesh
      - bootstrap:/run/netmesh
      - password:/run/secrets/database:ro
    networks: [database]
    depends_on:
      postgres: {condition: service_healthy}

  authority-1:
    <<: *replica
    extends: {file: base.yaml, service: node}
    build: {target: genesis-authority}
    ports: ["${AUTHORITY_IP:-127.0.0.1}:8443:8443"]

  authority-2:
    <<: *replica
    extends: {file: base.yaml, service: hardened}
    ports: ["${AUTHORITY_IP:-127.0.0.1}:8444:8443"]

networks:
  database:
    internal: true

volumes:
  authority:
  bootstrap:
  password:
  postgres:
