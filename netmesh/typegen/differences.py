"""How two options of one kind differ. The shapes inside them come back as pairs to compare."""

import json
from collections.abc import Iterator
from enum import Flag
from typing import NamedTuple

from netmesh.typegen.shapes import (
    ANY,
    LOWER_BOUNDS,
    NEVER,
    UPPER_BOUNDS,
    Option,
    Shape,
    allows,
)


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


class Pair(NamedTuple):
    path: str
    old: Shape
    new: Shape


Findings = Iterator[Difference | Pair]


def effect_of(narrows: bool, widens: bool) -> Effect:
    return Effect(narrows + 2 * widens)


def _show(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def between(path: str, old: Option, new: Option) -> Findings:
    if old.values is not None or new.values is not None:
        yield from _enums(path, old, new)
    else:
        yield from _rules(path, old, new)
    for keyword in sorted({*old.unchecked, *new.unchecked}):
        before, after = (set(side.unchecked.get(keyword, ())) for side in (old, new))
        if before != after:
            change = "changed" if before and after else "added" if after else "removed"
            effect = effect_of(bool(after - before), bool(before - after))
            yield Difference(path, f"{keyword} {change}", effect)
    if old.kind == "object":
        yield from _properties(path, old, new)
    elif old.kind == "array":
        count = max(len(old.positions), len(new.positions))
        olds, news = (side.positions or [side.items] * count for side in (old, new))
        for index, pair in enumerate(zip(olds, news, strict=False)):
            yield Pair(f"{path}[{index}]", *pair)
        if not count:
            yield Pair(f"{path}[]", old.items, new.items)


def _enums(path: str, old: Option, new: Option) -> Findings:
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


def _rules(path: str, old: Option, new: Option) -> Findings:
    for keyword in sorted({*old.rules, *new.rules}):
        before, after = old.rules.get(keyword), new.rules.get(keyword)
        if before == after:
            continue
        if keyword in LOWER_BOUNDS or keyword in UPPER_BOUNDS:
            was, now = (_tightness(side, keyword in LOWER_BOUNDS) for side in (old, new))
            effect = effect_of(now > was, now < was)
        elif before is None or after is None:
            effect = effect_of(before is None, after is None)
        elif keyword == "multipleOf":
            effect = effect_of(before % after != 0, after % before != 0)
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


def _properties(path: str, old: Option, new: Option) -> Findings:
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
            yield Pair(at, before.shape, after.shape)
        elif after:
            # Nobody sends what an open object does not name, so naming it narrows nothing.
            detail = "added (required)" if after.required else "added (optional)"
            yield Difference(at, detail, effect_of(after.required, _is_closed(old)))
            if old.items not in (ANY, NEVER):
                yield Pair(at, old.items, after.shape)
        elif before:
            yield Difference(at, "removed", effect_of(_is_closed(new), True))
            if new.items not in (ANY, NEVER):
                yield Pair(at, before.shape, new.items)
    if old.items is not new.items and NEVER in (old.items, new.items):
        is_closed = new.items is NEVER
        detail = f"additional properties {'forbidden' if is_closed else 'allowed'}"
        yield Difference(path, detail, effect_of(is_closed, not is_closed))
    else:
        yield Pair(f"{path}.*", old.items, new.items)
