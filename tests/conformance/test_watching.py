"""Where the two agree on tails and aggregators."""

import signal
from subprocess import TimeoutExpired

import pytest

from tests.conformance.sides import PEER, ordered

pytestmark = pytest.mark.conformance

SHAPE = "--name a --template b --replica-count"
TEMPORARY = ["log tail", "failures tail", "aggregator inspect", "aggregator ls"]


@pytest.mark.parametrize("line", ["aggregator inspect", "aggregator ls", "peer ls"])
def test_temporary_views_are_the_same(sides, line):
    original, ours = sides.json(f"{line} --local")
    assert ordered(original) == ordered(ours)


@pytest.mark.parametrize(
    "line",
    [
        "log tail -f --min-level warning --daemon 0x1 --node-filter 2 --since 3",
        "failures tail --since-seq 3 --node 5",
    ],
)
def test_a_temporary_tail_is_silent_until_sigint_and_then_succeeds(sides, line):
    for side in sides:
        with side.start(*line.split(), "--local", "--quiet") as tail:
            try:
                assert "does not inspect a running node" in tail.stderr.readline()
                with pytest.raises(TimeoutExpired):
                    tail.wait(2)
                tail.send_signal(signal.SIGINT)
                assert (tail.wait(30), tail.stdout.read()) == (0, "")
            finally:
                tail.kill()


@pytest.mark.parametrize(
    "line",
    [
        *(f"{each} --local" for each in TEMPORARY),
        "log tail --local --identity provider.toml --node 5",
        f"aggregator ls {PEER}",
        f"aggregator query 5 --kind 0x3 --fresh {PEER}",
        f"aggregator spawn {SHAPE} 2 {PEER} --identity provider.toml",
        f"aggregator scale {SHAPE} 2 {PEER}",
    ],
)
def test_inspection(sides, line):
    reports = sides.with_identities().json(f"{line} --inspect-target")
    original, ours = (dict(ordered(each, wording=["reason"])) for each in reports)
    assert original == {key: ours.get(key) for key in original}


@pytest.mark.parametrize(
    ("line", "code"),
    [
        *((each, 2) for each in TEMPORARY),
        ("log tail --local --min-level fatal", 2),
        ("log tail --local --daemon x", 2),
        ("log tail --local --node-filter x", 2),
        ("failures tail --local --since-seq x", 2),
        ("aggregator ls --remote", 2),
        ("aggregator ls --local --remote", 2),
        (f"aggregator ls --local {PEER}", 2),
        ("aggregator ls --node-addr 127.0.0.1:7", 2),
        ("aggregator query 4 --kind 1", 2),
        ("aggregator query 4 --kind 1 --local", 2),
        (f"aggregator query 4 --kind 70000 {PEER}", 2),
        (f"aggregator spawn {SHAPE} 0 {PEER}", 2),
        (f"aggregator scale {SHAPE} 0 {PEER}", 2),
        (f"aggregator ls --timeout 200ms {PEER}", 7),
        (f"aggregator spawn {SHAPE} 1 --timeout 200ms {PEER}", 7),
    ],
)
def test_refusals(sides, line, code):
    assert [result[:2] for result in sides.run(line)] == [(code, "")] * 2
