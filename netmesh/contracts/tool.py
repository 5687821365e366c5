"""The descriptor that every published tool has, whatever implements it.

A descriptor that came through `decode_tool` is bounded in size and depth, has an id that is safe
in a shell, and has an input schema whose top level any MCP host can read.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec

from netmesh.base.errors import SdkError
from netmesh.base.limits import MIB
from netmesh.contracts.announcement import SERVICE_NAME_PATTERN
from netmesh.contracts.names import TOOL_ID_PATTERN

MAX_TOOL_BYTES = MIB
MAX_DEPTH = 64

NATIVE = "native"
"""The tier whose request is its arguments as JSON, and whose reply is its result as JSON."""
MCP_BRIDGE = "mcp_bridge"
"""The tier whose request is `{"arguments": ...}`, and whose reply is an MCP tool result."""
MCP_PROMPT = "mcp_prompt"
"""One prompt of an MCP server. It is a capability so that policy and consent cover it."""
MCP_RESOURCES = "mcp_resources"
"""All the resources of an MCP server, likewise."""

JsonObject = dict[str, Any]
CredentialStatus = Literal["unknown", "credentialed", "none"]
Substitutability = Literal["provider_local", "provider_equivalent"]
_Word = Annotated[str, msgspec.Meta(pattern=r"\A[a-z_]{1,32}\Z")]


class ContractError(SdkError):
    """A tool's description cannot be used."""


@dataclass(frozen=True)
class Traits:
    """What the operator declares about all of one server's tools."""

    credential_status: CredentialStatus = "unknown"
    substitutability: Substitutability = "provider_local"


class Tool(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, dict=True):
    tool_id: Annotated[str, msgspec.Meta(pattern=TOOL_ID_PATTERN)]
    server: Annotated[str, msgspec.Meta(pattern=SERVICE_NAME_PATTERN)]
    """The name that its server is announced under."""
    name: str
    """For people: the title if there is one."""
    version: str
    compat_tier: _Word
    """How calls are encoded. A consumer calls only the tiers that it knows."""
    input_schema: JsonObject
    output_schema: JsonObject | None = None
    description: str | None = None
    credential_status: CredentialStatus = "unknown"
    substitutability: Substitutability = "provider_local"
    streaming: bool = False
    """It answers with any number of items, each of which `output_schema` describes."""
    stateless: bool = False
    estimated_time_ms: Annotated[int, msgspec.Meta(ge=0)] = 0
    tags: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    governed: bool = False
    """Each call needs a policy decision of the provider's Genesis authority."""
    disclosed: tuple[str, ...] = ()
    """The arguments whose values that authority is shown. Of the others it gets only a digest."""
    extra: JsonObject = {}
    """The rest of an MCP definition, untouched: annotations, icons and fields yet to come."""

    @cached_property
    def service(self) -> str:
        """The name of the service that runs this tool."""
        return f"tool/{self.server}/{self.tool_id}"


class _ObjectSchema(msgspec.Struct):
    type: Literal["object"]
    properties: dict[str, JsonObject | bool] = {}
    required: list[str] = []
    dialect: str = msgspec.field(default="", name="$schema")


_decoder = msgspec.json.Decoder(Tool)


def encode_tool(tool: Tool) -> bytes:
    return msgspec.json.encode(tool)


def decode_tool(data: bytes | msgspec.Raw) -> Tool:
    """Read a stranger's descriptor, or raise `ContractError` with the reason."""
    if len(data) > MAX_TOOL_BYTES:
        raise ContractError(f"its definition is larger than {MAX_TOOL_BYTES // MIB} MiB")
    try:
        tool = _decoder.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ContractError(f"its definition is malformed: {error}") from None
    if _deeper_than(MAX_DEPTH, tool.input_schema, tool.output_schema, tool.extra):
        raise ContractError(f"its definition nests deeper than {MAX_DEPTH} levels")
    if problem := object_schema_problem(tool.input_schema):
        raise ContractError(f"its input schema does not describe an object: {problem}")
    return tool


def object_schema_problem(schema: JsonObject) -> str | None:
    """What keeps `schema` from being a well-formed schema for an object, at its top level."""
    try:
        msgspec.convert(schema, _ObjectSchema)
    except msgspec.ValidationError as error:
        return str(error)
    return None


def _deeper_than(limit: int, *values: object) -> bool:
    level = list(values)
    for _ in range(limit):
        level = [
            child
            for value in level
            if isinstance(value, dict | list)
            for child in (value.values() if isinstance(value, dict) else value)
        ]
        if not level:
            return False
    return True
