"""`gm_status`: the first thing to ask. It tells what this server may do, and whom it talks to."""

from netmesh.genesis.client import AuthorityRefused, AuthorityUnavailable
from netmesh.genesis.server.config import DEFAULT
from netmesh.genesis.server.records import parse_record
from netmesh.genesis.server.session import Authority, Call
from netmesh.genesis.server.tool import Json, Result, Tool, closed


def _status(call: Call) -> Result:
    session, name = call.session, call.arguments.get("authority")
    status: Json = {
        "profiles": sorted(call.config.profiles),
        "authorities": list(session.authorities),
        "signers": sorted(call.config.signer_permissions),
        "public_keys": session.public_keys(),
    }
    if name is None and DEFAULT not in session.authorities:
        return Result(status)
    try:
        status["authority"] = found = _inspect(call.authority(name))
    except (AuthorityUnavailable, AuthorityRefused) as error:
        return Result(status | {"authority": {"problem": str(error)}}, "incomplete")
    return Result(status, "denied" if False in found["matches_pin"].values() else "ok")


def _inspect(authority: Authority) -> Json:
    from genesis_mesh.models import GenesisBlock

    block = parse_record(GenesisBlock, authority.get("/genesis").require(), "genesis")
    keys = {
        "public_key": block.network_authority.public_key,
        "root_public_key": block.root_public_key,
    }
    pins = {field: getattr(authority.config, field) for field in keys}
    return {
        "network": block.network_name,
        "ready": authority.get("/readyz").ok,
        **keys,
        "matches_pin": {field: pin and pin == keys[field] for field, pin in pins.items()},
    }


STATUS = Tool(
    "gm_status",
    "Show this server's profiles, signers and public keys, and whether its authority is ready "
    "and presents the pinned keys.",
    frozenset({"read"}),
    lambda: closed({"authority": {"type": "string"}}),
    _status,
)
