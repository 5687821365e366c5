"""The pieces that request schemas are made of."""

import importlib
from typing import Any

from netmesh.genesis.server.records import tighten
from netmesh.genesis.server.tool import KEY_PATTERN, Json

TEXT = {"type": "string", "minLength": 1}
FLAG = {"type": "boolean"}
OBJECT = {"type": "object"}
COUNT = {"type": "integer", "minimum": 0}
POSITIVE = {"type": "integer", "minimum": 1}
TIME = {"type": "string", "format": "date-time"}
TEXTS = {"type": "array", "items": TEXT}
SOME_TEXTS = TEXTS | {"minItems": 1}
KEY = {"type": "string", "pattern": KEY_PATTERN, "description": "Public key, base64"}
KEYS = {"type": "array", "items": KEY}
TRUSTED_KEYS = KEYS | {"description": "Without them, the authority uses the keys that it knows"}
HOURS = POSITIVE | {"default": 168}
ROLES = {
    "type": "array",
    "minItems": 1,
    "items": {"type": "string", "pattern": "^role:(anchor|bridge|client|operator|service:)"},
}

_MODEL = "$model"


def choice(*values: str) -> Json:
    return {"enum": list(values)}


def text(longest: int) -> Json:
    return TEXT | {"maxLength": longest}


def page(largest: int) -> Json:
    return POSITIVE | {"maximum": largest}


def many(item: Json) -> Json:
    return {"type": "array", "items": item}


def mapping(value: Json) -> Json:
    return {"type": "object", "additionalProperties": value}


def about(schema: Json, description: str) -> Json:
    return schema | {"description": description}


def record(model: str) -> Json:
    """A model of `genesis_mesh.models`, as `module.Class`. `with_records` loads it."""
    return {_MODEL: model}


def with_records(schema: Json) -> Json:
    """`schema` with the definition of each record in it, closed to unknown fields."""
    definitions: Json = {}

    def link(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if _MODEL not in node:
            return {key: link(value) for key, value in node.items()}
        module, _, name = node[_MODEL].partition(".")
        model = getattr(importlib.import_module(f"genesis_mesh.models.{module}"), name)
        own = model.model_json_schema()
        definitions.update(own.pop("$defs", {}), **{name: own})
        return {"$ref": f"#/$defs/{name}"}

    linked: Json = link(schema)
    for definition in definitions.values():
        tighten(definition, brief=True)
    return linked | ({"$defs": definitions} if definitions else {})
