"""A caller's check of arguments against the top level of a tool's input schema.

It needs no validator and decodes no value. It serves the meta-tools, and any tool whose whole
schema cannot be checked.
"""

from collections.abc import Mapping

import msgspec

from netmesh.contracts.tool import JsonObject

_TYPE_BY_FIRST_BYTE = {
    ord('"'): "string",
    ord("{"): "object",
    ord("["): "array",
    ord("t"): "boolean",
    ord("f"): "boolean",
    ord("n"): "null",
}
_TYPES = ("string", "object", "array", "boolean", "null", "number", "integer")


def argument_problem(schema: JsonObject, arguments: Mapping[str, msgspec.Raw]) -> str | None:
    """Name the first argument that is missing or of the wrong type."""
    for name in schema.get("required", ()):
        if name not in arguments:
            return f"{name!r} is required"
    properties = schema.get("properties", {})
    for name, value in arguments.items():
        rule = properties.get(name)
        if not isinstance(rule, dict):
            continue
        declared, actual = rule.get("type"), json_type(value)
        if declared == actual:
            continue
        listed = declared if isinstance(declared, list) else [declared]
        allowed = [kind for kind in _TYPES if kind in listed]
        if allowed and actual not in allowed and not (actual == "integer" and "number" in allowed):
            return f"{name!r} must be of type {' or '.join(allowed)}, not {actual}"
    return None


def json_type(value: msgspec.Raw) -> str:
    """The narrowest JSON Schema type of a well-formed value."""
    if kind := _TYPE_BY_FIRST_BYTE.get(memoryview(value)[0]):
        return kind
    digits = bytes(value)
    return "integer" if digits.lstrip(b"-").isdigit() or float(digits).is_integer() else "number"
