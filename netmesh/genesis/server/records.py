"""The core's records, to and from JSON, with nothing dropped or guessed on the way."""

import base64
import dataclasses
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from netmesh.genesis.server.errors import dotted, invalid_record

_VERDICTS = ("accepted", "authorized", "valid", "verified", "allowed", "trusted")


def parse_json(text: str | bytes, field: str) -> Any:
    """Parse JSON as the core does, which refuses duplicate keys."""
    from genesis_mesh import strict_json

    try:
        return strict_json.loads(text)
    except strict_json.StrictJSONError as error:
        raise invalid_record(field, f"not strict JSON ({error.reason})") from None


def parse_record(model: Any, value: Any, field: str) -> Any:
    """`value` as a model of the core, or a `TypeAdapter`'s type, with no unknown field in it."""
    validate = model.validate_python if isinstance(model, TypeAdapter) else model.model_validate
    try:
        return validate(value, extra="forbid")
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        reason = "unknown field" if fault["type"] == "extra_forbidden" else fault["msg"]
        raise invalid_record(dotted([field, *fault["loc"]]), reason) from None


def tighten(definition: dict[str, Any], *, brief: bool) -> None:
    """Make a model's schema forbid unknown fields, as `parse_record` does, and drop its titles.

    A `brief` one keeps the first paragraph of each description.
    """
    if "properties" in definition:
        definition["additionalProperties"] = False
    for part in (definition, *definition.get("properties", {}).values()):
        part.pop("title", None)
        if brief and "description" in part:
            part["description"] = " ".join(part["description"].split("\n\n")[0].split())


def to_wire(value: Any) -> Any:
    """A value of the core as JSON. Records keep their signed form, and bytes become base64."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, Mapping):
        return {str(to_wire(key)): to_wire(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_wire(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(to_wire, value), key=str)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if hasattr(value, "to_wire"):
        return value.to_wire()
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True)
    if dataclasses.is_dataclass(value):
        return {each.name: to_wire(getattr(value, each.name)) for each in dataclasses.fields(value)}
    return to_jsonable_python(value)


def is_denial(value: Any) -> bool:
    """Whether a value says no. A signed denial is `accepted`, so every verdict must hold."""
    if not isinstance(value, dict):
        return value is False
    return any(value.get(verdict) is False for verdict in _VERDICTS) or (
        isinstance(value.get("decision"), dict) and is_denial(value["decision"])
    )
