#!/bin/sh
# Write the completions and the manual page below $1, where netmesh has just been installed.
set -eu
PYTHONPATH=$(echo "$1"/opt/netmesh/venv/lib/python*/site-packages)
export PYTHONPATH
share=$1/usr/local/share

write() {
    file=$share/$1
    shift
    mkdir -p "${file%/*}"
    /opt/netmesh/venv/bin/python -B -m netmesh "$@" >"$file"
}

write bash-completion/completions/net-mesh completion bash
write zsh/site-functions/_net-mesh completion zsh
write fish/vendor_completions.d/net-mesh.fish completion fish
write man/man1/net-mesh.1 man
gzip -9 --no-name "$share/man/man1/net-mesh.1"
