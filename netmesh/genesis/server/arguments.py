"""Checking a call's arguments against its tool's schema."""

from functools import cache
from typing import Any

import jsonschema_rs

from netmesh.genesis.server.errors import ToolError, dotted, invalid_argument, invalid_record
from netmesh.genesis.server.tool import Json, Tool

_Kind = jsonschema_rs.ValidationErrorKind


@cache
def schema_of(tool: Tool) -> Json:
    return tool.schema()


@cache
def validator_of(tool: Tool) -> Any:
    return jsonschema_rs.Draft202012Validator(schema_of(tool), mask="the value")


def check(tool: Tool, arguments: Json) -> None:
    try:
        validator_of(tool).validate(arguments)
    except jsonschema_rs.ValidationError as error:
        fault = _explain(error)
        # Whoever misnames one of a tool's own arguments has not seen its schema.
        if not error.instance_path:
            fault.details["takes"] = list(schema_of(tool).get("properties", ()))
        raise fault from None


def _explain(error: Any) -> ToolError:
    kind, path = error.kind, list(error.instance_path)
    if isinstance(kind, _Kind.AnyOf | _Kind.OneOfNotValid):
        # The branch that got furthest is the one that was meant.
        faults = [fault for branch in kind.context for fault in branch]
        return _explain(max(faults, key=_progress))
    # Records are the definitions that a schema refers to.
    refuse = invalid_record if "$defs" in error.schema_path else invalid_argument
    if isinstance(kind, _Kind.Required):
        return refuse(dotted([*path, kind.property]), "is required")
    if isinstance(kind, _Kind.AdditionalProperties):
        return refuse(dotted([*path, kind.unexpected[0]]), "unknown field")
    return refuse(dotted(path) or "arguments", error.message)


def _progress(error: Any) -> tuple[int, bool]:
    return len(error.instance_path), not isinstance(error.kind, _Kind.Type)
