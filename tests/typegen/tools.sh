#!/usr/bin/env bash
# Put `node` and `tsc` into the checkout, from conda-forge, or else with this machine's npm.
set -euo pipefail
prefix=$PWD/.venv-tools/typescript

if type micromamba >/dev/null 2>&1; then
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge \
        'typescript=5.9' 'nodejs>=20.16' >&2
elif type npm >/dev/null 2>&1; then
    npm install --silent --global --prefix "$prefix" typescript@5.9 >&2
    ln -sf "$(command -v node)" "$prefix/bin/node"
else
    echo "tools: the tests of TypeScript bindings need micromamba or npm" >&2
    exit 1
fi
# conda-forge's launcher works only in an activated environment.
ln -sf ../lib/node_modules/typescript/bin/tsc "$prefix/bin/tsc"
touch "$prefix/.ready"
