"""How the values that two shapes allow differ, and in which direction."""

import json
from collections import deque
from collections.abc import Iterator
from enum import Flag
from itertools import combinations
from typing import NamedTuple

from netmesh.contracts.tool import ContractError
from netmesh.typegen.shapes import (
    ANY,
    LOWER_BOUNDS,
    NEVER,
    UPPER_BOUNDS,
    Option,
    Shape,
    allows,
    covers,
    is_free,
)

MAX_COMPARISONS = 200_000


class Effect(Flag):
    NONE = 0
    NARROWS = 1
    """A value that was allowed is refused."""
    WIDENS = 2
    """A value that was refused is allowed."""
    BOTH = 3


class Difference(NamedTuple):
    path: str
    detail: str
    effect: Effect


class _Pair(NamedTuple):
    path: str
    old: Shape
    new: Shape


_Findings = Iterator[Difference | _Pair]


def compare(old: Shape, new: Shape, path: str = "") -> list[Difference]:
    """A change to a shared definition is reported once, at the shortest path to it."""
    try:
        return _Comparison(old).run(_Pair(path, old, new))
    except RecursionError:
        raise ContractError("its unions nest too deeply to compare") from None


class _Comparison:
    def __init__(self, root: Shape) -> None:
        self._roots = set(root.options)
        self._effects: dict[tuple[Option, Option], Effect] = {}
        self._reused: set[tuple[Option, Option]] = set()
        self._overlaps: dict[Shape, bool] = {}
        self._steps = 0

    def run(self, first: _Pair) -> list[Difference]:
        found, seen, waiting = [], {first[1:]}, deque([first])
        while waiting:
            for each in self._shapes(*waiting.popleft()):
                if isinstance(each, Difference):
                    found.append(each)
                elif each.old is not each.new and each[1:] not in seen:
                    seen.add(each[1:])
                    waiting.append(each)
        return sorted(dict.fromkeys(found), key=_place)

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_COMPARISONS:
            raise ContractError(f"its schemas take more than {MAX_COMPARISONS:,} steps to compare")

    def _effect(self, old: Option, new: Option) -> Effect:
        self._spend(1)
        if not (covers(old.kind, new.kind) or covers(new.kind, old.kind)) or _apart(old, new):
            return Effect.BOTH
        if (old, new) in self._effects:
            self._reused.add((old, new))
            return self._effects[old, new]
        # A recursive type meets this pair again, and any difference shows on the way there.
        effect = self._effects[old, new] = Effect.NONE
        known = len(self._effects)
        for difference in self.run(_Pair("", Shape([old]), Shape([new]))):
            effect |= difference.effect
        # What was concluded from this pair being alike does not hold.
        while effect and (old, new) in self._reused and len(self._effects) > known:
            self._effects.popitem()
        self._effects[old, new] = effect
        return effect

    def _shapes(self, path: str, old: Shape, new: Shape) -> _Findings:
        self._spend(1)
        yield from self._one_of(path, old, new)
        before, after = ([o for o in s.options if o.kind != "null"] for s in (old, new))
        lost = [o for o in before if not _has(after, o.kind)]
        gained = [o for o in after if not _has(before, o.kind)]
        was_nullable, is_nullable = len(before) < len(old.options), len(after) < len(new.options)
        if was_nullable and not is_nullable:
            yield Difference(path, "nullable → non-nullable", Effect.NARROWS)
        if is_nullable and not was_nullable:
            yield Difference(path, "non-nullable → nullable", Effect.WIDENS)
        if lost or gained:
            detail = f"type {_kinds(old)} → {_kinds(new)}"
            yield Difference(path, detail, _effect(bool(lost), bool(gained)))
        for kinds in (("object",), ("array",), ("string",), ("number", "integer"), ("boolean",)):
            olds, news = ([o for o in side if o.kind in kinds] for side in (before, after))
            if len(olds) == len(news) == 1:
                yield from self._options(path, olds[0], news[0])
            elif olds and news:
                yield from self._unions(path, olds, news)

    def _options(self, path: str, old: Option, new: Option) -> _Findings:
        # Without properties, a whole request has no arguments. Anything inside it is a map.
        if is_free(old) and old not in self._roots:
            for name, member in new.properties.items():
                yield _Pair(f"{path}.{name}", ANY, member.shape)
        yield from _options(path, old, new)

    def _one_of(self, path: str, old: Shape, new: Shape) -> _Findings:
        """Where members overlap, widening one of them narrows the whole, and the reverse."""
        before, after = self._overlap(old), self._overlap(new)
        if before != after:
            detail = f"oneOf with overlapping members {'added' if after else 'removed'}"
            yield Difference(path, detail, _effect(after, before))
        elif before and not self._are_alike(old, new):
            yield Difference(path, "oneOf with overlapping members changed", Effect.BOTH)

    def _overlap(self, shape: Shape) -> bool:
        if shape not in self._overlaps:
            rivals = [option for option, one_ofs in shape.written if one_ofs]
            size = sum(1 + len(each.values or each.properties) for each in rivals)
            self._spend(len(rivals) * size // 64)
            self._overlaps[shape] = any(_may_share(*two) for two in combinations(rivals, 2))
        return self._overlaps[shape]

    def _are_alike(self, old: Shape, new: Shape) -> bool:
        left = list(new.written)
        for option, one_ofs in old.written:
            twins = (e for e in left if not self._effect(option, e[0]) and e[1] == one_ofs)
            if not (twin := next(twins, None)):
                return False
            left.remove(twin)
        return not left

    def _unions(self, path: str, olds: list[Option], news: list[Option]) -> _Findings:
        lost = [o for o in olds if all(Effect.NARROWS in self._effect(o, n) for n in news)]
        gained = [n for n in news if all(Effect.WIDENS in self._effect(o, n) for o in olds)]
        for old in lost[:]:
            # Where one member is plainly the successor of another, what changed in it says more.
            heirs = [new for new in news if not _apart(old, new)]
            if len(heirs) == 1 and sum(not _apart(other, heirs[0]) for other in olds) == 1:
                lost.remove(old)
                gained = [new for new in gained if new is not heirs[0]]
                yield from self._options(path, old, heirs[0])
        for new in gained[:]:
            sources = [old for old in olds if not _apart(old, new)]
            if len(sources) == 1 and sum(not _apart(sources[0], other) for other in news) == 1:
                gained.remove(new)
                yield from self._options(path, sources[0], new)
        if lost:
            yield Difference(path, f"union member(s) removed: {len(lost)}", Effect.NARROWS)
        if gained:
            yield Difference(path, f"union member(s) added: {len(gained)}", Effect.WIDENS)


def _place(difference: Difference) -> list[tuple[bool, str]]:
    """By path, with removed properties after the rest, as in the Rust `net-mesh`."""
    *parents, name = difference.path.split(".")
    return [*((False, each) for each in parents), (difference.detail == "removed", name)]


def _apart(old: Option, new: Option) -> bool:
    """Whether a tag, a required property with one value, tells them apart."""
    for name, member in old.properties.items():
        if member.required and (other := new.properties.get(name)) and other.required:
            tags = [[o.values for o in side.shape.options] for side in (member, other)]
            if all(len(tag) == 1 and len(tag[0] or ()) == 1 for tag in tags) and tags[0] != tags[1]:
                return True
    return False


def _may_share(one: Option, other: Option) -> bool:
    """Whether a value that is made for one may fit the other too."""
    if not (covers(one.kind, other.kind) or covers(other.kind, one.kind)) or _apart(one, other):
        return False
    if one.values and other.values:
        return not set(one.values).isdisjoint(other.values)
    ways = ((one, other), (other, one))
    for first, second in ways:
        if first.values is not None:
            return any(allows(Shape([second]), value) for value in first.values)
    return any(
        all(name in first.properties for name, each in second.properties.items() if each.required)
        for first, second in ways
    )


def _has(options: list[Option], kind: str) -> bool:
    return any(covers(option.kind, kind) for option in options)


def _kinds(shape: Shape) -> str:
    kinds = dict.fromkeys(option.kind for option in shape.options if option.kind != "null")
    return "any" if shape is ANY else " | ".join(kinds) or ("null" if shape.options else "never")


def _effect(narrows: bool, widens: bool) -> Effect:
    return Effect(narrows + 2 * widens)


def _show(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _options(path: str, old: Option, new: Option) -> _Findings:
    if old.values is not None or new.values is not None:
        yield from _enums(path, old, new)
    else:
        yield from _rules(path, old, new)
    for keyword in sorted({*old.unchecked, *new.unchecked}):
        before, after = (set(side.unchecked.get(keyword, ())) for side in (old, new))
        if before != after:
            change = "changed" if before and after else "added" if after else "removed"
            effect = _effect(bool(after - before), bool(before - after))
            yield Difference(path, f"{keyword} {change}", effect)
    if old.kind == "object":
        yield from _properties(path, old, new)
    elif old.kind == "array":
        count = max(len(old.positions), len(new.positions))
        olds, news = (side.positions or [side.items] * count for side in (old, new))
        for index, pair in enumerate(zip(olds, news, strict=False)):
            yield _Pair(f"{path}[{index}]", *pair)
        if not count:
            yield _Pair(f"{path}[]", old.items, new.items)


def _enums(path: str, old: Option, new: Option) -> _Findings:
    for one, other, word, effect in (
        (old, new, "removed", Effect.NARROWS),
        (new, old, "added", Effect.WIDENS),
    ):
        values = [False, True] if one.kind == "boolean" and one.values is None else one.values
        if values is None:
            yield Difference(path, "enum added" if one is old else "enum removed", effect)
            continue
        kept = None if other.values is None else set(other.values)
        odd = [v for v in values if not (_surely_allows(other, v) if kept is None else v in kept)]
        if odd:
            yield Difference(path, f"enum value(s) {word}: {', '.join(map(_show, odd))}", effect)


def _surely_allows(option: Option, value: object) -> bool:
    return "format" not in option.rules and allows(Shape([option]), value)


def _rules(path: str, old: Option, new: Option) -> _Findings:
    for keyword in sorted({*old.rules, *new.rules}):
        before, after = old.rules.get(keyword), new.rules.get(keyword)
        if before == after:
            continue
        if keyword in LOWER_BOUNDS or keyword in UPPER_BOUNDS:
            was, now = (_tightness(side, keyword in LOWER_BOUNDS) for side in (old, new))
            effect = _effect(now > was, now < was)
        elif before is None or after is None:
            effect = _effect(before is None, after is None)
        elif keyword == "multipleOf":
            effect = _effect(before % after != 0, after % before != 0)
        else:
            effect = Effect.BOTH
        sides = ("none" if rule is None else _show(rule) for rule in (before, after))
        yield Difference(path, f"{keyword} {' → '.join(sides)}", effect)


def _tightness(option: Option, is_lower: bool) -> tuple[float, bool]:
    bounds = [
        (rule if is_lower else -rule, keyword.startswith("exclusive"))
        for keyword, rule in option.rules.items()
        if keyword in (LOWER_BOUNDS if is_lower else UPPER_BOUNDS)
    ]
    return max(bounds, default=(float("-inf"), False))


def _is_closed(option: Option) -> bool:
    """Whether it may refuse a property for its name."""
    by_pattern = "patternProperties" in option.unchecked and option.items is not ANY
    return option.items is NEVER or by_pattern or "unevaluatedProperties" in option.unchecked


def _properties(path: str, old: Option, new: Option) -> _Findings:
    for name in dict.fromkeys((*old.properties, *new.properties)):
        at = f"{path}.{name}"
        before, after = old.properties.get(name), new.properties.get(name)
        if before and after:
            if after.required and not before.required:
                yield Difference(at, "optional → required", Effect.NARROWS)
            if before.required and not after.required:
                yield Difference(at, "required → optional", Effect.WIDENS)
            if before.default != after.default:
                sides = (next(map(_show, side.default), "none") for side in (before, after))
                yield Difference(at, f"default {' → '.join(sides)}", Effect.NONE)
            yield _Pair(at, before.shape, after.shape)
        elif after:
            # Nobody sends what an open object does not name, so naming it narrows nothing.
            detail = "added (required)" if after.required else "added (optional)"
            yield Difference(at, detail, _effect(after.required, _is_closed(old)))
            if old.items not in (ANY, NEVER):
                yield _Pair(at, old.items, after.shape)
        elif before:
            yield Difference(at, "removed", _effect(_is_closed(new), True))
            if new.items not in (ANY, NEVER):
                yield _Pair(at, before.shape, new.items)
    if old.items is not new.items and NEVER in (old.items, new.items):
        is_closed = new.items is NEVER
        detail = f"additional properties {'forbidden' if is_closed else 'allowed'}"
        yield Difference(path, detail, _effect(is_closed, not is_closed))
    else:
        yield _Pair(f"{path}.*", old.items, new.items)
