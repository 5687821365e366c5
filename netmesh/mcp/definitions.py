"""MCP tool definitions to descriptors, and back.

A host rejects a whole list for one ill-formed entry, so each direction screens each tool alone.
"""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Raw

from netmesh.contracts.names import tool_id
from netmesh.contracts.tool import (
    MCP_BRIDGE,
    ContractError,
    JsonObject,
    Tool,
    Traits,
    decode_tool,
    encode_tool,
    object_schema_problem,
)
from netmesh.mcp import jsonrpc
from netmesh.mcp.jsonrpc import Malformed

_SECRET_NAME = re.compile(r"TOKEN|KEY|SECRET|PASSW|AUTH|CREDENTIAL", re.IGNORECASE)
_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def suggests_credentials(variable_names: Iterable[str]) -> bool:
    return any(_SECRET_NAME.search(name) for name in variable_names)


class _Named(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(min_length=1)]


_NAMED = msgspec.json.Decoder(_Named)
_OBJECT = msgspec.json.Decoder(JsonObject)


def name_of(definition: Raw) -> str | None:
    try:
        return jsonrpc.decode(definition, _NAMED).name
    except Malformed:
        return None


def to_descriptor(definition: Raw, server: str, version: str, traits: Traits) -> Tool:
    """Describe one entry of a server's list, or raise `ContractError` with the reason."""
    if name_of(definition) is None:
        raise ContractError("it has no name")
    try:
        fields = jsonrpc.decode(definition, _OBJECT)
    except Malformed as error:
        raise ContractError(f"its definition is malformed: {error}") from None
    name, title = fields.pop("name"), fields.pop("title", None)
    tool = Tool(
        tool_id=tool_id(name),
        server=server,
        name=title or name,
        version=version,
        compat_tier=MCP_BRIDGE,
        description=fields.pop("description", None),
        input_schema=_as_object_schema(fields.pop("inputSchema", None)),
        output_schema=fields.pop("outputSchema", None),
        credential_status=traits.credential_status,
        substitutability=traits.substitutability,
        extra=fields,
    )
    # Consumers apply this screen too. Applying it here tells the operator what they would drop.
    return decode_tool(encode_tool(tool))


def _as_object_schema(schema: Any) -> Any:
    """Arguments are always an object, so servers often leave that, or the whole schema, unsaid."""
    if schema is None:
        return {"type": "object"}
    if not isinstance(schema, dict):
        return schema
    unsaid = [key for key in ("properties", "required") if schema.get(key) is None]
    return {"type": "object"} | {key: value for key, value in schema.items() if key not in unsaid}


class _Annotations(msgspec.Struct, rename="camel"):
    title: str = ""
    read_only_hint: bool = False
    destructive_hint: bool = False
    idempotent_hint: bool = False
    open_world_hint: bool = False


class _Icon(msgspec.Struct, rename="camel"):
    src: str
    mime_type: str = ""
    sizes: list[str] = []
    theme: Literal["light", "dark"] = "light"


_SHAPES: dict[str, Any] = {"annotations": _Annotations, "icons": list[_Icon], "_meta": JsonObject}
# `execution` promises tasks, which are not relayed. The others come from the descriptor.
_NOT_COPIED = {"execution", "name", "title", "description", "inputSchema", "outputSchema"}


def to_definition(tool: Tool, name: str, title: str) -> JsonObject:
    """The entry for `tool` in a host's list, valid in every revision."""
    definition: JsonObject = {"name": name, "title": title, "inputSchema": tool.input_schema}
    if tool.description is not None:
        definition["description"] = tool.description
    # Hosts validate results against this schema, and refuse a tool whose dialect they lack.
    schema = tool.output_schema
    is_plain = schema and not tool.streaming and not object_schema_problem(schema)
    if schema and is_plain and schema.get("$schema", _DIALECT) == _DIALECT:
        definition["outputSchema"] = schema
    for key, value in tool.extra.items():
        if key not in _NOT_COPIED and _has_shape(value, _SHAPES.get(key, Any)):
            definition[key] = value
    return definition


def _has_shape(value: object, shape: Any) -> bool:
    try:
        msgspec.convert(value, shape)
    except msgspec.ValidationError:
        return False
    return True
