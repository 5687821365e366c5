"""Fitting a server's schemas to what hosts accept, without changing which values pass."""

from typing import Any

from netmesh.contracts.tool import JsonObject

_CURRENT = "json-schema.org/draft/2020-12/schema"
_CONVERTIBLE = ("json-schema.org/draft-07/schema", "json-schema.org/draft-06/schema")
_ONE = (
    *("items", "additionalItems", "additionalProperties", "contains", "propertyNames"),
    *("not", "if", "then", "else"),
)
_CHOICES = ("oneOf", "anyOf", "allOf")
_BY_NAME = ("properties", "patternProperties", "definitions", "$defs", "dependencies")
_BESIDE_REF = ("$ref", "definitions", "$defs", "title", "description", "default")
_MOVED = ("/items/", "/additionalItems", "/dependencies/")


class _NoEquivalent(Exception):
    pass


def in_current_dialect(schema: JsonObject) -> JsonObject | None:
    """The same schema in JSON Schema 2020-12, or None if it cannot be said to be the same."""
    dialect = str(schema.get("$schema", _CURRENT)).rstrip("#")
    if dialect.endswith(_CURRENT):
        return schema
    if not dialect.endswith(_CONVERTIBLE):
        return None
    try:
        converted: JsonObject = _convert({k: v for k, v in schema.items() if k != "$schema"})
    except _NoEquivalent:
        return None
    return converted


def _convert(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_convert(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    new = dict(schema)
    if "$ref" in new:  # The older drafts ignore what stands beside a reference.
        new = {key: value for key, value in new.items() if key in _BESIDE_REF}
    for key in new.keys() & {*_ONE, *_CHOICES}:
        new[key] = _convert(new[key])
    for key in new.keys() & {*_BY_NAME}:
        if isinstance(new[key], dict):
            new[key] = {name: _convert(each) for name, each in new[key].items()}
    target = str(new.get("$ref", "")).replace("/properties/items/", "/")
    into_tuple = any(part.isdigit() for part in target.partition(_MOVED[0])[2].split("/"))
    if into_tuple or any(part in target for part in _MOVED[1:]) or "#" in str(new.get("$id")):
        raise _NoEquivalent
    rest = new.pop("additionalItems", True)
    if isinstance(new.get("items"), list):
        new["prefixItems"], new["items"] = new["items"], rest
    if isinstance(dependencies := new.pop("dependencies", None), dict):
        for name, each in dependencies.items():
            kind = "dependentRequired" if isinstance(each, list) else "dependentSchemas"
            if not isinstance(held := new.get(kind, {}), dict):
                raise _NoEquivalent
            new[kind] = held | {name: each}
    return new


def without_root_choice(schema: JsonObject) -> JsonObject:
    """Some model APIs refuse a whole list for one `oneOf` at the root of an input schema.

    The branches' properties are offered together. That accepts more, and the server still judges.
    """
    if not any(key in schema for key in _CHOICES):
        return schema
    variants: dict[str, list[Any]] = {}
    for key in _CHOICES:
        for branch in schema[key] if isinstance(schema.get(key), list) else ():
            properties = _resolved(branch, schema).get("properties")
            for name, rule in properties.items() if isinstance(properties, dict) else ():
                if isinstance(rule, dict | bool) and rule not in variants.setdefault(name, []):
                    variants[name].append(rule)
    merged = {k: v[0] if len(v) == 1 else {"anyOf": v} for k, v in variants.items() if v}
    kept = {key: value for key, value in schema.items() if key not in _CHOICES}
    return kept | {"properties": merged | schema.get("properties", {})}


def _resolved(branch: Any, root: JsonObject) -> JsonObject:
    if isinstance(branch, dict) and str(branch.get("$ref")).startswith("#/"):
        steps, branch = branch["$ref"].split("/")[1:], root
        for step in steps:
            branch = branch.get(step) if isinstance(branch, dict) else None
    return branch if isinstance(branch, dict) else {}
