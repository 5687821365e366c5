"""`wrap --owner-root`, and the chains that it admits."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netmesh import Identity
from netmesh.authority.delegation import SUBJECT_REVOKED, Delegation, DelegationChain
from netmesh.base.errors import CredentialError
from netmesh_harness import until
from tests.cli.nodes import refused
from tests.support.mcp import text_of

ROOT, MIDDLE, LEAF = KEYS = [Identity.generate() for _ in range(3)]


def link(issuer, subject, depth=0, window=(0, 9), generation=0):
    terms = {"depth": depth, "not_before": window[0], "not_after": window[1]}
    names = {"issuer": issuer.entity_id, "subject": subject.entity_id}
    return Delegation(generation=generation, **names, **terms).signed_by(issuer)


windows = st.tuples(st.integers(0, 2), st.integers(3, 5))


@given(st.integers(0, 2), st.integers(0, 2), windows, windows, st.sampled_from(KEYS))
def test_passing_on_never_widens(most, depth, life, own_life, signer):
    chain = DelegationChain((link(ROOT, MIDDLE, most, life), link(signer, LEAF, depth, own_life)))
    if signer is MIDDLE and depth < most and life[0] <= own_life[0] and own_life[1] <= life[1]:
        assert DelegationChain.decode(chain.encode()) == chain
    else:
        with pytest.raises(CredentialError):
            DelegationChain.decode(chain.encode())


@pytest.mark.parametrize(
    ("who", "floor", "is_dead"),
    [(ROOT, 1, False), (ROOT, 2, True), (MIDDLE, 1, True), (LEAF, 5, False)]
    + [(who, SUBJECT_REVOKED, True) for who in KEYS],
)
def test_a_floor_ends_what_hangs_from_it(who, floor, is_dead):
    chain = DelegationChain((link(ROOT, MIDDLE, 1, generation=1), link(MIDDLE, LEAF)))
    assert chain.is_revoked({who.entity_id: floor}) == is_dead


def test_a_delegate_calls_until_its_issuer_is_revoked(bridge):
    cli = bridge.cli
    root, laptop, agent = (bridge.identity(n).entity_id.hex() for n in ("root", "laptop", "agent"))

    def delegate(subject, issuer, out, *flags):
        line = ("identity", "delegate", subject, "--issuer-identity", f"{issuer}.toml")
        return cli.run(*line, "--out", out, *flags)

    assert delegate(laptop, "root", "laptop.json", "--depth", "1", "--ttl", "1h").code == 0
    issued = delegate(agent, "laptop", "agent.json", "--parent", "laptop.json").json()
    assert (issued["root_hex"], issued["not_after"] <= time.time() + 3600) == (root, True)
    refused(delegate(root, "agent", "more.json", "--parent", "agent.json"), 2, "further than")
    refused(delegate(agent, "laptop", "rootless.json", "--ttl", "0s"), 2, "--ttl is from")
    assert delegate(agent, "laptop", "rootless.json", "--ttl", "730d").code == 0

    provider = bridge.wrap("--owner-root", root, allow=())
    assert provider.wrapped["delegation_root"] == root
    call = ("call", provider.cap("echo"), "--args", '{"message": "hi"}', "--delegation")
    assert cli.run(*call, "rootless.json", *bridge.flags("agent", provider)).code == 5
    refused(cli.run(*call, "agent.json", *bridge.flags("thief", provider)), 2, "another identity")
    assert provider.invocations() == []

    bridge.pins.approve(provider.cap("sleep"))
    host = bridge.serve(provider, "--delegation", "agent.json", identity="agent")
    running = host.begin_invoke(provider.cap("sleep"), seconds=600)
    until(provider.invocations)
    cli.json("identity", "revoke", laptop)
    assert "denied" in text_of(host.answer(running)["result"])
    assert cli.run(*call, "agent.json", *bridge.flags("agent", provider)).code == 5
    assert cli.run(*call, "laptop.json", *bridge.flags("laptop", provider)).code == 0
    assert len(provider.invocations()) == 2
