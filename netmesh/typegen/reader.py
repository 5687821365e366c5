"""From JSON Schema, drafts 4 to 2020-12, to a `Shape`.

A value must satisfy a set of schemas at once: its own, and those that `allOf` and `$ref` bring in.
Each such set is read once, which ends recursion and keeps shared definitions shared.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from netmesh.contracts.tool import MAX_DEPTH, ContractError, JsonObject
from netmesh.typegen import keywords
from netmesh.typegen.document import Document
from netmesh.typegen.keywords import listed, mapped
from netmesh.typegen.shapes import (
    ANY,
    NEVER,
    Option,
    Property,
    Shape,
    covers,
    is_free,
    kind_of,
    obeys,
)

MAX_MEMBERS = 500


def read_schema(text: str, *, is_input: bool) -> Shape:
    """Raise `ContractError` with the reason if it cannot be used. An input is always an object."""
    try:
        document = Document(text)
        shape = _Reader(document).read()
        if is_input:
            shape = replace(shape, options=[o for o in shape.options if o.kind == "object"])
            if not shape.options:
                raise ContractError("allows no object")
    except ContractError as error:
        raise ContractError(f"its {'input' if is_input else 'output'} schema {error}") from None
    return shape


@dataclass
class _Demands:
    """All that one value must satisfy."""

    plain: dict[int, JsonObject] = field(default_factory=dict)
    unions: dict[int, tuple[list[Any], tuple[int, ...]]] = field(default_factory=dict)
    """Each with the schemas that led to it, none of which may turn up among its members."""
    seen: dict[int, JsonObject] = field(default_factory=dict)
    one_ofs: int = 0
    """How many of the unions, open or decided, refuse a value that fits two members."""
    is_impossible: bool = False

    def first(self, keyword: str) -> tuple[Any, ...]:
        return next(((each[keyword],) for each in self.seen.values() if keyword in each), ())


class _Reader:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._shapes: dict[frozenset[int], Shape] = {}
        self._options: dict[frozenset[int], list[Option]] = {}
        self._labels: dict[int, str] = {}
        self._waiting: deque[tuple[Shape, _Demands, int]] = deque()
        self._depth = 0
        self._made: list[object] = []
        """Schemas of our own making. They are known by `id`, so they must outlive the reading."""

    def read(self) -> Shape:
        root = self._shape([self._document.root])
        while self._waiting:
            shape, demands, self._depth = self._waiting.popleft()
            if self._depth > MAX_DEPTH:
                raise ContractError(f"nests deeper than {MAX_DEPTH} levels")
            ways = [
                (way, self._options_of(list(way.plain.values()))) for way in self._ways(demands)
            ]
            shape.options = _tidy(option for _, options in ways for option in options)
            shape.written = [(o, way.one_ofs) for way, options in ways for o in options]
            if sum(map(_width, shape.options)) > MAX_MEMBERS:
                raise ContractError(f"has a union of more than {MAX_MEMBERS:,} members")
        return root

    def _gather(self, demands: _Demands, schema: Any, trail: tuple[int, ...] = ()) -> None:
        self._document.spend(1)
        demands.is_impossible |= schema is False
        if id(schema) in trail:
            raise ContractError("has a $ref that leads back to itself")
        if len(trail) > MAX_DEPTH:
            raise ContractError(f"nests deeper than {MAX_DEPTH} levels")
        if not isinstance(schema, dict) or id(schema) in demands.seen:
            return
        demands.seen[id(schema)] = schema
        trail = (*trail, id(schema))
        if isinstance(reference := schema.get("$ref"), str):
            target, name = self._document.resolve(reference)
            self._labels.setdefault(id(target), name)
            self._gather(demands, target, trail)
            if self._document.ignores_ref_siblings:
                return
        if not keywords.ASSERTIONS.isdisjoint(schema):
            demands.plain[id(schema)] = schema
        for part in listed(schema, "allOf"):
            self._gather(demands, part, trail)
        for members in filter(None, (listed(schema, "anyOf"), listed(schema, "oneOf"))):
            demands.unions[id(members)] = members, trail
        demands.one_ofs += len(listed(schema, "oneOf")) > 1

    def _demands(self, schemas: Iterable[Any]) -> _Demands:
        demands = _Demands()
        for schema in schemas:
            self._gather(demands, schema)
        return demands

    def _shape(self, schemas: Iterable[Any]) -> Shape:
        return self._shape_of(self._demands(schemas))

    def _shape_of(self, demands: _Demands) -> Shape:
        key = frozenset((*demands.plain, *demands.unions))
        if demands.is_impossible or not key:
            return NEVER if demands.is_impossible else ANY
        if key not in self._shapes:
            owners = {*demands.plain, *(trail[-1] for _, trail in demands.unions.values())}
            self._shapes[key] = Shape([], *self._title([demands.seen[owner] for owner in owners]))
            self._waiting.append((self._shapes[key], demands, self._depth + 1))
        return self._shapes[key]

    def _title(self, schemas: list[JsonObject]) -> tuple[str | None, str | None]:
        """The name and description of something that a single schema defines."""
        if len(schemas) != 1:
            return None, None
        return self._labels.get(id(schemas[0])), _text(schemas[0].get("description"))

    def _ways(self, demands: _Demands) -> Iterator[_Demands]:
        """Each way to take one member of every union."""
        stack = [demands]
        while stack:
            way = stack.pop()
            if way.is_impossible:
                continue
            if not way.unions:
                yield way
                continue
            (_, (members, trail)), *others = way.unions.items()
            for member in reversed(members):
                self._document.spend(len(way.seen))
                stack.append(_Demands(dict(way.plain), dict(others), dict(way.seen), way.one_ofs))
                self._gather(stack[-1], member, trail)

    def _options_of(self, schemas: list[JsonObject]) -> list[Option]:
        key = frozenset(map(id, schemas))
        if key not in self._options:
            for each in schemas:
                self._document.spend_on(*map(each.get, ("enum", "const", "type", "required")))
            self._options[key] = list(self._build(schemas))
        for option in self._options[key]:
            self._document.spend_on(option.values, option.rules, option.description)
        return self._options[key]

    def _build(self, schemas: list[JsonObject]) -> Iterator[Option]:
        kinds, values = keywords.kinds(schemas), keywords.values(schemas)
        for kind in kinds:
            if values is None and kind == "integer" and "number" in kinds:
                continue
            rules, unchecked = keywords.rules(schemas, kind)
            option = Option(kind, rules=rules)
            option.label, option.description = self._title(schemas)
            if values is not None:
                own = [value for value in values if kind_of(value) == kind]
                if kind not in ("array", "object"):
                    own = [value for value in own if obeys(rules, value)]
                    option.values, option.rules = None if kind == "null" else own, {}
                else:
                    unchecked += [(k, s[k]) for s in schemas for k in ("enum", "const") if k in s]
                if not own:
                    continue
            if kind == "object":
                self._fill_object(option, schemas)
            elif kind == "array":
                unchecked += self._fill_array(option, schemas)
            for keyword, rule in unchecked:
                option.unchecked.setdefault(keyword, []).append(self._digest(keyword, rule))
            yield option

    def _digest(self, keyword: str, rule: object) -> str:
        may_lead_anywhere = keyword in keywords.DYNAMIC_REFERENCES
        return self._document.whole_digest if may_lead_anywhere else self._document.digest(rule)

    def _fill_object(self, option: Option, schemas: list[JsonObject]) -> None:
        named = [mapped(schema, "properties") for schema in schemas]
        rest = [
            self._either(
                mapped(each, "patternProperties").values(), each.get("additionalProperties")
            )
            for each in schemas
        ]
        required = {
            n: n for each in schemas for n in listed(each, "required") if isinstance(n, str)
        }
        for name in dict.fromkeys(name for names in (*named, required) for name in names):
            demands = self._demands(
                own.get(name, other) for own, other in zip(named, rest, strict=True)
            )
            self._document.spend_on(name, demands.first("description"), demands.first("default"))
            option.properties[name] = Property(
                self._shape_of(demands),
                name in required,
                next(map(_text, demands.first("description")), None),
                demands.first("default"),
            )
        option.items = self._shape(rest)

    def _fill_array(self, option: Option, schemas: list[JsonObject]) -> keywords.Unchecked:
        layouts = [
            (each["items"], each.get("additionalItems"))
            if isinstance(each.get("items"), list)
            else (listed(each, "prefixItems"), each.get("items"))
            for each in schemas
        ]
        rules = option.rules
        for first, rest in layouts:
            if rest is False:
                rules["maxItems"] = min(len(first), rules.get("maxItems", len(first)))
        length = rules.get("minItems")
        if length and length == rules.get("maxItems") and any(len(f) >= length for f, _ in layouts):
            option.positions = [
                self._shape(first[at] if at < len(first) else rest for first, rest in layouts)
                for at in range(length)
            ]
            return []
        option.items = self._shape(self._either(first, rest) for first, rest in layouts)
        return [("prefixItems", layout) for layout in layouts if layout[0]]

    def _either(self, some: Iterable[Any], other: Any) -> Any:
        if not (members := list(some)) or other is None or other is True:
            return other
        self._made.append({"anyOf": [*members, other]})
        return self._made[-1]


def _width(option: Option) -> int:
    """Python has no literal for a fraction, so each is a member of its own."""
    return len(option.values) if option.values and option.kind == "number" else 1


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value.strip() else None


def _tidy(options: Iterable[Option]) -> list[Option]:
    """Join the enums of each kind, and drop what an unconstrained option already allows."""
    distinct = list(dict.fromkeys(options))
    free = {option.kind: option for option in reversed(distinct) if is_free(option)}
    kept: list[Option] = []
    enums: dict[str, dict[Any, None]] = {}
    for option in distinct:
        if any(covers(kind, option.kind) and free[kind] is not option for kind in free):
            continue
        if option.values is None or option.unchecked:
            kept.append(option)
        else:
            enums.setdefault(option.kind, {}).update(dict.fromkeys(option.values))
    kept += [Option(kind, list(values)) for kind, values in enums.items()]
    return sorted(kept, key=lambda option: option.kind == "null")
