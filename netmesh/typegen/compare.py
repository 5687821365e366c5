"""How the values that two shapes allow differ, and in which direction."""

from collections import deque
from itertools import combinations

from netmesh.contracts.tool import ContractError
from netmesh.typegen.differences import Difference, Effect, Findings, Pair, between, effect_of
from netmesh.typegen.shapes import (
    ANY,
    Option,
    Shape,
    allows,
    covers,
    is_free,
)

MAX_COMPARISONS = 200_000


def compare(old: Shape, new: Shape, path: str = "") -> list[Difference]:
    """A change to a shared definition is reported once, at the shortest path to it."""
    try:
        return _Comparison(old).run(Pair(path, old, new))
    except RecursionError:
        raise ContractError("its unions nest too deeply to compare") from None


class _Comparison:
    def __init__(self, root: Shape) -> None:
        self._roots = set(root.options)
        self._effects: dict[tuple[Option, Option], Effect] = {}
        self._reused: set[tuple[Option, Option]] = set()
        self._overlaps: dict[Shape, bool] = {}
        self._steps = 0

    def run(self, first: Pair) -> list[Difference]:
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
        for difference in self.run(Pair("", Shape([old]), Shape([new]))):
            effect |= difference.effect
        # What was concluded from this pair being alike does not hold.
        while effect and (old, new) in self._reused and len(self._effects) > known:
            self._effects.popitem()
        self._effects[old, new] = effect
        return effect

    def _shapes(self, path: str, old: Shape, new: Shape) -> Findings:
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
            yield Difference(path, detail, effect_of(bool(lost), bool(gained)))
        for kinds in (("object",), ("array",), ("string",), ("number", "integer"), ("boolean",)):
            olds, news = ([o for o in side if o.kind in kinds] for side in (before, after))
            if len(olds) == len(news) == 1:
                yield from self._options(path, olds[0], news[0])
            elif olds and news:
                yield from self._unions(path, olds, news)

    def _options(self, path: str, old: Option, new: Option) -> Findings:
        # Without properties, a whole request has no arguments. Anything inside it is a map.
        if is_free(old) and old not in self._roots:
            for name, member in new.properties.items():
                yield Pair(f"{path}.{name}", ANY, member.shape)
        yield from between(path, old, new)

    def _one_of(self, path: str, old: Shape, new: Shape) -> Findings:
        """Where members overlap, widening one of them narrows the whole, and the reverse."""
        before, after = self._overlap(old), self._overlap(new)
        if before != after:
            detail = f"oneOf with overlapping members {'added' if after else 'removed'}"
            yield Difference(path, detail, effect_of(after, before))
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

    def _unions(self, path: str, olds: list[Option], news: list[Option]) -> Findings:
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
