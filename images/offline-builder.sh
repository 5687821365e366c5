#!/usr/bin/env bash
# Add to the image $1 every wheel that a build installs, fetched by this machine, and tag it as $2.
# pip in the result uses those wheels and no index. BIN holds the project's python and uv.
set -euo pipefail
base=$1
builder=$2
legacy=examples/three-servers/legacy.txt

"${MAKE:-make}" --silent --no-print-directory setup
groups=(build runtime anchor genesis loadtest)
wanted=$("$BIN/python" images/requirements.py "${groups[@]}" && cat examples/*/requirements.txt)
inputs=$({
    docker image inspect --format '{{.Id}}' "$base"
    cat - constraints.txt "$legacy" "$0" <<<"$wanted"
} | sha256sum | cut -d ' ' -f 1)
built=$(docker image inspect --format '{{index .Config.Labels "netmesh.inputs"}}' "$builder" \
    2>/dev/null) || true
[ "$built" != "$inputs" ] || exit 0

echo "images: fetching wheels for $builder" >&2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
python=$(docker run --rm --network none "$base" python3 -c \
    'import platform; print(platform.python_version())')
# uv resolves for the image's Python. pip would judge markers by its own.
resolve() {
    "$BIN/uv" pip compile --quiet --system-certs --python "$BIN/python" --python-version "$python" \
        --no-header --no-annotate "$@"
}
download() {
    # pip fetches one wheel at a time.
    xargs --delimiter '\n' --max-args 40 --max-procs 4 "$BIN/python" -m pip download --quiet \
        --no-deps --only-binary :all: --python-version "$python" --dest "$work/wheels"
}
resolve --constraint constraints.txt - <<<"$wanted" | tee "$work/pins.txt" | download
grep -v '^mcp==' constraints.txt >"$work/constraints.txt"
resolve --constraint "$work/constraints.txt" "$legacy" | grep -vxFf "$work/pins.txt" | download
cat >"$work/Dockerfile" <<DOCKERFILE
FROM $base
COPY wheels /wheels
ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels
DOCKERFILE
docker build --quiet --label "netmesh.inputs=$inputs" --tag "$builder" "$work" >/dev/null
