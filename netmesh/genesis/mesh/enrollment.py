"""Obtaining a certificate and renewing it. Both block, and store the result before they return.

A node always enrolls as an edge node: only then does revoking one certificate revoke its key.
"""

import hashlib
import json
import time
from dataclasses import dataclass, field
from pathlib import Path

from genesis_mesh.models import JoinCertificate
from genesis_mesh.models.key_succession import NAKeyHistory
from msgspec.structs import replace

from netmesh.base import files
from netmesh.base.errors import CredentialError, SdkError, UsageError
from netmesh.base.limits import MIB
from netmesh.genesis import key_files
from netmesh.genesis.client import AuthorityClient, AuthorityRefused, AuthorityUnavailable, Reply
from netmesh.genesis.mesh import records
from netmesh.genesis.mesh.home import Home, Seen
from netmesh.genesis.mesh.revocations import fetch_keys
from netmesh.genesis.mesh.signer import Signer
from netmesh.store.authority_dir import GenesisEnrollment

POLL_INTERVAL, STALE_AFTER = 10.0, 300.0
_RENEW_WITHIN = 12 * 3600
"""A key that has been succeeded vouches for its certificates for one more day."""
_LOCK_PATIENCE = 30.0
_RECOVERY = "ask the operator for its certificate's id, and pass that as --adopt"
_ADVICE = {
    "invite_not_for_edge_node": "ask for an invitation with node_sovereign_id and "
    "executor_resource_prefix",
    "invalid_invite_token": "it may name another key than `genesis status` prints here; ask for a "
    f"new invitation, or if this node has used it, {_RECOVERY}",
    "executor_key_exists": f"this identity has enrolled before; {_RECOVERY}. If that has expired "
    "or been revoked, the node needs a new identity",
    "node_auth_failed": "check this machine's clock",
}


@dataclass(frozen=True)
class Terms:
    """What the user chooses. None keeps the present setting, or takes the default."""

    url: str
    root_key: str
    ca_file: Path | None = None
    token: str | None = field(default=None, repr=False)
    adopt: str | None = None
    """The id of a certificate that was issued to this key, and is not in the directory."""
    poll_interval: float | None = None
    stale_after: float | None = None


def enroll(home: Home, signer: Signer, terms: Terms, patience: float = 0) -> bool:
    """Return False if the node was enrolled already. Then only its settings change."""
    give_up, pause = time.monotonic() + patience, 0.25
    while True:
        try:
            with files.lock(home.enrollment.path, _LOCK_PATIENCE):
                return _enroll(home, signer, terms)
        except AuthorityUnavailable as error:
            if error.maybe_applied:
                raise SdkError(f"{error}; if the node was enrolled, {_RECOVERY}") from None
            if time.monotonic() + pause > give_up:
                raise
        except AuthorityRefused as error:
            if error.reply.status != 429:
                if advice := _ADVICE.get(str(error.reply.error.get("code"))):
                    raise CredentialError(f"{error}; {advice}") from None
                raise
            if time.monotonic() + pause > give_up:
                raise SdkError(f"{error}; try again in a minute, or give a longer --wait") from None
        time.sleep(pause)
        pause = min(2 * pause, 15)


def _enroll(home: Home, signer: Signer, terms: Terms) -> bool:
    old = home.enrollment.read()
    if old and (old.root_key, old.node) != (terms.root_key, signer.entity_id):
        raise UsageError(
            f"{home.enrollment.path} is for another authority or another identity; "
            "use another --state-dir"
        )
    poll = terms.poll_interval or (old.poll_interval if old else POLL_INTERVAL)
    stale = terms.stale_after or (old.stale_after if old else max(STALE_AFTER, 3 * poll))
    if stale < 2 * poll:
        raise UsageError(f"--stale-after must be at least twice the polling interval of {poll:g} s")
    ca_file = terms.ca_file or (home.ca_file if old and home.ca_file.exists() else None)
    with AuthorityClient(terms.url, ca_file=ca_file, allow_http_loopback=True) as client:
        keys, history = fetch_keys(client, terms.root_key)  # The token goes to no other authority.
        ca_sha256 = _keep_ca(home, ca_file)
        if old is None:
            home.seen.write(Seen(keys))
        blank = GenesisEnrollment(
            "", terms.root_key, history[0], signer.entity_id, "", "", "", 0, 0, 0
        )
        new = replace(
            old or blank,
            url=client.origin,
            poll_interval=poll,
            stale_after=stale,
            ca_sha256=ca_sha256,
        )
        if terms.adopt:
            reply = client.node_request("/renew", {"cert_id": terms.adopt}, signer.key)
            new = _with_certificate(new, reply, signer, history)
        elif old is None:
            if terms.token is None:
                raise UsageError("this node is not enrolled yet, so --token is needed")
            body = {"invite_token": terms.token}
            reply = client.node_request("/join", body, signer.key, executor=signer.executor)
            new = _with_certificate(new, reply, signer, history)
    if signer.own_executor and (terms.adopt or old is None):
        files.write(home.executor_file, key_files.private_file(signer.own_executor))
    home.enrollment.write(new)
    return old is None


def _keep_ca(home: Home, source: Path | None) -> str:
    """Return the digest of the copy."""
    if source is None:
        files.remove(home.ca_file)
        return ""
    with files.open_regular(source) as file:
        files.write(home.ca_file, data := files.read_bounded(file, source, MIB))
    return hashlib.sha256(data).hexdigest()


def renew_if_due(home: Home, signer: Signer) -> None:
    """Of several processes on one directory, one renews and the others find that done."""
    with files.lock(home.enrollment.path, _LOCK_PATIENCE):
        if (old := home.enrolled()).renew_at > time.time():
            return
        # The old certificate is revoked soon after, so first learn that the new can be stored.
        home.enrollment.write(old)
        with home.client(old) as client:
            _, history = fetch_keys(client, old.root_key)
            reply = signer.ask(client, old, "/renew", {})
        home.enrollment.write(_with_certificate(old, reply, signer, history))


def _with_certificate(
    enrollment: GenesisEnrollment, reply: Reply, signer: Signer, history: NAKeyHistory
) -> GenesisEnrollment:
    match reply.require():
        case {
            "edge": {
                "node_sovereign_id": str(sovereign_id),
                "executor_key": {"resource_prefix": str(prefix), "key_id": signer.executor_id},
            },
            **fields,
        }:
            certificate = records.parse(JoinCertificate, fields)
        case _:
            raise CredentialError(
                "the certificate is not an edge node's with this executor key; if another program "
                "enrolled the node, name that program's key with --executor-key"
            )
    records.signer_of(certificate, history, now := time.time())
    if certificate.node_public_key != signer.public_key:
        raise CredentialError("the authority's certificate is for another key")
    life = (certificate.expires_at - certificate.issued_at).total_seconds()
    return replace(
        enrollment,
        sovereign_id=sovereign_id,
        resource_prefix=prefix,
        certificate=json.dumps(fields, separators=(",", ":")),
        renew_at=now + min(life / 3, _RENEW_WITHIN),
    )
