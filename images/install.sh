#!/bin/sh
# Install what the named groups add to the environment under the directory $1, for a stage to copy.
set -eu
root=$1
shift
python3 images/requirements.py "$@" >/tmp/requirements.txt
exec /opt/pip/bin/pip --python /opt/netmesh/venv/bin/python install --root "$root" \
    --no-warn-script-location --constraint constraints.txt --requirement /tmp/requirements.txt
