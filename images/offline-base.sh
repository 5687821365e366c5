#!/usr/bin/env bash
# Make a stand-in for the official slim Python image from Debian's packages, and tag it as $1.
set -euo pipefail

fail() {
    echo "images: $*" >&2
    exit 1
}

type apt-get >/dev/null 2>&1 ||
    fail "the offline base needs apt; load a Debian image with Python and pass BASE_IMAGE=NAME"
if ! type mmdebstrap >/dev/null 2>&1; then
    [ "$(id -u)" = 0 ] || fail "the offline base needs mmdebstrap; run: sudo apt-get install mmdebstrap"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq mmdebstrap debian-archive-keyring
fi

# shellcheck disable=SC2016  # The fields are apt's.
mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --no-release-info --format '$(REPO_URI)' |
    awk '/\/debian\/?$/ && !found++')}
[ -n "$mirror" ] || fail "apt's sources name no Debian mirror; pass DEBIAN_MIRROR=URL"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
apt-config dump --no-empty Acquire::http Acquire::https >"$work/apt.conf"

# Nothing of this machine stays in the image. Like the official one, it has no manuals or bytecode.
# shellcheck disable=SC2016  # mmdebstrap passes the root directory to a hook as $1.
mmdebstrap --quiet --variant=minbase --include=python3,python3-venv,ca-certificates \
    --aptopt="$work/apt.conf" \
    --customize-hook='cd "$1" &&
        rm -rf etc/apt/sources.list etc/apt/sources.list.d/* etc/apt/apt.conf.d/99mmdebstrap \
            etc/hostname etc/resolv.conf var/lib/apt/lists/*_* var/log/apt var/log/*.log \
            usr/share/info/* usr/share/locale/* usr/share/man/* &&
        find usr/share/doc ! -type d ! -name copyright -delete &&
        find usr -name __pycache__ -prune -exec rm -r {} +' \
    trixie "$work/root.tar" "$mirror"
docker import --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' \
    --change 'CMD ["python3"]' - "$1" <"$work/root.tar" >/dev/null
