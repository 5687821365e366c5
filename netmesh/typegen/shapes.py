"""What a schema allows, in the one form that both generators and the diff read.

A `Shape` is a union of `Option`s, each of one JSON type. References and `allOf` are gone, so a
recursive schema is a cyclic graph. A shape never allows less than its schema does.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from typing import Any

KINDS = ("object", "array", "string", "number", "integer", "boolean", "null")
LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")


@dataclass(eq=False)
class Shape:
    options: list["Option"] = field(default_factory=list)
    label: str | None = None
    """The name of the definition that it came from."""
    description: str | None = None
    written: list[tuple["Option", int]] = field(default_factory=list)
    """Its members before any were joined, each with the number of `oneOf`s that it is under."""


ANY = Shape()
NEVER = Shape()


@dataclass(eq=False)
class Property:
    shape: Shape
    required: bool
    description: str | None = None
    default: tuple[Any, ...] = ()
    """Empty, or the default alone: null can be one."""


@dataclass(eq=False)
class Option:
    kind: str
    values: list[Any] | None = None
    """The only scalars allowed. An option with values has no rules."""
    rules: dict[str, Any] = field(default_factory=dict)
    """Bounds, `multipleOf`, `pattern` and `format`."""
    items: Shape = ANY
    """An array's items, or those of an object's values that `properties` does not name."""
    positions: list[Shape] = field(default_factory=list)
    """Only for an array of fixed length, in place of `items`."""
    properties: dict[str, Property] = field(default_factory=dict)
    unchecked: dict[str, list[str]] = field(default_factory=dict)
    """Keywords that no type expresses, each with a digest of what it says."""
    label: str | None = None
    description: str | None = None

    def children(self) -> Iterator[tuple[str, Shape]]:
        """The shapes inside it, each with a word to name it by."""
        for name, member in self.properties.items():
            yield name, member.shape
        for index, shape in enumerate(self.positions):
            yield f"Item{index}", shape
        yield "Item" if self.kind == "array" else "Value", self.items


ANY.options = [Option(kind) for kind in KINDS if kind != "integer"]


def is_free(option: Option) -> bool:
    """Whether it allows every value of its kind."""
    return option.items is ANY and not (
        option.values or option.rules or option.properties or option.unchecked
    )


def kind_of(value: object) -> str:
    match value:
        case bool():
            return "boolean"
        case int():
            return "integer"
        case float():
            return "integer" if value.is_integer() else "number"
        case str():
            return "string"
        case list():
            return "array"
        case dict():
            return "object"
    return "null"


def covers(kind: str, other: str) -> bool:
    return kind == other or (kind, other) == ("number", "integer")


def allows(shape: Shape, value: Any, without: Callable[[Option], object] = lambda _: False) -> bool:
    """For defaults and enum values. Anything that is left unchecked passes."""
    known: dict[tuple[int, int], bool] = {}

    def fits(shape: Shape, value: Any) -> bool:
        key = id(shape), id(value)
        if key not in known:
            known[key] = shape is ANY or any(
                fits_option(option, value) for option in shape.options if not without(option)
            )
        return known[key]

    def fits_option(option: Option, value: Any) -> bool:
        if not covers(option.kind, kind_of(value)) or not obeys(option.rules, value):
            return False
        if option.kind == "array":
            shapes = option.positions or [option.items] * len(value)
            return all(map(fits, shapes, value))
        if option.kind == "object":
            named = option.properties
            return all(name in value for name in named if named[name].required) and all(
                fits(named[name].shape if name in named else option.items, item)
                for name, item in value.items()
            )
        return option.values is None or value in option.values

    return fits(shape, value)


def obeys(rules: dict[str, Any], value: Any) -> bool:
    size = len(value) if isinstance(value, str | list) else value
    for keyword, rule in rules.items():
        if keyword.startswith("exclusive") and size == rule:
            return False
        if (keyword in LOWER_BOUNDS and size < rule) or (keyword in UPPER_BOUNDS and size > rule):
            return False
        if keyword == "multipleOf" and Fraction(str(value)) % Fraction(str(rule)):
            return False
        if keyword == "pattern" and not matcher(rule).isinstance_python(value):
            return False
    return True


@lru_cache(maxsize=16)
def matcher(pattern: str) -> Any:
    """Pydantic's engine, which never backtracks. None for a pattern that it cannot run."""
    from pydantic_core import SchemaError, SchemaValidator

    try:
        return SchemaValidator({"type": "str", "pattern": pattern})
    except SchemaError:
        return None
