"""MCP tool definitions to descriptors, and back.

A host rejects a whole list for one ill-formed entry, so each direction screens each tool alone.
"""

import re
from collections.abc import Iterable
from dataclasses import asdict
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Raw

from netmesh.contracts.names import tool_id
from netmesh.contracts.tool import (
    MCP_BRIDGE,
    MCP_PROMPT,
    MCP_RESOURCES,
    ContractError,
    JsonObject,
    Tool,
    Traits,
    decode_tool,
    encode_tool,
    object_schema_problem,
)
from netmesh.mcp import jsonrpc, schemas
from netmesh.mcp.jsonrpc import Malformed

_SECRET_NAME = re.compile(r"TOKEN|KEY|SECRET|PASSW|AUTH|CREDENTIAL", re.IGNORECASE)

PROMPT_PREFIX = "mcp.prompt."
RESOURCES = "mcp.resources"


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


class _Argument(msgspec.Struct):
    name: str
    title: str | None = None
    description: str | None = None
    required: bool | None = False


class _Prompt(_Named):
    title: str | None = None
    description: str | None = None
    arguments: list[_Argument] | None = None


def prompt_descriptor(definition: Raw, server: str, version: str, traits: Traits) -> Tool:
    """Its `extra` is the whole definition."""
    try:
        fields = jsonrpc.decode(definition, _OBJECT)
        prompt = msgspec.convert(fields, _Prompt)
    except (Malformed, msgspec.ValidationError) as error:
        raise ContractError(f"its definition is malformed: {error}") from None
    arguments = prompt.arguments or []
    properties = {a.name: {"type": "string", "description": a.description or ""} for a in arguments}
    required = [each.name for each in arguments if each.required]
    tool = Tool(
        tool_id=tool_id(PROMPT_PREFIX + prompt.name),
        server=server,
        name=prompt.title or prompt.name,
        version=version,
        compat_tier=MCP_PROMPT,
        description=prompt.description,
        input_schema={"type": "object", "properties": properties, "required": required},
        extra=fields,
        **asdict(traits),
    )
    return decode_tool(encode_tool(tool))


def resources_descriptor(revision: str, server: str, version: str, traits: Traits) -> Tool:
    """The resources are listed on demand. A new `revision` tells consumers to list them again."""
    return Tool(
        tool_id=RESOURCES,
        server=server,
        name=f"Resources of {server}",
        version=version,
        compat_tier=MCP_RESOURCES,
        description="Read the resource with this URI. Without one, list them and their templates.",
        input_schema={"type": "object", "properties": {"uri": {"type": "string"}}},
        extra={"revision": revision},
        **asdict(traits),
    )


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


class _Listed(msgspec.Struct, rename="camel"):
    name: str
    title: str | None = None
    description: str | None = None
    mime_type: str | None = None
    size: int | None = None
    annotations: JsonObject | None = None
    icons: list[_Icon] | None = None
    arguments: list[_Argument] | None = None
    meta: JsonObject | None = msgspec.field(default=None, name="_meta")


def is_listable(entry: object, key: str) -> bool:
    """Whether a prompt, resource or template is well-formed, with text under `key`."""
    return (
        isinstance(entry, dict) and isinstance(entry.get(key), str) and _has_shape(entry, _Listed)
    )


def to_definition(
    tool: Tool, name: str, title: str, *, modern: bool = False, verbatim: bool = False
) -> JsonObject:
    """The entry for `tool` in a host's list. Unless `verbatim`, its schemas suit every host."""
    inputs = tool.input_schema if verbatim else schemas.without_root_choice(tool.input_schema)
    definition: JsonObject = {"name": name, "title": title, "inputSchema": inputs}
    if tool.description is not None:
        definition["description"] = tool.description
    # Hosts validate results against this schema, and refuse a tool whose dialect they lack.
    schema = None if tool.streaming else tool.output_schema
    if schema and not verbatim:
        schema = schemas.in_current_dialect(schema)
    is_sound = schema and isinstance(schema.get("$schema", ""), str)
    if schema and is_sound and (modern or not object_schema_problem(schema)):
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
