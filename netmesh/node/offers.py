"""Invitations as JSON data: a new one, one that a token holds, and one in the ledger."""

from typing import Any

from netmesh.authority.invitation import Invitation, Token, issuer_fingerprint
from netmesh.store.ledger import PENDING, Offer

Report = dict[str, Any]


def describe_new_token(token: Token) -> Report:
    return {**_terms(token), "standalone": False, "org": None, "token": token.text}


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
        "relations": ["mesh"],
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
        "subnet": None,
        "channel": None,
    }


def _conditions(offer: Invitation | Offer) -> Report:
    return {
        "approval": "require_approval" if offer.needs_approval else "preauthorized",
        "expires_at": offer.expires_at,
        "intended_subject": offer.subject and offer.subject.hex(),
        "uses": offer.uses,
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
