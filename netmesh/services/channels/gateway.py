"""Whether a message may pass from its publisher's subnet to a subscriber's.

The node that serves a channel is its gateway. Subnets come from verified credentials alone. What an
authority has declared can only narrow what passes, and a lapsed declaration permits nothing.
"""

from collections import Counter
from enum import StrEnum
from itertools import product

from netmesh.authority.bearer import Bearer
from netmesh.authority.channel import channel_hash
from netmesh.authority.rules import InSubnet
from netmesh.authority.subnet import ExportPolicy, GatewayAdvertisement, SubnetRights, covers
from netmesh.base.bounded import BoundedDict
from netmesh.contracts.channels import Visibility
from netmesh.services.verifier import Verifier
from netmesh.store.served_channels import Served

Scopes = frozenset[int]

_MAX_VERDICTS = 4096


class Barrier(StrEnum):
    """Why a message does not pass, from the first check to the last."""

    NO_SUBNET = "no_subnet"
    SUBNET_LOCAL = "subnet_local"
    NOT_A_PARENT = "not_a_parent"
    NOT_EXPORTED = "not_exported"
    NO_EXPORT_RIGHT = "no_export_right"
    NOT_ADVERTISED = "not_advertised"
    EXPORT_POLICY = "export_policy"


class Gateway:
    def __init__(self, verifier: Verifier) -> None:
        self.forwarded = 0
        """Messages that crossed between subnets, once for each subscriber."""
        self.dropped: Counter[Barrier] = Counter()
        self._verifier = verifier
        self._facts = verifier.trust.facts
        self._verdicts: BoundedDict[object, Barrier | None] = BoundedDict(_MAX_VERDICTS)
        self._stamp: object = None

    def scopes(
        self, bearer: Bearer | None, authority: bytes | None, right: int = SubnetRights.ATTACH
    ) -> Scopes:
        """Where it has a right now."""
        if not bearer or not authority:
            return frozenset()
        now = self._verifier.now()
        return frozenset(
            held.leaf.scope
            for held in bearer.subnets
            if not bearer.subnet_objection(held, InSubnet(authority, held.leaf.scope, right), now)
        )

    def passes(self, served: Served, origin: Scopes, to: Scopes, messages: int) -> bool:
        """Decide, and count."""
        if barrier := self.barrier(served, origin, to):
            self.dropped[barrier] += messages
        elif origin and to and not origin & to:
            self.forwarded += messages
        return not barrier

    def barrier(self, served: Served, origin: Scopes, to: Scopes) -> Barrier | None:
        if served.visibility is Visibility.GLOBAL or origin & to:
            return None
        now = int(self._verifier.now())  # Every validity begins and ends on a whole second.
        if self._stamp != (stamp := (now, self._facts.revision)):
            self._stamp = stamp
            self._verdicts.clear()
        if (key := (served, origin, to)) not in self._verdicts:
            found = [self._between(served, *pair, now) for pair in product(origin, to)]
            nearest = max(filter(None, found), key=list(Barrier).index, default=Barrier.NO_SUBNET)
            self._verdicts[key] = None if None in found else nearest
        return self._verdicts[key]

    def _between(self, served: Served, source: int, target: int, now: int) -> Barrier | None:
        if served.visibility is Visibility.SUBNET_LOCAL:
            return Barrier.SUBNET_LOCAL
        if served.visibility is Visibility.PARENT_VISIBLE:
            if not covers(target, source):
                return Barrier.NOT_A_PARENT
        elif not any(covers(each, target) for each in served.exports):
            return Barrier.NOT_EXPORTED
        elif not any(covers(each, source) for each in self.exportable(served)):
            return Barrier.NO_EXPORT_RIGHT
        return self._forbidden(served, source, target, now)

    def exportable(self, served: Served) -> Scopes:
        """The scopes that this node has the right to export from."""
        return self.scopes(self._verifier.own, served.authority, SubnetRights.EXPORT)

    def _forbidden(self, served: Served, source: int, target: int, now: int) -> Barrier | None:
        facts, own = self._facts, self._verifier.trust.entity_id

        def applies(fact: GatewayAdvertisement | ExportPolicy) -> bool:
            is_left = covers(fact.scope, source) and not covers(fact.scope, target)
            return is_left and fact.authority == served.authority

        def is_current(fact: GatewayAdvertisement | ExportPolicy) -> bool:
            is_timely = fact.not_before <= now < fact.not_after
            return is_timely and fact.epoch >= facts.epoch(fact.authority, fact.scope)

        gateways = list(filter(applies, facts.statements(GatewayAdvertisement)))
        ours = {each.scope for each in gateways if each.gateway == own and is_current(each)}
        if any(each.scope not in ours for each in gateways):
            return Barrier.NOT_ADVERTISED
        channel = (channel_hash(served.channel),)
        policies = filter(applies, facts.statements(ExportPolicy))
        if not all(is_current(each) and channel in each.channels for each in policies):
            return Barrier.EXPORT_POLICY
        return None
