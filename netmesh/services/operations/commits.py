"""The hub's side of a commit: a proposal goes out, and comes back signed to be applied."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta

from netmesh.base import ids
from netmesh.base.changes import wait_for_event
from netmesh.base.errors import CredentialError
from netmesh.services.operations import actions, rules
from netmesh.services.operations.actions import Action, Forced
from netmesh.services.operations.audit import Audit
from netmesh.services.operations.exchange import ASKER
from netmesh.services.operations.hub import Hub
from netmesh.services.operations.model import Desired, Observed
from netmesh.services.operations.proposal import (
    MAX_OPERATORS,
    USUAL_LIFE_MS,
    Inquiry,
    Policy,
    Proposal,
    Signature,
    propose,
)
from netmesh.services.operations.refusals import Refusal, not_an_operator

CONFIRMATION = 2.0
"""Seconds that a commit waits for its node to say that it has acted."""
_SETTLED = ("Active", "Maintenance", "DrainFailed")


class Members(NamedTuple):
    names: dict[int, str]
    removed: frozenset[bytes]


def receipt(commit: int, action: Action, signers: list[int], now_ms: int) -> dict[str, Any]:
    return {
        "commit_id": commit,
        "operator_id": signers[0],
        "event_kind": action.kind,
        "committed_at_ms": now_ms,
    }


def commit_to_nothing(
    proposal: Proposal, signatures: list[Signature], operator: bytes, now_ms: int
) -> dict[str, Any]:
    """On an empty supervisor, whose one operator this is. It takes any id for granted."""
    policy, desired, observed = Policy(frozenset([operator])), Desired(), Observed()
    signers = policy.signers(proposal, signatures)
    rules.require_allowed(proposal, signers, policy, desired, observed, now_ms)
    rules.apply(proposal.action, 1, desired, observed, now_ms)
    return receipt(1, proposal.action, signers, now_ms)


class Commits:
    def __init__(self, hub: Hub, audit: Audit, mesh: int, members: Callable[[], Members]) -> None:
        self._hub, self._audit, self._mesh, self._members = hub, audit, mesh, members

    def refresh(self) -> Policy:
        """Look at who the members are. The key of one that was removed signs nothing."""
        observed, (names, removed) = self._hub.observed, self._members()
        observed.names = names
        for node in map(ids.node_id, removed):
            observed.nodes.pop(node, None)
            observed.lodgers.pop(node, None)
        return replace(self._hub.policy, operators=self._hub.policy.operators - removed)

    async def propose(self, inquiry: bytes) -> Proposal:
        try:
            signer, asked = Inquiry.verify(inquiry)
        except CredentialError as error:
            raise Refusal("bad_signature", str(error)) from None
        hub, action, policy, now = self._hub, asked.action, self.refresh(), self._hub.now_ms()
        with self._auditing_refusals(action, asked.name) as signers:
            if signer not in policy.operators:
                raise not_an_operator(signer.hex())
            if abs(asked.at_ms - now) > USUAL_LIFE_MS:
                raise Refusal("stale", "this machine's clock is far from the operator's; set both")
            signers.append(ids.origin_hash(signer))
            if asked.name is not None and actions.node_of(action) is not None:
                action = msgspec.structs.replace(
                    action, node=rules.resolve(asked.name, hub.observed)
                )
            rules.require_possible(action, hub.desired, hub.observed)
        return propose(action, self._mesh, hub.desired, hub.observed, now, asked.life_ms)

    async def commit(
        self,
        proposal: Proposal,
        signatures: Annotated[list[Signature], Meta(max_length=MAX_OPERATORS + 1)],
        wait: float,
    ) -> dict[str, Any]:
        """With `wait`, answer once the node has entered or left maintenance, or has failed to."""
        hub, action, store = self._hub, proposal.action, self._audit.store
        policy, now = self.refresh(), hub.now_ms()
        with self._auditing_refusals(action) as signers, hub.changing() as desired:
            signers += policy.signers(proposal, signatures)
            if proposal.mesh != self._mesh:
                raise Refusal("other_mesh", "the proposal is for another mesh")
            if not store.use_once(proposal.nonce, proposal.expires_at_ms, now):
                raise Refusal("replayed", "this proposal has been committed already")
            rules.require_allowed(proposal, signers, policy, desired, hub.observed, now)
            rules.require_possible(action, desired, hub.observed)
            event = action.envelope | {"blast_hash": proposal.blast and proposal.blast.hash}
            forced = isinstance(action, Forced)
            commit = store.append(now, event if forced else action.envelope, signers, forced=forced)
            node = rules.apply(action, commit, desired, hub.observed, now)
        rules.forget_avoided(action, hub.observed)
        self._audit.changes.notify()
        result = receipt(commit, action, signers, now)
        return result | (
            {"applied": True} if node is None else await self._outcome(node, commit, wait)
        )

    async def _outcome(self, node: int, commit: int, wait: float) -> dict[str, Any]:
        hub, clock = self._hub, asyncio.get_running_loop().time
        give_up = clock() + max(wait, CONFIRMATION)
        while True:
            changed, applied = hub.changes.next, hub.observed.has_applied(node, commit)
            state, problem = hub.observed.maintenance(node, hub.desired.node(node), hub.now_ms())
            is_done = applied and (not wait or state in _SETTLED)
            if is_done or clock() >= give_up:
                return {"applied": applied, "node": node, "maintenance": state, "problem": problem}
            await wait_for_event(changed, give_up - clock())

    @contextlib.contextmanager
    def _auditing_refusals(self, action: Action, name: str | None = None) -> Iterator[list[int]]:
        """Yields a list for the operators who turn out to have signed."""
        signers: list[int] = []
        try:
            yield signers
        except Refusal as refusal:
            event = action.envelope | ({"node": name} if name else {})
            self._audit.refused(event, ASKER.get(), refusal, signers, isinstance(action, Forced))
            raise
