"""The temporary supervisor and `--dry-run` print what the original's do."""

import signal

import pytest

from netmesh_harness import until
from tests.conformance.sides import ordered

pytestmark = pytest.mark.conformance

LOCAL = "--local --identity provider.toml"
ADMIN = [
    "drain 5 --drain-for 1500ms",
    "enter-maintenance 0x5",
    "enter-maintenance 5 --drain-for 2m",
    "drop-replicas 5 --chain 1 0x2 --chain 1",
    *(f"{verb} 5" for verb in ("exit-maintenance", "cordon", "uncordon", "invalidate-placement")),
    *(f"{verb} {2**64 - 1}" for verb in ("restart-all-daemons", "clear-avoid-list")),
]
ICE = [
    "freeze-cluster --ttl 1500ms",
    "thaw-cluster",
    *(f"flush-avoid-lists --scope {scope}" for scope in ("global", "local:4", "on-peer:0x7")),
    "force-evict-replica 3 4",
    "force-restart-daemon 3 --name x",
    "force-cutover 3 4",
    "kill-migration 3",
]
READS = ["snapshot get", "snapshot status", "daemon ls", "audit recent -n 5 --force-only --since 2"]
OF_THE_MOMENT = ("committed_at_ms", "issued_at_ms", "blast_hash", "runtime_epoch_id")


@pytest.fixture(scope="module")
def sides(make_sides):
    return make_sides().with_identities()


@pytest.mark.parametrize(
    "line",
    [
        *(f"admin {verb} {flags}" for verb in ADMIN for flags in ("--dry-run", LOCAL)),
        *(f"ice {verb} {LOCAL} --yes" for verb in ICE),
        f"ice {ICE[0]} {LOCAL} --dry-run",
        *(f"{read} --local" for read in READS),
    ],
)
def test_the_same_output(sides, line):
    results = sides.run(line)
    original, ours = (ordered(each.json(), wording=OF_THE_MOMENT) for each in results)
    assert ours == original
    assert len({"temporary supervisor" in each.err for each in results}) == 1


@pytest.mark.parametrize(
    "line",
    [
        f"admin cordon 5 {LOCAL} --supervisor-node 9",
        f"ice {ICE[1]} {LOCAL}",
        *(f"{read} {LOCAL} --node 9" for read in ("snapshot get", "audit stream")),
    ],
)
def test_the_same_inspection(sides, line):
    original, ours = sides.json(f"{line} --inspect-target")
    assert ours == original


@pytest.mark.parametrize(
    ("line", "code"),
    [
        *((line, 2) for line in (*READS, "audit stream", "admin cordon 5", "ice thaw-cluster")),
        ("admin cordon 5 --local", 2),
        ("admin cordon name --dry-run", 2),
        ("admin drain 5 --drain-for soon --dry-run", 2),
        ("admin cordon 5 --dry-run --inspect-target", 2),
        ("ice thaw-cluster --local --dry-run", 2),
        (f"ice flush-avoid-lists --scope bad {LOCAL} --yes", 2),
        (f"ice thaw-cluster {LOCAL} --yes --sig nonsense", 2),
        (f"ice thaw-cluster {LOCAL}", 8),
    ],
)
def test_the_same_refusal(sides, line, code):
    assert [result[:2] for result in sides.run(line)] == [(code, "")] * 2


def test_only_the_original_takes_a_signature_of_zeros(sides):
    zeros = f'{{"operator_id":7,"signature_hex":"{"0" * 128}"}}'
    assert sides.codes(f"ice thaw-cluster {LOCAL} --yes --sig {zeros}") == [0, 5]


def test_a_stream_is_empty_and_ends_well_on_a_signal(sides):
    def catches_the_signal():
        with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
            fields = dict(line.split(":", 1) for line in status)
        return int(fields["SigCgt"], 16) & 1 << signal.SIGINT - 1 and "S" in fields["State"]

    for side in sides:
        with side.start("audit", "stream", *LOCAL.split()) as process:
            assert "temporary supervisor" in process.stderr.readline()
            until(catches_the_signal)
            process.send_signal(signal.SIGINT)
            assert (process.communicate()[0], process.returncode) == ("", 0)
