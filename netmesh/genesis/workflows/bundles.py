"""Trust bundles: material for a person to review. Neither tool grants any trust."""

import json
from typing import Any
from urllib.parse import urlsplit

from genesis_mesh.trust.key_succession import genesis_refusal
from genesis_mesh.workflows.trust_bundle import export_trust_bundle

from netmesh.genesis.client import Reply
from netmesh.genesis.offline.argument_types import RootKey
from netmesh.genesis.offline.local import inspect_bundle
from netmesh.genesis.server.config import DEFAULT
from netmesh.genesis.server.session import Authority, Call
from netmesh.genesis.server.tool import Json
from netmesh.genesis.workflows.parties import AuthorityName


def trust_bundle_export(
    call: Call, authority: AuthorityName = DEFAULT, include_revocation_feed: bool = True
) -> Any:
    party = call.authority(authority)
    return export_trust_bundle(
        session=_Session(party),
        endpoint=party.client.origin,
        include_revocation_feed=include_revocation_feed,
    )


def trust_bundle_review(bundle: Json, root_public_key: RootKey | None = None) -> Json:
    """Anyone can write a well-formed bundle. A root key authenticates its genesis block alone."""
    report: Json = inspect_bundle(bundle) | {"genesis_authentic": None}
    if root_public_key is not None:
        refusal, _ = genesis_refusal(bundle.get("genesis"), root_public_key)
        report |= {"genesis_authentic": refusal is None, "signatures_checked": ["genesis"]}
        if refusal is not None:
            report |= {"valid": False, "errors": [*report["errors"], refusal]}
    return report


class _Response:
    def __init__(self, reply: Reply) -> None:
        self.status_code, self.ok = reply.status, reply.ok
        self.text = json.dumps(reply.value)

    def json(self) -> Any:
        return json.loads(self.text)


class _Session:
    """What the core uses of a `requests` session, over a client that keeps the server's limits."""

    def __init__(self, authority: Authority) -> None:
        self._authority = authority

    def get(self, url: str, timeout: float) -> _Response:
        return _Response(self._get(url))

    def request(self, method: str, url: str, timeout: float) -> _Response:
        reply = self._get(url)
        reply.require()
        return _Response(reply)

    def _get(self, url: str) -> Reply:
        # The only query names the authority itself, which is the route's default.
        return self._authority.get(urlsplit(url).path)
