"""Requests that the configured node key signs. The server adds the key, time, nonce and token."""

from datetime import UTC, datetime

from netmesh.genesis.client import Reply, public_key
from netmesh.genesis.server.session import Call


def signed(call: Call, path: str) -> Reply:
    authority = call.authority()
    if path.startswith("/node/"):
        authority.pinned("public_key")
    return authority.client.node_request(path, call.arguments["body"], call.node_key())


def join(call: Call, path: str) -> Reply:
    authority, key = call.authority(), call.node_key()
    executor = call.executor_key() if call.arguments.get("edge") else None
    body = call.arguments.get("body", {}) | {"invite_token": call.invite_token(authority)}
    return authority.client.node_request(path, body, key, executor=executor)


def register_agent(call: Call, path: str) -> Reply:
    from genesis_mesh.node.discovery_client import build_signed_descriptor

    client, key, fields = call.authority().client, call.node_key(), dict(call.arguments["body"])
    endpoint = fields.pop("endpoint")
    descriptor = build_signed_descriptor(
        node_public_key=public_key(key), private_key=key, **endpoint, **fields
    )
    return client.request("POST", path, body=descriptor.model_dump(mode="json"))


def delete_agent(call: Call, _: str) -> Reply:
    # The core builds this envelope only inside a function that also sends it, by its own client.
    from genesis_mesh.crypto import sign_data

    client, key = call.authority().client, call.node_key()
    node, now = public_key(key), datetime.now(UTC).isoformat()
    signature = sign_data(f"delete-agent|v1|{node}|{now}".encode(), key)
    body = {"version": "v1", "signed_at": now, "signature": signature}
    return client.request("DELETE", f"/agents/{node}", body=body)
