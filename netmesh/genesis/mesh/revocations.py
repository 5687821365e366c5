"""Fetching the authority's lists. None is taken that is older than one seen before. It blocks."""

import time
from http import HTTPStatus
from typing import Any, NamedTuple

from genesis_mesh.models.key_succession import NAKeyHistory
from genesis_mesh.models.revocation import CertificateRevocationList
from genesis_mesh.models.sovereign import SovereignRevocationFeed

from netmesh.base import files
from netmesh.base.errors import CredentialError
from netmesh.genesis.client import AuthorityClient
from netmesh.genesis.mesh import records
from netmesh.genesis.mesh.home import Home, Seen
from netmesh.genesis.mesh.judge import Lists
from netmesh.store.authority_dir import GenesisEnrollment


def fetch_keys(client: AuthorityClient, root_key: str) -> tuple[dict[str, Any], NAKeyHistory]:
    view = client.request("GET", "/na/key-history").require()
    history = records.key_history(view, root_key)
    return {part: view[part] for part in ("genesis", "successions")}, history


class _Verified(NamedTuple):
    crl_id: str
    sequence: int
    reasons: dict[str, str]
    valid_until: float
    keys: dict[str, Any]
    history: NAKeyHistory


class Revocations:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._crl: _Verified | None = None
        self._highest = Seen({})
        self.unsaved: OSError | None = None
        """A full disk must not keep a revocation from taking effect."""

    def fetch(
        self, client: AuthorityClient, enrollment: GenesisEnrollment, *, attestations: bool
    ) -> Lists:
        now, floor = time.time(), self._floor()
        if self._crl and _successions(self._crl.keys) < _successions(floor.keys):
            self._crl = None  # Another process has met a succession, which changes no list yet.
        self._crl = crl = self._fetch_crl(client, enrollment.root_key, now)
        if crl.valid_until <= now:
            raise CredentialError("the authority's revocation list has expired; check the clocks")
        keys, history = crl.keys, crl.history
        seen, revoked = Seen(keys, crl.sequence, floor.attestations), None
        if attestations:
            fields = client.request("GET", "/sovereign-revocation-feed").require()
            feed = records.parse(SovereignRevocationFeed, fields)
            records.signer_of(feed, history, now)
            seen = Seen(keys, crl.sequence, feed.sequence)
            revoked = frozenset(feed.revoked_attestation_ids)
        if _newest(seen, floor) != seen:
            raise CredentialError(
                "the authority's lists have gone back, so it may have forgotten revocations; "
                f"repeat those, remove {self._home.seen.path} and restart this node"
            )
        self._highest = seen
        self._save(seen)
        fresh_until = min(now + enrollment.stale_after, crl.valid_until)
        return Lists(history, crl.reasons, revoked, fresh_until)

    def _fetch_crl(self, client: AuthorityClient, root_key: str, now: float) -> _Verified:
        """An unchanged list is neither sent nor verified again."""
        held = self._crl
        reply = client.request("GET", "/crl", unless=held.crl_id if held else None)
        if held and reply.status == HTTPStatus.NOT_MODIFIED:
            return held
        crl = records.parse(CertificateRevocationList, reply.require())
        # The list is signed anew when the key changes, and asking for the keys is rate-limited.
        if held and held.sequence == crl.sequence:
            keys, history = held.keys, held.history
        else:
            keys, history = fetch_keys(client, root_key)
        signer = records.signer_of(crl, history, now)
        ends = min(filter(None, (crl.next_update, history.vouches_until(signer))))
        reasons = {each.certificate_id: each.reason for each in crl.revoked_certificates}
        return _Verified(crl.crl_id, crl.sequence, reasons, ends.timestamp(), keys, history)

    def _floor(self) -> Seen:
        """Read before asking: what another process learns meanwhile may well be newer."""
        return _newest(self._highest, self._home.seen.read() or self._highest)

    def _save(self, seen: Seen) -> None:
        file, self.unsaved = self._home.seen, None
        try:
            with files.lock(file.path):
                old = file.read()
                # The directory may just have enrolled at another authority, with other sequences.
                is_ours = old is None or old.keys.get("genesis") == seen.keys["genesis"]
                if is_ours and (newest := _newest(seen, old or seen)) != old:
                    file.write(newest)
        except OSError as error:
            self.unsaved = error


def _successions(keys: dict[str, Any]) -> int:
    return len(keys.get("successions", ()))


def _newest(*seen: Seen) -> Seen:
    return Seen(
        max((each.keys for each in seen), key=_successions),
        max(each.certificates for each in seen),
        max(each.attestations for each in seen),
    )
