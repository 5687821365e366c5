"""What a role's container holds at one moment."""

import time

import msgspec
from prometheus_client.parser import text_string_to_metric_families

from loadtests.soak.deployment import Deployment

# Only the descendants of process 1 count: this script and the health check are none.
_SCRIPT = r"""
shopt -s nullglob
metrics=/dev/tcp/127.0.0.1/$NET_MESH_METRICS_PORT
for _ in {1..250}; do (: <>$metrics) 2>/dev/null && break || sleep 0.1; done
memory=0 descriptors=0 threads=0
count() {
    local key value rest open=(/proc/$1/fd/*) child
    descriptors=$((descriptors + ${#open[@]}))
    while read -r key value rest; do
        case $key in
        RssAnon: | VmSwap:) memory=$((memory + value * 1024)) ;;
        Threads:) threads=$((threads + value)) ;;
        esac
    done </proc/$1/status
    for child in $(grep -lsx "PPid:.$1" /proc/[0-9]*/status | cut -d/ -f3); do count $child; done
}
count 1
size() { find ~ -type f "$@" -printf '%s\n' 2>/dev/null | paste -sd+ | sed 's/^$/0/'; }
logs=(-name 'mcp-calls.jsonl*' -o -name '*-wal')
echo $memory $descriptors $threads $(($(size ! \( "${logs[@]}" \)))) $(($(size \( "${logs[@]}" \))))
exec 3<>$metrics
printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3
sed '1,/^\r$/d' <&3
"""


class Sample(msgspec.Struct, frozen=True):
    role: str
    life: str
    """When its container last started."""
    at: float
    memory: int
    descriptors: int
    threads: int
    disk: int
    """Without the logs."""
    logs: int
    """Files that fill up to a bound: the call log, and SQLite's write-ahead logs."""
    tasks: int
    handshakes: int


def sample(deployment: Deployment, role: str) -> Sample:
    counts, _, page = deployment.shell(role, _SCRIPT).partition("\n")
    metrics = {
        each.name: int(each.value)
        for family in text_string_to_metric_families(page)
        for each in family.samples
    }
    return Sample(
        role,
        deployment.inspect(role)["State"]["StartedAt"],
        time.time(),
        *map(int, counts.split()),
        tasks=metrics["netmesh_tasks"],
        handshakes=metrics.get("netmesh_handshakes_total", 0),  # A relay makes none.
    )
