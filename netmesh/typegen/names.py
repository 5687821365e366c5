"""Identifiers made from a stranger's words. Each is ASCII, and safe as a file name."""

import hashlib
import keyword
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

MAX_MODULE = 200
_MAX_NAME = 240


class ToolNames(NamedTuple):
    module: str
    stem: str


def snake(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "_", text)
    return name if re.match(r"[A-Za-z_]", name) else f"_{name}"


def pascal(text: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", text))


def name_tools(tool_ids: Iterable[str], *, python: bool) -> dict[str, ToolNames]:
    """Tools whose names would clash all get a suffix, so no name passes from one to another."""
    plain = {tool_id: _names(tool_id) for tool_id in tool_ids}
    # Some file systems ignore case.
    modules = Counter(names.module.lower() for names in plain.values())
    stems = Counter(names.stem for names in plain.values())
    chosen = {}
    for tool_id, (module, stem) in plain.items():
        is_taken = python and (
            keyword.iskeyword(module) or module.startswith("__") or module.lower() == "_support"
        )
        if is_taken or modules[module.lower()] > 1 or stems[stem] > 1 or len(module) > MAX_MODULE:
            digest = hashlib.sha256(tool_id.encode()).hexdigest()[:8]
            module, stem = _names(f"{module[:MAX_MODULE].lstrip('_')}_{digest}")
        chosen[tool_id] = ToolNames(module, stem)
    return chosen


def _names(tool_id: str) -> ToolNames:
    return ToolNames(snake(tool_id), snake(pascal(tool_id)))


class Pool:
    """Hands out each name once."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = set(reserved)
        self._tries: Counter[str] = Counter()

    def take(self, wanted: str) -> str:
        name = wanted = wanted[:_MAX_NAME]
        while name in self._taken:
            self._tries[wanted] += 1
            name = f"{wanted}{self._tries[wanted] + 1}"
        self._taken.add(name)
        return name
