"""A stranger's schema as text: its limits, and the references inside it. Nothing is fetched."""

import hashlib
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import msgspec

from netmesh.base.limits import MIB
from netmesh.contracts.tool import MAX_DEPTH, MAX_TOOL_BYTES, ContractError, JsonObject

MAX_STEPS = 200_000
_BYTES_A_STEP = 32
_DEAREST_PATTERN = 10_000


class Document:
    def __init__(self, text: str) -> None:
        if len(text.encode()) > MAX_TOOL_BYTES:
            raise ContractError(f"is larger than {MAX_TOOL_BYTES // MIB} MiB")
        try:
            self.root = msgspec.json.decode(text)
        except msgspec.DecodeError as error:
            raise ContractError(f"is not JSON: {error}") from None
        except RecursionError:
            raise _too_deep() from None
        if not isinstance(self.root, dict | bool):
            raise ContractError("is neither an object nor a boolean")
        self._objects = list(_objects_in(self.root))
        self._steps = 0
        patterns = (each.get("pattern") for each in self._objects)
        self.spend(sum(map(_cost, {each for each in patterns if isinstance(each, str)})))
        dialect = str(self.root.get("$schema")) if isinstance(self.root, dict) else ""
        self.ignores_ref_siblings = "/draft-0" in dialect

    def spend(self, steps: int) -> None:
        """Unions and references can multiply a small text into any amount of work."""
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise ContractError(f"takes more than {MAX_STEPS:,} steps to expand")

    def spend_on(self, *values: object) -> None:
        """For values that are written out or searched wherever they are used."""
        self.spend(1 + len(msgspec.json.encode(values)) // _BYTES_A_STEP)

    def resolve(self, reference: str) -> tuple[Any, str]:
        """The schema that a `$ref` means, and its name."""
        base, _, fragment = reference.partition("#")
        target = self._named.get(base) if base else self.root
        if target is None:
            raise ContractError(f"has the $ref {reference[:200]!r}, which is never fetched")
        fragment = unquote(fragment)
        name = fragment or base.rpartition("/")[2]
        if fragment.startswith("/"):
            for part in fragment[1:].split("/"):
                name = part.replace("~1", "/").replace("~0", "~")
                if isinstance(target, list):
                    self.spend(len(target) // 16)
                    target = {str(index): item for index, item in enumerate(target)}
                target = target.get(name) if isinstance(target, dict) else None
        elif fragment:
            target = self._named.get(f"#{fragment}")
        if not isinstance(target, dict | bool):
            raise ContractError(f"has the $ref {reference[:200]!r}, which leads to no schema")
        return target, name

    def digest(self, value: object) -> str:
        """Changes whenever `value` does, or anything that it refers to."""
        parts, seen = [value], set()
        for part in parts:
            for schema in _objects_in(part):
                self.spend(1)
                if isinstance(reference := schema.get("$ref"), str) and reference not in seen:
                    seen.add(reference)
                    parts.append(self.resolve(reference)[0])
        return self._hash(parts)

    @cached_property
    def whole_digest(self) -> str:
        return self._hash(self.root)

    def _hash(self, value: object) -> str:
        data = msgspec.json.encode(value, order="sorted")
        self.spend(len(data) // _BYTES_A_STEP)
        return hashlib.sha256(data).hexdigest()

    @cached_property
    def _named(self) -> dict[str, JsonObject]:
        marks = (("$id", ""), ("$anchor", "#"), ("$dynamicAnchor", "#"))
        return {
            prefix + schema[keyword].removesuffix("#"): schema
            for schema in reversed(self._objects)
            for keyword, prefix in marks
            if isinstance(schema.get(keyword), str)
        }


def _objects_in(value: object) -> Iterator[JsonObject]:
    level = [value]
    for _ in range(MAX_DEPTH):
        yield from (each for each in level if isinstance(each, dict))
        level = [
            child
            for each in level
            if isinstance(each, dict | list)
            for child in (each.values() if isinstance(each, dict) else each)
        ]
        if not level:
            return
    raise _too_deep()


def _cost(pattern: str) -> int:
    """Compiling writes out each repetition, and a Unicode class is large."""
    cost = len(pattern) // 8 + 50 * len(re.findall(r"\\[wWpP]", pattern)) + 1
    for count in re.findall(r"(\d{1,9})\s*,?\s*}", pattern):
        cost = min(cost * max(int(count), 1), _DEAREST_PATTERN)
    return min(cost, _DEAREST_PATTERN)


def _too_deep() -> ContractError:
    return ContractError(f"nests deeper than {MAX_DEPTH} levels")
