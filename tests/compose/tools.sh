#!/usr/bin/env bash
# Run a command with `docker compose`, promtool and actionlint at hand. What the machine lacks is
# unpacked into the checkout: Compose and actionlint from conda-forge, and promtool from Debian.
set -euo pipefail
tools=$PWD/.venv-tools

fail() {
    echo "tools: $*" >&2
    exit 1
}

if ! docker compose version >/dev/null 2>&1; then
    export DOCKER_CONFIG=$tools/docker
    if [ ! -x "$DOCKER_CONFIG/cli-plugins/docker-compose" ]; then
        type micromamba >/dev/null 2>&1 || fail "install the Docker Compose plugin, or micromamba"
        # Compose 5 builds only with buildx, and Engine 20.10 comes without.
        micromamba create --quiet --yes --prefix "$tools/compose" --channel conda-forge \
            'docker-compose=2.40' >&2
        mkdir -p "$DOCKER_CONFIG/cli-plugins"
        ln -sf ../../compose/bin/docker-compose "$DOCKER_CONFIG/cli-plugins/"
    fi
    export DOCKER_BUILDKIT=0
fi

export PATH=$PATH:$tools/prometheus/usr/bin
if ! type promtool >/dev/null 2>&1; then
    type apt-get >/dev/null 2>&1 || fail "install promtool, which comes with Prometheus"
    mkdir -p "$tools/prometheus"
    (
        cd "$tools/prometheus"
        # Debian 13 gave it a package of its own.
        fetch() { apt-get download -qq promtool || apt-get download -qq prometheus; }
        fetch 2>/dev/null || { apt-get update -qq && fetch; }
        dpkg-deb --fsys-tarfile ./*.deb | tar --extract ./usr/bin/promtool
        rm ./*.deb
    )
fi

export PATH=$PATH:$tools/actionlint/bin
if ! type actionlint >/dev/null 2>&1; then
    type micromamba >/dev/null 2>&1 || fail "install actionlint, or micromamba"
    micromamba create --quiet --yes --prefix "$tools/actionlint" --channel conda-forge \
        actionlint shellcheck >&2
fi

exec "$@"
