#!/bin/sh
# Put in /layer what the extra $1 adds to the environment. pip would compile it on one core.
set -eu
sh images/install.sh "$1" --root /layer --no-compile
# Libraries' own tests come with sample private keys, which scanners report.
find /layer -type d -name tests -prune -exec rm -r {} +
sh images/compile.sh
