"""Fetching the authority's lists. None is taken that is older than one seen before. It blocks."""

import time
from typing import Any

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


class Revocations:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._keys: tuple[dict[str, Any], NAKeyHistory] | None = None
        self._sequence = -1
        self._highest = Seen({})
        self.unsaved: OSError | None = None
        """A full disk must not keep a revocation from taking effect."""

    def fetch(
        self, client: AuthorityClient, enrollment: GenesisEnrollment, *, attestations: bool
    ) -> Lists:
        now, floor = time.time(), self._floor()
        crl = records.parse(CertificateRevocationList, client.request("GET", "/crl").require())
        # The list is signed anew when the key changes, and asking for the keys is rate-limited.
        if self._keys is None or crl.sequence != self._sequence:
            self._keys = fetch_keys(client, enrollment.root_key)
        keys, history = self._keys
        records.signer_of(crl, history, now)
        if crl.next_update.timestamp() <= now:
            raise CredentialError("the authority's revocation list has expired; check the clocks")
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
        self._sequence, self._highest = crl.sequence, seen
        self._save(seen)
        reasons = {each.certificate_id: each.reason for each in crl.revoked_certificates}
        fresh_until = min(now + enrollment.stale_after, crl.next_update.timestamp())
        return Lists(history, reasons, revoked, fresh_until)

    def _floor(self) -> Seen:
        """Read before asking: what another process learns meanwhile may well be newer."""
        return _newest(self._highest, self._home.seen.read() or self._highest)

    def _save(self, seen: Seen) -> None:
        file, self.unsaved = self._home.seen, None
        try:
            with files.lock(file.path):
                if (newest := _newest(seen, (old := file.read()) or seen)) != old:
                    file.write(newest)
        except OSError as error:
            self.unsaved = error


def _newest(*seen: Seen) -> Seen:
    return Seen(
        max((each.keys for each in seen), key=lambda keys: len(keys.get("successions", ()))),
        max(each.certificates for each in seen),
        max(each.attestations for each in seen),
    )
