"""Plays a group of HTTP operations against a real authority, and keeps count of them."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from genesis_mesh.crypto import generate_keypair, sign_model

from netmesh.genesis.server.routes import ROUTES
from netmesh.genesis.server.tool import PROFILES
from tests.support.genesis import OPERATORS, disposable_authority
from tests.support.genesis_mcp import Tools, write_key

BY_NAME = {route.name: route for route in ROUTES}
_KEY_OF_TIER = {"privileged": "operator", "standard": "standard", "read": "read"}
_KEY_BELOW = {"privileged": "standard", "standard": "read", "read": "stranger"}


def hours(count):
    return (datetime.now(UTC) + timedelta(hours=count)).isoformat()


def window():
    return {"valid_from": hours(-1), "valid_until": hours(24)}


class Signer:
    def __init__(self, key_id):
        pair = generate_keypair()
        self.key_id, self.key, self.public = key_id, pair.private_key, pair.public_key_b64

    def sign(self, record):
        signature = sign_model(record, self.key, self.key_id)
        return record.model_copy(update={"signature": signature}).to_wire()


class Stage:
    def __init__(self, authority, tools):
        self.authority, self.tools = authority, tools
        self.succeeded, self.refused = set(), set()

    def ok(self, name, body=None, /, *, outcome="ok", **parts):
        """An operator's call is first refused to the tier below its own, then made at its own."""
        if tier := BY_NAME[name].tier:
            self.rejected(name, (401, 403), body, **parts | {"authority": _KEY_BELOW[tier]})
            parts = {"authority": _KEY_OF_TIER[tier]} | parts
        self.last = answer = self._call(name, body, parts)
        assert (answer["outcome"], answer.get("http_ok")) == (outcome, True), (name, answer)
        (self.succeeded if outcome == "ok" else self.refused).add(name)
        return answer["result"]

    def denied(self, name, body=None, /, **parts):
        return self.ok(name, body, outcome="denied", **parts)

    def rejected(self, name, statuses, body=None, /, **parts):
        """The authority's error code."""
        answer = self._call(name, body, parts)
        assert answer["outcome"] == "rejected", (name, answer)
        assert answer["http_status"] in statuses, (name, answer)
        assert (answer["http_ok"], answer["maybe_applied"]) == (False, False)
        self.refused.add(name)
        return answer["result"]["error"]["code"]

    def _call(self, name, body, parts):
        return self.tools.call(f"na_{name}", **parts, **({} if body is None else {"body": body}))

    def attest(self, subject="vendor", **fields):
        body = {"subject_id": subject, "roles": ["role:client"], **fields}
        return self.ok("attestations_issue_attestation", body)

    def enroll_edge(self):
        """The node's certificate, and its attestation for `read`."""
        edge = {"node_sovereign_id": "edge", "executor_resource_prefix": "edge/"}
        self.ok("admin_create_invite", edge, authority="operator")
        certificate = self.ok("enrollment_request_join", edge=True, invitation=self.last["handle"])
        key, claims = certificate["node_public_key"], {"capabilities": ["read"]}
        return certificate, self.attest("edge", subject_public_key=key, claims=claims)


@contextmanager
def playing(routes, directory, *, never_refused=(), node=None):
    """At the end, each of `routes` must have succeeded, and been refused unless it cannot be."""
    with disposable_authority(directory, tls=False) as authority:
        write_key(authority.key_file("stranger"))
        write_key(directory / "node.key", node)
        write_key(directory / "executor.key")
        authorities = {
            name: {
                "url": authority.url,
                "public_key": authority.public_key,
                "operator_key_id": name,
                "operator_key_file": str(authority.key_file(name)),
            }
            for name in (*OPERATORS, "stranger")
        }
        keys = {"node_key_file": "node.key", "executor_key_file": "executor.key"}
        config = authority.config(profiles=PROFILES, authorities=authorities, **keys)
        with Tools(directory, **config) as tools:
            yield (stage := Stage(authority, tools))
    names = {route.name for route in routes}
    assert names - stage.succeeded == set()
    assert names - stage.refused == set(never_refused)
