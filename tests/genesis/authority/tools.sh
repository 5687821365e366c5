#!/usr/bin/env bash
# Put PostgreSQL into the checkout, from conda-forge, unless this machine has Debian's.
set -euo pipefail
prefix=$PWD/.venv-tools/postgresql

if compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; then
    mkdir -p "$prefix"
elif type micromamba >/dev/null 2>&1; then
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge 'postgresql=17' >&2
else
    echo "tools: the tests of the Genesis authority need micromamba, or Debian's postgresql" >&2
    exit 1
fi
touch "$prefix/.ready"
