"""The keywords that constrain one value, merged over every schema that applies to it.

A keyword whose value is malformed constrains nothing.
"""

import math
import re
import sys
from typing import Any

from netmesh.contracts.tool import JsonObject
from netmesh.typegen.shapes import KINDS, LOWER_BOUNDS, UPPER_BOUNDS, covers, kind_of, matcher

_NUMERIC = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf")
_RULES = {
    "number": _NUMERIC,
    "integer": _NUMERIC,
    "string": ("minLength", "maxLength", "pattern", "format"),
    "array": ("minItems", "maxItems"),
}
DYNAMIC_REFERENCES = ("$dynamicRef", "$recursiveRef")
_ALWAYS_UNCHECKED = ("not", "if", "then", "else", *DYNAMIC_REFERENCES)
_UNCHECKED = {
    "array": ("uniqueItems", "contains", "minContains", "maxContains", "unevaluatedItems"),
    "object": (
        *("minProperties", "maxProperties", "propertyNames", "patternProperties"),
        *("dependentRequired", "dependentSchemas", "dependencies", "unevaluatedProperties"),
    ),
}
_HARMLESS = (("uniqueItems", False), ("propertyNames", {"type": "string"}), ("minProperties", 0))
_MAX_SIZE = 2**31
_LOOK_AROUND = re.compile(r"\(\?<?[=!]")
"""Even escaped, this makes datamodel-code-generator give a whole model a backtracking engine."""
_NEIGHBOURS = {
    "patternProperties": ("additionalProperties",),
    "contains": ("minContains",),
    "unevaluatedItems": ("prefixItems", "items", "additionalItems", "contains"),
}
"""Keywords that change what another one means."""

ASSERTIONS = frozenset(
    ("type", "enum", "const", "items", "prefixItems", "properties", "required")
).union(["additionalProperties"], _ALWAYS_UNCHECKED, *_RULES.values(), *_UNCHECKED.values())

Unchecked = list[tuple[str, object]]


def listed(schema: JsonObject, keyword: str) -> list[Any]:
    return value if isinstance(value := schema.get(keyword), list) else []


def mapped(schema: JsonObject, keyword: str) -> JsonObject:
    return value if isinstance(value := schema.get(keyword), dict) else {}


def kinds(schemas: list[JsonObject]) -> list[str]:
    allowed = list(KINDS)
    for schema in schemas:
        named = listed(schema, "type") or [schema.get("type")]
        if all(kind in KINDS for kind in named):
            # OpenAPI's word, which servers that are made from OpenAPI documents pass on.
            named = [*named, "null"] if schema.get("nullable") is True else named
            allowed = [kind for kind in allowed if any(covers(name, kind) for name in named)]
    return allowed


def values(schemas: list[JsonObject]) -> list[Any] | None:
    """What `enum` and `const` leave, or None without them."""
    choices = [each["enum"] for each in schemas if isinstance(each.get("enum"), list)]
    choices += [[each["const"]] for each in schemas if "const" in each]
    if not choices:
        return None
    first, *others = [dict(map(_keyed, choice)) for choice in choices]
    return [value for key, value in first.items() if all(key in other for other in others)]


def _keyed(value: Any) -> tuple[object, Any]:
    kind = kind_of(value)
    value = int(value) if kind == "integer" else value
    return (kind, None if kind in ("array", "object") else value), value


def rules(schemas: list[JsonObject], kind: str) -> tuple[dict[str, Any], Unchecked]:
    """What a type can check for this kind of value, and what it cannot."""
    merged: dict[str, Any] = {}
    unchecked: Unchecked = []
    for schema in schemas:
        for keyword in (*_ALWAYS_UNCHECKED, *_UNCHECKED.get(kind, ())):
            if keyword in schema and (keyword, schema[keyword]) not in _HARMLESS:
                said = [schema.get(each) for each in (keyword, *_NEIGHBOURS.get(keyword, ()))]
                unchecked.append((keyword, said))
        for written in _RULES.get(kind, ()):
            if (found := _rule(schema, written, kind)) is None:
                continue
            keyword, rule = found
            if keyword in LOWER_BOUNDS or keyword in UPPER_BOUNDS:
                tighter = max if keyword in LOWER_BOUNDS else min
                merged[keyword] = tighter(rule, merged.get(keyword, rule))
            elif not _is_checkable(keyword, rule, kind) or merged.setdefault(keyword, rule) != rule:
                unchecked.append(found)
    return merged, unchecked


def _is_checkable(keyword: str, rule: Any, kind: str) -> bool:
    if keyword == "pattern":
        return not _LOOK_AROUND.search(rule) and matcher(rule) is not None
    return keyword != "multipleOf" or kind == "number" or isinstance(rule, int)


def _rule(schema: JsonObject, keyword: str, kind: str) -> tuple[str, Any] | None:
    rule: Any = schema.get(keyword)
    if keyword in ("pattern", "format"):
        return (keyword, rule) if isinstance(rule, str) and rule else None
    if not covers("number", kind_of(rule)) or abs(rule) > sys.float_info.max:
        return None
    rule = int(rule) if kind_of(rule) == "integer" else rule
    if keyword not in _NUMERIC:
        is_size = isinstance(rule, int) and int(keyword in LOWER_BOUNDS) <= rule < _MAX_SIZE
        return (keyword, rule) if is_size else None
    if keyword == "multipleOf":
        return (keyword, rule) if rule > 0 else None
    # Draft 4 marks a bound as exclusive with a flag beside it.
    if schema.get(exclusive := f"exclusive{keyword.capitalize()}") is True:
        keyword = exclusive
    if kind == "number":
        return keyword, rule
    if keyword in LOWER_BOUNDS:
        return "minimum", math.ceil(rule) if keyword == "minimum" else math.floor(rule) + 1
    return "maximum", math.floor(rule) if keyword == "maximum" else math.ceil(rule) - 1
