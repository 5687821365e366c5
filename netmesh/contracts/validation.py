"""A caller's check of arguments against a tool's whole input schema.

The schema is a stranger's: no reference is fetched, and patterns match in linear time. What cannot
be checked on those terms is left to the tool, so that no valid call is refused.
"""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import msgspec

from netmesh.base.limits import MIB
from netmesh.contracts.arguments import argument_problem
from netmesh.contracts.tool import JsonObject

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

MAX_RULES = 50_000
"""Parts of a schema once its references are written out, which can double them at each step."""
MAX_PATTERNS = 256
_LONGEST_PROBLEM = 500
_NEGATING = ("not", "oneOf", "if", "maxContains")

_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder().decode


class ArgumentCheck:
    def __init__(self, schema: JsonObject) -> None:
        self.schema = schema
        self._validator = _compile(schema)

    def problem(self, arguments: Mapping[str, msgspec.Raw]) -> str | None:
        """Name the first field that breaks the schema, and the rule. It never quotes a value."""
        if self._validator is None:
            return argument_problem(self.schema, arguments)
        try:
            value = _decode(_encode(arguments))
            if self._validator.is_valid(value):
                return None
            problem = argument_problem(self.schema, arguments)
            return problem or _word(next(self._validator.iter_errors(value)))[:_LONGEST_PROBLEM]
        except (msgspec.DecodeError, ValueError, RecursionError):  # Such as 1e999, or deep nesting.
            return argument_problem(self.schema, arguments)


def _compile(schema: JsonObject) -> "Validator | None":
    import jsonschema_rs

    linear = jsonschema_rs.RegexOptions(size_limit=MIB)
    try:
        if _size(schema, schema, {}) > MAX_RULES:
            return None
        schema = deepcopy(schema)
        parts = list(_objects(schema))
        patterned = [part for part in parts if isinstance(part.get("pattern"), str)]
        # An identifier below the root changes what the references under it mean.
        if len(patterned) > MAX_PATTERNS or any(isinstance(p.get("$id"), str) for p in parts[1:]):
            return None
        for part in patterned:
            try:
                jsonschema_rs.validator_for({"pattern": part["pattern"]}, pattern_options=linear)
            except ValueError:  # It looks around or refers back.
                if any(keyword in each for each in parts for keyword in _NEGATING):
                    return None  # There, one rule fewer could refuse more.
                del part["pattern"]
        return jsonschema_rs.validator_for(
            schema, offline=True, validate_formats=False, pattern_options=linear, mask="it"
        )
    except (ValueError, LookupError, TypeError, RecursionError, jsonschema_rs.ReferencingError):
        return None


def _objects(value: object) -> Iterator[JsonObject]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _objects(child)


def _size(value: object, root: JsonObject, known: dict[str, int]) -> int:
    """Raise LookupError for a reference that is not a pointer into `root`."""
    if isinstance(value, list):
        return sum(_size(child, root, known) for child in value)
    if not isinstance(value, dict):
        return 1
    size = 1 + sum(_size(child, root, known) for child in value.values())
    for keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
        if isinstance(reference := value.get(keyword), str):
            if reference not in known:
                known[reference] = 1  # A cycle counts once.
                known[reference] = _size(_target(reference, root), root, known)
            size += known[reference]
    return size


def _target(reference: str, root: Any) -> object:
    start, *steps = unquote(reference).split("/")
    if start != "#":
        raise LookupError(reference)
    for step in steps:
        key = step.replace("~1", "/").replace("~0", "~")
        root = root[int(key) if isinstance(root, list) else key]
    return root


def _word(error: "ValidationError") -> str:
    path, kind = list(error.instance_path), error.kind.name
    details: dict[str, Any] = dict(error.kind.as_dict())
    if kind == "required":
        return f"{_field([*path, details['property']])} is required"
    if kind in ("additionalProperties", "unevaluatedProperties"):
        return f"{_field([*path, details['unexpected'][0]])} is not allowed"
    # Of a choice such as "this or null", only the branch of the value's own type is of interest.
    near = [
        errors[0]
        for errors in details.get("context", ())
        if errors and (errors[0].kind.name != "type" or list(errors[0].instance_path) != path)
    ]
    if near and kind != "oneOfMultipleValid":
        return ", or ".join(dict.fromkeys(map(_word, near)))
    return f"{_field(path) if path else 'object'} is invalid: {error.message}"


def _field(path: list[str | int]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in path)
    return repr("".join(steps).removeprefix("."))
