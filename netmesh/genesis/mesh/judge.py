"""Judges certificates by the newest lists that it was given. No I/O; time is an argument."""

from math import inf
from typing import NamedTuple

from genesis_mesh.models import JoinCertificate
from genesis_mesh.models.key_succession import NAKeyHistory

from netmesh.authority.rules import Reason
from netmesh.base.bounded import BoundedDict
from netmesh.base.errors import CredentialError
from netmesh.genesis import key_files
from netmesh.genesis.mesh import records

CLOCK_SKEW = 300
"""As the core allows before a certificate's start. None is allowed after its end."""
_REMEMBERED = 16384


class Lists(NamedTuple):
    """What one poll has verified."""

    history: NAKeyHistory
    certificates: dict[str, str]
    """The reason for each revocation, by certificate id."""
    attestations: frozenset[str] | None
    """The revoked ones. Only a provider of governed tools asks for them."""
    fresh_until: float


class _Sound(NamedTuple):
    cert_id: str
    node_key: str
    roles: frozenset[str]
    not_before: float
    not_after: float


class Judge:
    def __init__(self) -> None:
        self.lists: Lists | None = None
        self._read: BoundedDict[bytes, _Sound | Reason] = BoundedDict(_REMEMBERED)
        self._compromised: BoundedDict[str, None] = BoundedDict(_REMEMBERED)

    def learn(self, lists: Lists, now: float) -> bool:
        """Return whether any answer may have changed."""
        old, self.lists = self.lists, lists
        for each in self._read.values():
            self._note_compromise(each, lists)
        if old is None or old.history != lists.history:
            self._read.clear()
        return (
            old is None or old[:-1] != lists[:-1] or not now < old.fresh_until <= lists.fresh_until
        )

    def objection(
        self, certificate: bytes, entity_id: bytes, role: str, now: float
    ) -> Reason | None:
        """The empty role stands for any."""
        if (lists := self.lists) is None:
            return Reason.STALE_REVOCATIONS
        if isinstance(held := self._verify(certificate, lists, now), Reason):
            return held
        if held.node_key != key_files.encode(entity_id):  # Certificates are public.
            return Reason.SUBJECT
        if held.cert_id in lists.certificates or held.node_key in self._compromised:
            return Reason.REVOKED
        if not held.not_before <= now < held.not_after:
            return Reason.NOT_YET_VALID if now < held.not_before else Reason.EXPIRED
        if now >= lists.fresh_until:
            return Reason.STALE_REVOCATIONS
        return Reason.RIGHT if role and role not in held.roles else None

    def next_change(self, certificate: bytes, now: float) -> float:
        lists = self.lists
        if lists is None or isinstance(held := self._verify(certificate, lists, now), Reason):
            return inf
        return min(t for t in (held.not_before, held.not_after, lists.fresh_until, inf) if t > now)

    def _verify(self, certificate: bytes, lists: Lists, now: float) -> _Sound | Reason:
        if (known := self._read.get(certificate)) is None:
            known = self._read[certificate] = _read(certificate, lists.history, now)
            self._note_compromise(known, lists)
        return known

    def _note_compromise(self, held: _Sound | Reason, lists: Lists) -> None:
        """The authority lets a plain node's stolen key renew from an earlier certificate."""
        if isinstance(held, _Sound) and lists.certificates.get(held.cert_id) == "key_compromise":
            self._compromised[held.node_key] = None


def _read(data: bytes, history: NAKeyHistory, now: float) -> _Sound | Reason:
    try:
        certificate = records.parse(JoinCertificate, records.loads(data, "the certificate"))
        signer = records.signer_of(certificate, history, now)
    except CredentialError:
        return Reason.SIGNATURE
    if certificate.network_name != history.sovereign_id:
        return Reason.SIGNER
    ends = filter(None, (certificate.expires_at, history.vouches_until(signer)))
    return _Sound(
        certificate.cert_id,
        certificate.node_public_key,
        frozenset(certificate.roles),
        certificate.issued_at.timestamp() - CLOCK_SKEW,
        min(ends).timestamp(),
    )
