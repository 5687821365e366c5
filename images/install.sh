#!/bin/sh
# Install what the group $1 adds to the environment. Further arguments are pip's.
set -eu
python3 images/requirements.py "$1" >/tmp/requirements.txt
shift
exec /opt/pip/bin/pip --python /opt/netmesh/venv/bin/python install "$@" \
    --no-warn-script-location --constraint constraints.txt --requirement /tmp/requirements.txt
