"""The authorities that a workflow names, known by their pinned root keys and not by their word."""

from datetime import UTC, datetime
from typing import Annotated, Any

from genesis_mesh.crypto import verify_model_signature
from genesis_mesh.models.key_succession import na_keys_vouching_at
from pydantic import Field

from netmesh.genesis.offline.argument_types import verified_history
from netmesh.genesis.server.config import key_of
from netmesh.genesis.server.errors import ToolError
from netmesh.genesis.server.session import Authority, Call

AuthorityName = Annotated[
    str, Field(description="A name in the config's authorities; default is authority_url.")
]
Hours = Annotated[int, Field(ge=1, le=24 * 3660)]
Roles = Annotated[list[str], Field(min_length=1, max_length=64)]


def administered(call: Call, name: str, field: str = "authority") -> Authority:
    """An authority whose operator key is configured, so that no step fails for lack of it."""
    authority = call.authority(name, field)
    authority.operator()
    return authority


def history_of(authority: Authority) -> Any:
    """The core's `NAKeyHistory`, verified from the root key in the config."""
    root = authority.pinned("root_public_key")
    view = authority.get("/na/key-history").require()
    try:
        return verified_history(view, root)
    except ValueError as error:
        key = key_of(authority.name, "root_public_key")
        raise ToolError("authority_not_trusted", f"{key}: {error}", key=key) from None


def is_vouched(record: Any, history: Any) -> bool:
    """Whether a key that the authority held at the record's `issued_at` signed it."""
    keys = na_keys_vouching_at(history, record.issued_at, datetime.now(UTC))
    return any(verify_model_signature(record, s, key) for s in record.signatures for key in keys)
