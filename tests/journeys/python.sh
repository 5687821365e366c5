#!/usr/bin/env bash
# Print an interpreter of the version $1, such as 3.11: from pyenv, or else from conda-forge.
set -euo pipefail

for python in "${PYENV_ROOT:-$HOME/.pyenv}"/versions/"$1".*/bin/python; do
    [ -x "$python" ] && echo "$python" && exit
done
prefix=$PWD/.venv-conda-$1
exec 9<"$0"
flock 9
[ -x "$prefix/bin/python" ] ||
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "python=$1" >&2
echo "$prefix/bin/python"
