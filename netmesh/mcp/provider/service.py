"""What an operator says about one server: how it runs, and who may use which part of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import reduce
from operator import or_
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from netmesh.base.errors import UsageError
from netmesh.contracts.tool import MCP_BRIDGE, NATIVE, Tool, Traits
from netmesh.mcp.upstream.endpoint import Endpoint
from netmesh.mcp.upstream.process import Command
from netmesh.rpc.access import Access


class Right(NamedTuple):
    access: Access
    patterns: tuple[str, ...]


@dataclass(frozen=True)
class Rules:
    """Patterns are those of the shell, in any case, on a tool's own name or on its id."""

    include: tuple[str, ...] = ("*",)
    exclude: tuple[str, ...] = ()
    rights: tuple[Right, ...] = ()
    """Callers of some tools only, besides those of the whole server."""
    timeout: float | None = None
    timeouts: tuple[tuple[str, float], ...] = ()
    """The first pattern that matches counts."""
    governed: tuple[str, ...] = ()
    disclosed: tuple[str, ...] = ()
    """Names of arguments. Each governed tool that has one shows its value to the authority."""

    def __post_init__(self) -> None:
        if self.disclosed and not self.governed:
            raise UsageError("arguments are disclosed only by governed tools, and none is named")

    def govern(self, name: str, tool: Tool) -> Tool:
        """Prompts and resources are never governed."""
        if tool.compat_tier not in (NATIVE, MCP_BRIDGE):
            return tool
        if not _match(self.governed, (name, tool.tool_id)):
            return tool
        own = tool.input_schema.get("properties", {}).keys() & self.disclosed
        return replace(tool, governed=True, disclosed=tuple(sorted(own.union(tool.disclosed))))

    def publishes(self, names: Sequence[str]) -> bool:
        return _match(self.include, names) and not _match(self.exclude, names)

    def access_to(self, names: Sequence[str], everything: Access) -> Access:
        granted = (right.access for right in self.rights if _match(right.patterns, names))
        return reduce(or_, granted, everything)

    def audience(self, everything: Access) -> Access:
        """Whoever may use any tool."""
        return reduce(or_, (right.access for right in self.rights), everything)

    def timeout_of(self, names: Sequence[str]) -> float | None:
        own = (seconds for pattern, seconds in self.timeouts if _match([pattern], names))
        return next(own, self.timeout)

    def unmatched(self, names: Sequence[str]) -> list[str]:
        """Patterns that are probably misspelt."""
        others = [pattern for right in self.rights for pattern in right.patterns]
        patterns = (*self.include, *self.exclude, *others, *dict(self.timeouts))
        return _unmatched(patterns, names)

    def ungoverning(self, names: Sequence[str]) -> list[str]:
        """Patterns of `governed` that match nothing, and so may have been meant for any tool."""
        return _unmatched(self.governed, names)


def _unmatched(patterns: Iterable[str], names: Sequence[str]) -> list[str]:
    return [each for each in patterns if each != "*" and not _match([each], names)]


def _match(patterns: Iterable[str], names: Sequence[str]) -> bool:
    return any(fnmatchcase(name.lower(), each.lower()) for each in patterns for name in names)


class Service(NamedTuple):
    name: str
    """What it is announced as."""
    command: Command | Endpoint
    access: Access
    traits: Traits
    rules: Rules = Rules()
    isolate: bool = False
    restart: bool = True

    @property
    def accepted_headers(self) -> tuple[str, ...]:
        return self.command.accepted if isinstance(self.command, Endpoint) else ()


class NativeService(NamedTuple):
    name: str
    source: str
    """`MODULE`, `MODULE:OBJECT`, or either with a `.py` file for the module."""
    home: Path
    """Where the module is looked for first."""
    access: Access
    traits: Traits
    rules: Rules = Rules()
