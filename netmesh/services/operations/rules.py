"""Whether a proposal may be committed, and what its action then changes. No I/O."""

import contextlib
import math
from collections.abc import Sequence

from netmesh.base import ids
from netmesh.base.errors import UsageError
from netmesh.base.ids import format_id
from netmesh.services.operations import actions
from netmesh.services.operations.actions import MAX_AUDIENCE, MAX_CHAINS, Action, Forced, node_of
from netmesh.services.operations.blast import simulate
from netmesh.services.operations.model import Audience, Chain, Desired, NodeState, Observed
from netmesh.services.operations.proposal import VERSION, Policy, Proposal
from netmesh.services.operations.refusals import Refusal

USUAL_DRAIN_MS = 600_000
_WHOLE_MESH = 0


def require_allowed(
    proposal: Proposal,
    signers: Sequence[int],
    policy: Policy,
    desired: Desired,
    observed: Observed,
    now_ms: int,
) -> None:
    action = proposal.action
    needed = policy.threshold if isinstance(action, Forced) else 1
    if proposal.version != VERSION:
        raise Refusal("impossible", "the proposal is from another version of net-mesh")
    if len(signers) < needed:
        raise Refusal(
            "too_few_signatures",
            f"this needs the signatures of {needed} operators, and has {len(signers)}; write a "
            "file with --propose, have others run `net-mesh ice sign` on it, and pass --sig",
        )
    proposal.require_current(now_ms)
    if not isinstance(action, Forced):
        if now_ms < desired.frozen_until_ms:
            left = math.ceil((desired.frozen_until_ms - now_ms) / 1000)
            raise Refusal(
                "frozen", f"the mesh is frozen for {left} s more; `ice thaw-cluster` ends that"
            )
        return
    if proposal.blast is None:
        raise Refusal("not_simulated", "a forced action needs a preview")
    if growth := simulate(action, desired, observed, now_ms).growth_since(proposal.blast):
        more = "; ".join(f"{name}: {new[:5]}" for name, new in growth.items())
        raise Refusal(
            "blast_radius_grew", f"the blast radius has grown ({more}); preview the action again"
        )
    last = desired.forced_at_ms.get(_cooling(action))
    wait = 0 if last is None else last + policy.cooldown_ms - now_ms
    if 0 < wait <= policy.cooldown_ms and not isinstance(action, actions.ThawCluster):
        raise Refusal(
            "cooldown",
            f"a forced action has just been committed; try again in {math.ceil(wait / 1000)} s",
        )


def resolve(text: str, observed: Observed) -> int:
    """The node with this id, entity id or name."""
    with contextlib.suppress(UsageError):
        return ids.parse_id(text, "")
    with contextlib.suppress(UsageError):
        return ids.node_id(ids.parse_hex(text, ""))
    for node, name in observed.names.items():
        if name and name == text.strip().lower():
            return node
    raise Refusal("unknown", f"this mesh has no node called {text[:64]!r}; see `member ls`")


def require_known(node: int, observed: Observed) -> None:
    if node not in observed.names and node not in observed.nodes:
        raise Refusal("unknown", f"this mesh has no node {format_id(node)}; see `member ls`")


def require_possible(action: Action, desired: Desired, observed: Observed) -> None:
    """On a live mesh, what the action names must exist."""
    if (node := node_of(action)) is not None:
        require_known(node, observed)
    match action:
        case actions.DropReplicas(node, chains):
            for number in chains:
                _require_droppable(number, _kept(number, desired), node, observed)
        case actions.RestartAllDaemons(node):
            _require_in_service(node, desired, observed)
        case actions.ForceEvictReplica(number, _):
            _kept(number, desired)
        case actions.ForceCutover(number, node):
            chain = _kept(number, desired)
            _require_in_service(node, desired, observed)
            if not observed.may_have(node, chain):
                raise Refusal(
                    "impossible",
                    f"{format_id(node)} may not have that content; `transfer keep --on` allows it",
                )
        case actions.ForceRestartDaemon(number, name):
            found = observed.daemon(number)
            if found is None or found[1].name != name:
                raise Refusal("unknown", f"no daemon {number} is called {name!r}; see `daemon ls`")
            _require_in_service(found[0], desired, observed)
        case actions.KillMigration(number) if number not in observed.migrations:
            raise Refusal("unknown", f"no migration {number} is in flight; see `snapshot get`")
        case actions.Keep():
            _require_keepable(action, desired)
            _require_room(action, _audience(action, desired, observed))


def apply(
    action: Action, commit: int, desired: Desired, observed: Observed, now_ms: int
) -> int | None:
    """Change `desired`. Return the node that has to act, if one has."""
    node = node_of(action)
    if isinstance(action, Forced) and not isinstance(action, actions.ThawCluster):
        desired.forced_at_ms[_cooling(action)] = now_ms
    match action:
        case actions.FreezeCluster(ttl_ms):
            desired.frozen_until_ms = now_ms + ttl_ms
        case actions.ThawCluster():
            desired.frozen_until_ms = 0
        case actions.Keep():
            node = _keep(action, _audience(action, desired, observed), desired)
        case actions.ForceRestartDaemon(number, name) if found := observed.daemon(number):
            node = found[0]
            desired.nodes.setdefault(node, NodeState()).restarts[name] = commit
        case actions.KillMigration(number) if migration := observed.migrations.get(number):
            node = migration.target
            desired.chains[migration.chain].barred[node] = "killed"
        case actions.FlushAvoidLists() | actions.ClearAvoidList():
            node = None
        case actions.ForceEvictReplica(number, node) if chain := desired.chains.get(number):
            if node in chain.placed:
                chain.barred[node] = "evicted"
        case actions.ForceCutover(number, node) if chain := desired.chains.get(number):
            chain.pinned = node
            chain.barred.pop(node, None)
        case actions.OnNode():
            _apply_on_node(action, commit, desired, observed, now_ms)
    if node is not None:
        desired.nodes.setdefault(node, NodeState()).commit = commit
    return node


def forget_avoided(action: Action, observed: Observed) -> None:
    """Avoid lists are observed, not desired, so this follows the commit."""
    match action:
        case actions.FlushAvoidLists("global"):
            observed.avoid.clear()
        case actions.FlushAvoidLists("on-peer", peer):
            for entries in observed.avoid.values():
                entries.pop(peer, None)
        case actions.FlushAvoidLists("local", node) | actions.ClearAvoidList(node):
            observed.avoid.pop(node, None)


def _apply_on_node(
    action: actions.OnNode, commit: int, desired: Desired, observed: Observed, now_ms: int
) -> None:
    state = desired.nodes.setdefault(node := action.node, NodeState())
    match action:
        case actions.Drain(_, span) | actions.EnterMaintenance(_, span):
            state.drain_by_ms = now_ms + (USUAL_DRAIN_MS if span is None else span)
        case actions.ExitMaintenance():
            state.drain_by_ms = None
        case actions.Cordon() | actions.Uncordon():
            state.cordoned = isinstance(action, actions.Cordon)
        case actions.RestartAllDaemons() if seen := observed.nodes.get(node):
            state.restarts = {daemon.name: commit for daemon in seen.report.daemons}
        case actions.DropReplicas(_, chains):
            for number in desired.chains.keys() & chains:
                desired.chains[number].barred[node] = "dropped"
        case actions.InvalidatePlacement():
            for chain in desired.chains.values():
                chain.barred.pop(node, None)
                chain.pinned = None if chain.pinned == node else chain.pinned


def _audience(action: actions.Keep, desired: Desired, observed: Observed) -> Audience:
    """Those whom the first source's store admits, and those whom operators have named since."""
    named = {resolve(each, observed) for each in action.on}
    for node in named:
        require_known(node, observed)
    source, chain = action.source, desired.kept.get(action.chain)
    before = chain.audience if chain else source.readers if source else ()
    if before is None or action.anywhere:
        return None
    return frozenset([*before, *named, *([source.node] if source else [])])


def _keep(action: actions.Keep, audience: Audience, desired: Desired) -> int | None:
    source, chains = action.source, desired.chains
    if action.chain not in chains:
        assert source
        if len(chains) >= MAX_CHAINS:
            del chains[next(number for number, chain in chains.items() if not chain.copies)]
        chains[action.chain] = Chain(action.content, source.kind, source.size, action.copies)
    chain = chains[action.chain]
    chain.copies, chain.audience = action.copies, audience
    if not action.copies:
        chain.barred, chain.pinned = {}, None
    elif source:
        chain.placed.add(source.node)
        chain.leaving.pop(source.node, None)
        chain.barred.pop(source.node, None)
        return source.node
    return None


def _cooling(action: Action) -> int:
    return node_of(action) or _WHOLE_MESH


def _kept(number: int, desired: Desired) -> Chain:
    chain = desired.chains.get(number)
    if not (chain and chain.copies):
        raise Refusal("unknown", f"this mesh keeps no chain {number}; see `snapshot get`")
    return chain


def _require_droppable(number: int, chain: Chain, node: int, observed: Observed) -> None:
    holders, seen = observed.holders(number, chain), observed.nodes.get(node)
    if node not in chain.placed or (seen and number not in seen.report.replicas):
        raise Refusal("unknown", f"the node {format_id(node)} holds no replica of {number}")
    if all(each == node or each in chain.barred for each in holders):
        raise Refusal(
            "impossible",
            f"no other copy of {number} can be reached; `ice force-evict-replica` drops the last",
        )


def _require_in_service(node: int, desired: Desired, observed: Observed) -> None:
    if not ((seen := observed.nodes.get(node)) and seen.is_online):
        raise Refusal("unreachable", f"`net-mesh up` cannot be reached on {format_id(node)}")
    if desired.node(node).drain_by_ms is not None:
        raise Refusal("impossible", f"{format_id(node)} is drained; run `admin exit-maintenance`")


def _require_keepable(action: actions.Keep, desired: Desired) -> None:
    known = desired.chains.get(action.chain)
    if known and known.content != action.content:
        raise Refusal("impossible", f"other content has the chain id {action.chain}")
    if known and known.copies:
        return
    if not action.copies:
        raise Refusal("unknown", "this mesh does not keep that content")
    if action.source is None:
        raise Refusal(
            "unknown",
            "the node's store does not have that content; stage it there first, with "
            "`net-mesh transfer send-blob --stage` or `send-dir --stage`",
        )
    if len(desired.kept) >= MAX_CHAINS:
        raise Refusal("impossible", f"a mesh keeps at most {MAX_CHAINS} chains")


def _require_room(action: actions.Keep, audience: Audience) -> None:
    if audience is not None and len(audience) > MAX_AUDIENCE:
        raise Refusal("impossible", f"at most {MAX_AUDIENCE} nodes can be named; use --anywhere")
    if audience is not None and len(audience) < action.copies:
        raise Refusal(
            "impossible",
            f"only {len(audience)} node(s) may have that content, and a node can read what it "
            "holds; name others with --on NODE,NODE, or let every member with --anywhere",
        )
