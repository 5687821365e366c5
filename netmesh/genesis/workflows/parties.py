"""The authorities that a workflow names, known by their pinned root keys and not by their word."""

import time
from typing import Annotated, Any

from pydantic import Field

from netmesh.base.errors import CredentialError
from netmesh.genesis.mesh.records import key_history, signer_of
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
        return key_history(view, root)
    except CredentialError as error:
        key = key_of(authority.name, "root_public_key")
        raise ToolError("authority_not_trusted", f"{key}: {error}", key=key) from None


def is_vouched(record: Any, history: Any) -> bool:
    """Whether a key that the authority held at the record's `issued_at` signed it."""
    try:
        signer_of(record, history, time.time())
    except CredentialError:
        return False
    return True
