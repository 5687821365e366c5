#!/usr/bin/env bash
# Build netmesh/NAME:latest for each NAME: a stage of the Dockerfile, or a directory of examples/.
# The names `base` and `postgres` make the offline stand-ins for official images, and `chosen-base`
# gets and prints the base that builds use.
# images.mk runs this from the root of the repository.
set -euo pipefail

OFFICIAL=$(sed -n 's/^ARG BASE_IMAGE=//p' images/Dockerfile)
OFFLINE=netmesh/base:offline
OFFLINE_BUILDER=netmesh/builder:offline
OFFLINE_POSTGRES=netmesh/postgres:offline

fail() {
    echo "images: $*" >&2
    exit 1
}

have() {
    docker image inspect "$1" >/dev/null 2>&1
}

obtain() {
    have "$1" || timeout 300 docker pull --quiet "$1" >/dev/null 2>&1
}

make_offline_base() {
    have "$OFFLINE" && return
    echo "images: making $OFFLINE" >&2
    bash images/offline-base.sh "$OFFLINE" >&2
}

choose_base() {
    if [ -n "${BASE_IMAGE-}" ]; then
        echo "$BASE_IMAGE"
    elif have "$OFFICIAL" || { ! have "$OFFLINE" && obtain "$OFFICIAL"; }; then
        echo "$OFFICIAL"
    else
        echo "$OFFLINE"
    fi
}

get_base() {
    base=$(choose_base)
    if [ "$base" = "$OFFLINE" ]; then
        make_offline_base
    else
        obtain "$base" || fail "cannot pull $base; check its name, or pass BASE_IMAGE=$OFFLINE"
    fi
}

prepare() {
    options=()
    if [ "$base" = "$OFFLINE" ]; then
        bash images/offline-builder.sh "$OFFLINE" "$OFFLINE_BUILDER"
        options=(--network none --build-arg "BUILDER_IMAGE=$OFFLINE_BUILDER")
    fi
}

build() {
    local log source=("examples/$1")
    [ -f "examples/$1/Dockerfile" ] ||
        source=(--file images/Dockerfile --target "$1" --build-arg "BASE_IMAGE=$base" .)
    log=$(docker build --force-rm --tag "netmesh/$1:unlabelled" "${options[@]}" "${source[@]}" \
        2>&1) || fail "netmesh/$1 did not build:"$'\n'"$log"
}

# Without BuildKit, each --label would be a step, and on some storage a step reads the whole image.
tag() {
    local log label=org.opencontainers.image
    log=$(docker build --force-rm --tag "netmesh/$1:latest" - 2>&1 <<DOCKERFILE
FROM netmesh/$1:unlabelled
LABEL $label.base.name="$base" \\
    $label.version="$(sed -n 's/^version = "\(.*\)"$/\1/p' pyproject.toml)" \\
    $label.revision="$(git rev-parse HEAD 2>/dev/null || true)"
DOCKERFILE
    ) || fail "netmesh/$1 could not be labelled:"$'\n'"$log"
    # With --force the tag goes even while a container uses the image, and nothing else does.
    docker rmi --force --no-prune "netmesh/$1:unlabelled" >/dev/null
    echo "netmesh/$1:latest"
}

type docker >/dev/null 2>&1 || fail "docker is not installed; install Docker Engine 20.10 or newer"
docker version >/dev/null 2>&1 ||
    fail "no Docker engine answers; start it, or check DOCKER_HOST and your access to its socket"

# Tags belong to the engine, so builds take turns even across checkouts.
exec 9>>"/tmp/netmesh-images-$(id -u).lock"
flock 9

if [ "$*" = base ]; then
    make_offline_base
    exit
fi
if [ "$*" = postgres ]; then
    have "$OFFLINE_POSTGRES" || bash images/offline-postgres.sh "$OFFLINE_POSTGRES"
    exit
fi
get_base
if [ "$*" = chosen-base ]; then
    echo "$base"
    exit
fi
prepare
for name; do
    build "$name"
    tag "$name" &
    tagging+=($!)
done
for each in "${tagging[@]}"; do
    wait "$each"
done
