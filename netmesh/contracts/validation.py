"""A caller's check of arguments against a tool's whole input schema.

The schema is a stranger's: no reference is fetched, and patterns match in linear time. What cannot
be checked on those terms is left to the tool, so that no valid call is refused.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import msgspec

from netmesh.contracts.arguments import argument_problem
from netmesh.contracts.tool import JsonObject

if TYPE_CHECKING:
    from jsonschema_rs import RegexOptions, ValidationError, Validator

MAX_RULES = 50_000
"""Parts of a schema once its references are written out, which can double them at each step."""
MAX_PATTERNS, MAX_PATTERN_TEXT = 256, 16_384
_AUTOMATON_BYTES = 128 * 1024
_FOLDS_CASE = re.compile(r"\(\?[a-zA-Z]*i")
"""Folding one wide class, ten characters long, takes milliseconds."""
_MOST_ERRORS = 200_000
_REFERRING = ("$ref", "$dynamicRef", "$recursiveRef")
_CHOICES = ("anyOf", "oneOf")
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
            return problem or _first_error(self._validator, self.schema, value)[:_LONGEST_PROBLEM]
        except (msgspec.DecodeError, ValueError, RecursionError):  # Such as 1e999, or deep nesting.
            return argument_problem(self.schema, arguments)


def _compile(schema: JsonObject) -> "Validator | None":
    import jsonschema_rs

    linear = jsonschema_rs.RegexOptions(size_limit=_AUTOMATON_BYTES)
    try:
        if _size(schema, schema, {}) > MAX_RULES:
            return None
        schema = deepcopy(schema)
        parts = list(_objects(schema))
        # An identifier below the root changes what the references under it mean.
        if any(isinstance(part.get("$id"), str) for part in parts[1:]):
            return None
        _drop_unusable_patterns(parts, linear)
        return jsonschema_rs.validator_for(
            schema, offline=True, validate_formats=False, pattern_options=linear, mask="it"
        )
    except (ValueError, LookupError, TypeError, RecursionError, jsonschema_rs.ReferencingError):
        return None


def _drop_unusable_patterns(parts: list[JsonObject], linear: "RegexOptions") -> None:
    """Raise ValueError if the rest would be slow to compile, or could refuse a valid call."""
    import jsonschema_rs

    patterned = [part for part in parts if isinstance(part.get("pattern"), str)]
    of_names = [pattern for part in parts for pattern in part.get("patternProperties", ())]
    patterns = [*of_names, *(part["pattern"] for part in patterned)]
    if len(patterns) > MAX_PATTERNS or sum(map(len, patterns)) > MAX_PATTERN_TEXT:
        raise ValueError("too many patterns")

    def is_usable(pattern: str) -> bool:
        if _FOLDS_CASE.search(pattern):
            return False
        try:
            jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=linear)
        except ValueError:  # It looks around, refers back or is too large.
            return False
        return True

    if not all(map(is_usable, of_names)):
        raise ValueError("a pattern decides which rules apply")
    if unusable := [part for part in patterned if not is_usable(part["pattern"])]:
        literals = [part.get(keyword) for part in parts for keyword in ("const", "enum")]
        if any(keyword in part for part in parts for keyword in _NEGATING) or any(
            "pattern" in each for each in _objects(literals)
        ):
            raise ValueError("one pattern fewer could refuse more")
        for part in unusable:
            del part["pattern"]


def _first_error(validator: "Validator", schema: JsonObject, value: object) -> str:
    """A verdict is cheap, but its reasons are not: a failed choice collects every error of every
    branch, and a recursion multiplies them at each level. Then the error stops at the choice.
    """
    import jsonschema_rs

    rules = _size(schema, schema, {})
    ways_back = rules - _size(schema, schema, {}, cycle=0)
    costly = _CHOICES + _REFERRING if ways_back > 1 else _CHOICES
    errors, level = 0, [value]
    while level and errors <= _MOST_ERRORS:
        errors += rules * len(level)
        rules *= ways_back or 1
        level = [child for each in level for child in _children(each)]
    try:
        if chosen := validator if errors <= _MOST_ERRORS else _compile(_sealed(schema, costly)):
            chosen.validate(value)
    except jsonschema_rs.ValidationError as error:
        return _word(error)
    return "object is invalid"


def _sealed(schema: JsonObject, keywords: Iterable[str]) -> JsonObject:
    """With each of these behind a double negation, which fails without giving reasons."""
    schema = deepcopy(schema)
    for part in list(_objects(schema)):
        for keyword in keywords:
            if isinstance(part.get(keyword), list | str):
                sealed = {"not": {"not": {keyword: part.pop(keyword)}}}
                part["allOf"] = [*part.get("allOf", ()), sealed]
    return schema


def _children(value: object) -> Iterable[object]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _objects(value: object) -> Iterator[JsonObject]:
    if isinstance(value, dict):
        yield value
    for child in _children(value):
        yield from _objects(child)


def _size(value: object, root: JsonObject, known: dict[str, int], cycle: int = 1) -> int:
    """Raise LookupError for a reference that is not a pointer into `root`."""
    size = 1 + sum(_size(child, root, known, cycle) for child in _children(value))
    if not isinstance(value, dict):
        return size
    for keyword in _REFERRING:
        if isinstance(reference := value.get(keyword), str):
            if reference not in known:
                known[reference] = cycle  # What a reference counts for inside its own target.
                known[reference] = _size(_target(reference, root), root, known, cycle)
            size += known[reference]
    # To learn what was evaluated, the rules beside these are run again.
    return size * 2 if "unevaluatedProperties" in value or "unevaluatedItems" in value else size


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
    subject = _field(path) if path else "object"
    if kind == "required":
        return f"{_field([*path, details['property']])} is required"
    if kind in ("additionalProperties", "unevaluatedProperties"):
        return f"{_field([*path, details['unexpected'][0]])} is not allowed"
    if kind == "not":
        return f"{subject} is invalid: it has no form that is allowed"
    # Of a choice such as "this or null", only the branch of the value's own type is of interest.
    near = [
        errors[0]
        for errors in details.get("context", ())
        if errors and (errors[0].kind.name != "type" or list(errors[0].instance_path) != path)
    ]
    if near and kind != "oneOfMultipleValid":
        return ", or ".join(dict.fromkeys(map(_word, near)))
    return f"{subject} is invalid: {error.message}"


def _field(path: list[str | int]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in path)
    return repr("".join(steps).removeprefix("."))
