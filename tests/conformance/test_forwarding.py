"""Both programs write the same forwarding policy, and each reads the other's."""

import json

import pytest

from tests.conformance.sides import ordered

pytestmark = pytest.mark.conformance


def test_a_session_prints_and_stores_the_same_bytes(sides):
    for line in [
        "enable",
        "allow z --header X-Key --provider 12 --provider org:a --capability g.* --purpose é",
        "allow cookie --header Cookie --force",
        "allow gone --header X-Key",
        "rm gone",
        "rm gone",
        "audit",
    ]:
        original, ours = sides.run(f"forwarding {line} --store policy.json")
        assert (ours.code, ours.out) == (0, original.out), line
    original, ours = ((side.home / "policy.json").read_bytes() for side in sides)
    assert ours == original


def test_plain_headers_survive_a_change(sides):
    plain = {"x-trace": {"allow": {"providers": "any", "capabilities": ["*"]}}}
    policy = {"schema_version": 1, "forwarding": {"enabled": True, "plain_headers": plain}}
    sides.write("policy.json", json.dumps(policy))
    for line in ("disable", "audit"):
        original, ours = sides.json(f"forwarding {line} --store policy.json")
        assert ordered(ours) == ordered(original)
    assert ours["plain_grants"]


def test_inspection_names_the_same_store(sides):
    reports = sides.json("forwarding allow t --header x --inspect-target")
    original, ours = (ordered(each, wording=["reason"]) for each in reports)
    assert ours == original


@pytest.mark.parametrize(
    ("line", "codes"),
    [
        ("allow t --header x --any-provider", [2, 2]),
        ("allow t --header Cookie", [2, 2]),
        ("allow t --header Connection", [2, 2]),
        ("allow T --header x", [2, 2]),
        ("audit --store corrupt", [1, 1]),
        ("allow t --header Host", [0, 2]),
    ],
)
def test_refusals(sides, line, codes):
    sides.write("corrupt", "{ [")
    assert sides.codes(f"forwarding {line}") == codes
