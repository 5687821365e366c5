"""The supervisor as a function."""

import copy

from hypothesis import given
from hypothesis import strategies as st

from netmesh.services.operations.model import (
    Chain,
    Desired,
    Migration,
    NodeState,
    Observed,
    Report,
    Seen,
)
from netmesh.services.operations.supervisor import MOST_AT_ONCE, Cancel, Copy, Release, decide

NOW = 10**6
nodes = st.sets(st.integers(1, 6))


def mesh(copies, holding, *, offline=(), cordoned=(), drained=(), chains=1):
    states = {n: NodeState(0, n in cordoned, 1 if n in drained else None) for n in range(1, 7)}
    kept = {c: Chain("00", "blob", 1, copies, set(holding), audience=None) for c in range(chains)}
    seen = {
        n: Seen(b"", Report(replicas=frozenset(kept if n in holding else ()))) for n in range(1, 7)
    }
    for node in offline:
        seen[node].gone_at_ms = 0
    return Desired(states, kept), Observed(seen)


@given(st.integers(1, 5), nodes, nodes, nodes, nodes)
def test_no_step_endangers_a_chain_or_breaks_a_cordon(copies, holding, offline, cordoned, drained):
    state = mesh(copies, holding, offline=offline, cordoned=cordoned, drained=drained)
    before = copy.deepcopy(state)
    steps = decide(*state, NOW)
    assert state == before

    staying = holding - offline - drained
    released = {step.node for step in steps if isinstance(step, Release)}
    assert not released or len(staying - released) == copies
    free = set(range(1, 7)) - holding - offline - cordoned - drained
    made = [step for step in steps if isinstance(step, Copy)]
    assert all(step.source in holding - offline and step.target in free for step in made)
    possible = min(copies - len(staying), len(free), MOST_AT_ONCE * len(holding - offline))
    assert len({step.target for step in made}) == max(possible, 0)

    state[0].frozen_until_ms = NOW + 1
    assert decide(*state, NOW) == []


def test_a_node_that_was_not_given_a_chain_is_not_believed_to_hold_it():
    desired, observed = mesh(1, {1, 6})
    desired.chains[0].placed = {6}
    assert decide(desired, observed, NOW) == []


def test_many_chains_spread_and_take_turns():
    steps = decide(*mesh(2, {1}, chains=50), NOW)
    assert len({step.target for step in steps}) == len(steps) == MOST_AT_ONCE


def test_a_source_that_lets_go_loses_its_migrations_in_the_same_pass():
    desired, observed = mesh(3, {1, 2})
    observed.migrations[9] = Migration(0, 1, 3, NOW)
    assert decide(desired, observed, NOW) == []
    desired.chains[0].barred[1] = "evicted"
    assert decide(desired, observed, NOW) == [Release(0, 1, discard=True), Cancel(9)]
