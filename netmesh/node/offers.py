"""Invitations as JSON data: new, in a token or in the ledger. Also what they have delivered."""

from typing import Any

from netmesh.authority.channel import ChannelCredential, ChannelRights, channel_hash
from netmesh.authority.invitation import Invitation, Token, issuer_fingerprint
from netmesh.authority.org import OrgCertificate
from netmesh.authority.relations import ChannelTerms, Relations
from netmesh.authority.rights import format_rights
from netmesh.authority.subnet import SubnetCredential, SubnetRights, format_scope
from netmesh.base import ids
from netmesh.store.authority_dir import Held
from netmesh.store.ledger import PENDING, Claim, Offer
from netmesh.store.relations import RelationStore

Report = dict[str, Any]

_DELEGATION = "from the root to the operator to the device, which cannot pass it on"


def describe_new_token(token: Token, channel_ends: int | None) -> Report:
    report = {**_terms(token), "token": token.text}
    if report["channel"]:
        report["channel"] |= {
            "credential_expires_at": channel_ends,
            "delegation": _DELEGATION,
            "publisher": "every device with the publish right, through the operator",
        }
    return report


def describe_token(token: Token, now: float) -> Report:
    invitation = token.invitation
    return {
        **_terms(token),
        "created_at": invitation.created_at,
        "expired": now >= invitation.expires_at,
        "domain_name": invitation.domain_name,
        "issuer": token.issuer.hex(),
        "enrollment_key": invitation.door.noise_key.hex(),
        "trust_domain": invitation.trust_domain.hex(),
        "signature": "valid for the issuer shown; compare its fingerprint with the operator's",
    }


def _terms(token: Token) -> Report:
    invitation, door = token.invitation, token.invitation.door
    return {
        "offer_id": invitation.offer.hex(),
        **_conditions(invitation),
        "bearer": invitation.subject is None,
        "issuer_fingerprint": issuer_fingerprint(token.issuer),
        "endpoint": door.addresses[0] if door.addresses else None,
        "endpoints": door.addresses,
        "relay": door.relays[0] if door.relays else None,
        "relays": door.relays,
    }


def _conditions(offer: Invitation | Offer) -> Report:
    return {
        "approval": "require_approval" if offer.needs_approval else "preauthorized",
        "expires_at": offer.expires_at,
        "intended_subject": offer.subject and offer.subject.hex(),
        "uses": offer.uses,
        **_relations(offer.relations),
    }


def _relations(relations: Relations) -> Report:
    subnet, channel, org = relations.subnet, relations.channel, relations.org
    return {
        "relations": relations.names,
        "standalone": not relations.mesh,
        "subnet": subnet
        and {
            "authority": subnet.authority.hex(),
            "scope": format_scope(subnet.scope),
            "rights": format_rights(SubnetRights(subnet.rights)),
            "topology_epoch": subnet.epoch,
        },
        "channel": channel and _channel(channel),
        "org": org and org.hex(),
    }


def _channel(terms: ChannelTerms) -> Report:
    return {
        "channel": terms.name,
        "canonical_hash": ids.format_id(channel_hash(terms.name)),
        "rights": format_rights(ChannelRights(terms.rights)),
        "root": terms.root.hex(),
    }


def describe_offer(offer: Offer, now: float) -> Report:
    # `subject` is the device to decide on next, or else the latest.
    waiting = (claim for claim in offer.claims if claim.state == PENDING)
    shown = next(waiting, offer.claims[-1] if offer.claims else None)
    return {
        "offer_id": offer.id.hex(),
        "state": offer.state(now),
        **_conditions(offer),
        "subject": shown and shown.entity.hex(),
        "receipt_id": shown and shown.receipt and shown.receipt.hex(),
        "claims": [
            {"subject": claim.entity.hex(), "name": claim.name, "state": claim.state}
            for claim in offer.claims
        ],
    }


def describe_claim(offer: Offer, claim: Claim) -> Report:
    certificate = OrgCertificate.decode(claim.certificate) if claim.certificate else None
    terms = _relations(offer.relations)
    return {
        "offer_id": offer.id.hex(),
        "subject": claim.entity.hex(),
        "state": claim.state,
        "issued_at": claim.issued_at,
        "approved_generation": certificate and certificate.generation,
        **{key: terms[key] for key in ("relations", "standalone", "subnet")},
    }


def describe_delivery(store: RelationStore, offer: bytes) -> Report:
    """What a device still holds from an invitation."""
    report: Report = dict.fromkeys(("subnet", "channel", "org"))
    for held in store.held():
        if held.offer != offer or held.state == "left":
            continue
        if held.kind == "subnet":
            rights = format_rights(
                SubnetRights(SubnetCredential.decode(held.credential).leaf.rights)
            )
            report["subnet"] = {"credentials": "installed", "scope": held.name, "rights": rights}
        else:
            chain = ChannelCredential.decode(held.credential)
            report["channel"] = _channel(ChannelTerms(chain.root, held.name, chain.leaf.rights)) | {
                "credential": "stored",
                "credential_expires_at": chain.leaf.not_after,
                "delegation": _DELEGATION,
            }
    links, owner = store.links(), store.directory.owner()
    if owner and links.org_offer == offer:
        report["org"] = {
            "org": owner.certificate.org.hex(),
            "adopted": True,
            "audience": "org" if links.has_org_audience else "not delivered with this link",
            "generation": owner.certificate.generation,
            "not_after": owner.certificate.not_after,
        }
    return report


def describe_switch(scope: str, previous: Held | None, is_confirmed: bool) -> Report:
    """What became of the subnet that was active before `scope` was."""
    if previous is None or previous.name == scope:
        return {"previous": None, "previous_withdrawal": None}
    outcome = "confirmed" if is_confirmed else "unconfirmed"
    return {"previous": previous.name, "previous_withdrawal": outcome}


def find_row(seen: Report, key: str, name: str) -> Report:
    """A `channel` or a `scope` in a node's report. Of two authorities' scopes, the active one."""
    rows: list[Report] = seen.get("channels" if key == "channel" else "subnets", [])
    return max((e for e in rows if e[key] == name), key=lambda e: e.get("active", 0), default={})
