"""What a running node does for the link commands, and says of its org, subnets and channels.

Holding a credential is not being admitted. A device is `admitted` only if its operator has just
said so of what the live connection shows. The reason for anything else is the node's own finding.
"""

import asyncio
import contextlib
from typing import Any, NamedTuple

from netmesh.authority.facts import fact_id
from netmesh.authority.invitation import Token
from netmesh.authority.rights import format_rights
from netmesh.authority.rules import InOrg, InSubnet, Reason
from netmesh.authority.subnet import SubnetCredential, SubnetRights, format_scope
from netmesh.base.errors import CredentialError, NetMeshError
from netmesh.node.channel_desk import ChannelDesk
from netmesh.node.control_server import Operation
from netmesh.node.device import Device
from netmesh.node.link_keeper import subnet_rule
from netmesh.node.mesh import Mesh
from netmesh.node.offers import describe_delivery, describe_switch, find_row
from netmesh.node.visit import ask
from netmesh.services.door import VERDICT, Knock
from netmesh.store.authority_dir import AuthorityDir, Held
from netmesh.store.relations import RelationStore

Report = dict[str, Any]
Verdicts = dict[InOrg | InSubnet, bool]

PATIENCE = 3.0


class Observation(NamedTuple):
    """One observation, as the parts that it adds to the `ready` line and to `node status`."""

    node: Report
    joined: Report
    link: Report
    status: Report


class LinkDesk:
    def __init__(self, mesh: Mesh, directory: AuthorityDir, channels: ChannelDesk) -> None:
        self._mesh = mesh
        self._verifier = mesh.verifier
        self._links = mesh.links if isinstance(mesh, Device) else None
        self._store = RelationStore(directory)
        self._channels = channels
        self.operations: dict[str, Operation] = {
            "redeem": self.redeem,
            "settle": self.settle,
            "is_subscribed": self.is_subscribed,
        }

    async def redeem(self, token: str, switch: bool) -> Report:
        if self._links is None:
            raise NetMeshError("a link is for a device that has joined a mesh; this node has not")
        link = Token.parse(token)
        relations, device = link.invitation.relations, self._mesh.identity.entity_id.hex()
        terms = relations.subnet
        previous = self._store.active_subnet(terms.authority) if terms else None
        if not await self._links.redeem(link, switch=switch):
            verb = "org" if relations.org else "invite"
            return {
                "state": "pending_approval",
                "device": device,
                "offer_id": link.invitation.offer.hex(),
                **({"org": relations.org.hex()} if relations.org else {}),
                "next": f"the operator must run `net-mesh {verb} approve`; this node keeps asking",
            }
        seen = await self.settle()
        if relations.channel:
            return find_row(seen, "channel", relations.channel.name) | {"device": device}
        if terms:
            scope = format_scope(terms.scope)
            switched = describe_switch(scope, previous, seen["confirmed"])
            row = find_row(seen, "scope", scope)
            return row | switched | {"state": "installed", "device": device}
        membership = describe_delivery(self._store, link.invitation.offer)["org"] or {}
        return {"state": "installed", "device": device, **membership}

    async def settle(self) -> Report:
        """Take up a change in the directory. It is `confirmed` once the operator has seen it."""
        self._verifier.reload()
        verdicts = await self._verdicts(always=True)
        await self._channels.settle(PATIENCE)
        return self.report(verdicts).node | {"confirmed": verdicts is not None}

    async def is_subscribed(self) -> bool:
        return any(row.get("subscribed") for row in self._channels.rows())

    async def first_look(self) -> Observation:
        """As `observe`, once the subscriptions of a node that is starting have been answered."""
        if self._mesh.attachment.is_attached:
            await self._channels.settle(PATIENCE)
        return await self.observe()

    async def observe(self) -> Observation:
        return self.report(await self._verdicts(always=False))

    def report(self, verdicts: Verdicts | None) -> Observation:
        wallet, waiting = self._verifier.wallet, self._waiting()
        subnets = [(e, self._subnet(e, verdicts)) for e in wallet if e.kind == "subnet"]
        channels = {row["channel"]: row for row in self._channels.rows()}
        ages = self._verifier.trust.freshness
        lists = {
            "subnets": [row for _, row in subnets],
            "channels": list(channels.values()),
            "fresh_revocations": {org.hex(): age for org, age in ages.items()},
            "waiting": waiting,
        }
        own = next((row for held, row in subnets if not held.standalone), None)
        joined = {"subnet": own} if own else {}
        for held in wallet:
            if held.kind == "channel" and not held.standalone and held.name in channels:
                joined["channel"] = channels[held.name]
        link = {f"subnet_{key}": own[key] for key in ("active", "admitted", "detail") if own}
        link["readmissions"] = self._links.readmissions if self._links else 0
        if standalone := {_key(held): row for held, row in subnets if held.standalone}:
            link["standalone"] = standalone
        org = self._org(verdicts)
        status = {
            **({"subnet_expires_at": own["expires_at"]} if own else {}),
            **({"org": org["org"]} if "org" in org else {}),
            "org_pending": sum((w["relation"], w["refused"]) == ("org", False) for w in waiting),
        }
        return Observation(org | {k: v for k, v in lists.items() if v}, joined, link, status)

    async def _verdicts(self, *, always: bool) -> Verdicts | None:
        """None if the operator gave none. A node without one is its own judge."""
        mesh, verifier = self._mesh, self._verifier
        rules: list[InOrg | InSubnet] = [subnet_rule(each) for each in verifier.own.subnets]
        rules += [InOrg(verifier.trust.certificate.org)] if verifier.trust.certificate else []
        if self._links is None or not (rules or always):
            return {rule: verifier.objection(rule) is None for rule in rules}
        if mesh.attachment.is_attached:
            with contextlib.suppress(NetMeshError, TimeoutError):
                async with asyncio.timeout(PATIENCE):
                    operator = mesh.require_discovery().directory
                    await verifier.show_own(await operator.link())
                    knock = Knock(verifier.now(), rules=tuple(rules))
                    answer = await ask(mesh.network, operator, VERDICT, knock)
                    return dict(zip(rules, answer.met, strict=False))
        return None

    def _subnet(self, held: Held, verdicts: Verdicts | None) -> Report:
        try:
            credential = SubnetCredential.decode(held.credential)
        except CredentialError as error:
            unusable = {"active": False, "admitted": False, "expires_at": None}
            return {"scope": held.name, "state": "damaged", "detail": str(error), **unusable}
        verifier, rule, leaf = self._verifier, subnet_rule(credential), credential.leaf
        reason = verifier.own.subnet_objection(credential, rule, verifier.now())
        state, detail = _standing("subnet", reason, (verdicts or {}).get(rule))
        if held.state == "left" or (held.state == "standby" and not reason):
            state, detail = held.state, None
        links = self._links if held.state != "left" else None
        return {
            "scope": held.name,
            "authority": leaf.authority.hex(),
            "rights": format_rights(SubnetRights(leaf.rights)),
            "state": state,
            "active": held.state == "active",
            "admitted": state == "admitted",
            "detail": detail,
            "expires_at": leaf.not_after,
            "renewed": held.renewals > 0,
            "renew_error": links and links.problem(held.offer),
        }

    def _org(self, verdicts: Verdicts | None) -> Report:
        if certificate := self._verifier.trust.certificate:
            rule = InOrg(certificate.org)
            reason = self._verifier.objection(rule)
            state, detail = _standing("org", reason, (verdicts or {}).get(rule))
            org, end = certificate.org.hex(), certificate.not_after
            found = {"state": state, "detail": detail, "org": org, "expires_at": end}
            return {**({} if reason else {"org": org}), "org_state": found}
        if left := self._store.links().left_org:
            detail = "a new link, approved by the org, brings it back"
            return {"org_state": {"state": "left", "detail": detail, "org": left.org.hex()}}
        return {}

    def _waiting(self) -> list[Report]:
        links = self._links
        invitations = [each.invitation for each in self._store.links().waiting]
        return [
            {
                "offer_id": each.offer.hex(),
                "relation": each.relations.names[0],
                "refused": links.is_refused(each.offer),
                "problem": links.problem(each.offer),
            }
            for each in invitations
            if links
        ]


def _standing(kind: str, reason: Reason | None, verdict: bool | None) -> tuple[str, str | None]:
    if reason:
        return reason.value, f"{kind}:{reason.value}"
    if verdict is None:
        return "unverified", "the operator has not confirmed it on a live connection"
    return ("admitted", None) if verdict else ("refused", "the operator does not accept it")


def _key(held: Held) -> str:
    return (held.offer or fact_id(held.credential))[:12].hex()
