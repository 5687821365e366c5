"""What the catalogue holds: tools, resources and prompts. Declaring one imports no core."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, get_args

if TYPE_CHECKING:
    from netmesh.genesis.server.session import Call

Json = dict[str, Any]
Profile = Literal["read", "verify", "operator", "node", "write", "sign", "local"]
PROFILES: tuple[Profile, ...] = get_args(Profile)
Outcome = Literal["ok", "denied", "rejected", "incomplete"]

KEY_PATTERN = "^[A-Za-z0-9+/]{43}=$"
"""A public key: 32 bytes in base64."""

INVITATION = {
    "type": "object",
    "description": "The handle of a result of na_admin_create_invite; omit it to use the "
    "config's invite_token",
}
"""The schema of the argument that `Call.invite_token` reads."""


@dataclass(frozen=True)
class Tool:
    name: str
    summary: str
    """One sentence, which search reads and shows."""
    profiles: frozenset[str]
    """The tool needs every one."""
    schema: Callable[[], Json]
    """The JSON Schema of the arguments. It is asked for when first needed, so it may be slow."""
    run: Callable[["Call"], Any]
    """Runs on a thread, with handles resolved and arguments valid.

    It returns a `Result`, or a value: JSON, the core's models, dataclasses, times and bytes.
    """
    surface: str = ""
    """What of the core it covers: `http:GET /crl`, `python:MODULE:NAME` or `cli:COMMAND`."""
    destructive: bool = False

    @property
    def writes(self) -> bool:
        """Whether it changes or signs anything, and so goes through the write dispatch."""
        return not self.profiles.isdisjoint(("write", "sign"))


@dataclass(frozen=True)
class Result:
    """A value with its outcome stated, for a tool whose value does not show it.

    `denied` is a trust decision, and no error. `rejected` (a status other than 2xx) and
    `incomplete` (a workflow that stopped part way) are errors.
    """

    value: Any
    outcome: Outcome = "ok"
    beside: Mapping[str, Any] = field(default_factory=dict)
    """Fields to show beside `result`."""
    origin: str | None = None
    """The authority whose reply it is."""


@dataclass(frozen=True)
class Resource:
    uri: str
    """A URI, or for a template an RFC 6570 pattern."""
    name: str
    description: str


@dataclass(frozen=True)
class Prompt:
    name: str
    description: str
    render: Callable[[Mapping[str, str]], str]
    arguments: Mapping[str, str] = field(default_factory=dict)
    """The description of each argument. All are optional."""


def closed(properties: Json, *required: str) -> Json:
    """The schema of an object with these properties and no others."""
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | ({"required": list(required)} if required else {})
