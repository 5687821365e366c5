#!/bin/sh
# Compile what has been installed below /layer, in the way that images/slim does.
exec python3 -m compileall -q -j 0 --invalidation-mode unchecked-hash -s /layer -p / \
    /layer/opt/netmesh/venv/lib
