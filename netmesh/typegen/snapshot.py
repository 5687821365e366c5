"""The snapshot file, which the Rust `net-mesh` reads and writes too."""

import codecs
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec

from netmesh.base import files
from netmesh.base.errors import UsageError
from netmesh.base.limits import MIB
from netmesh.contracts.tool import Tool

FORMAT_VERSION = 1
MAX_SNAPSHOT_BYTES = 128 * MIB

_Count = Annotated[int, msgspec.Meta(ge=0)]


class Descriptor(msgspec.Struct, frozen=True, kw_only=True):
    tool_id: str
    """What a call names: `TOOL`, or where that is ambiguous `SERVER/TOOL` or `NODE/SERVER/TOOL`."""
    name: str
    version: str
    description: str | None = None
    input_schema: str | None = None
    output_schema: str | None = None
    requires: tuple[str, ...]
    estimated_time_ms: _Count
    stateless: bool
    streaming: bool
    tags: tuple[str, ...]
    node_count: _Count
    aliases: tuple[str, ...] = ()
    """Its other ids, which `--tool` accepts too. The Rust `net-mesh` ignores this key."""


class Query(msgspec.Struct, frozen=True):
    tags: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()

    def select(self, descriptors: Iterable[Descriptor]) -> list[Descriptor]:
        tags, tools = set(self.tags), set(self.tools)
        return [
            each
            for each in descriptors
            if (not tags or tags.intersection(each.tags))
            and (not tools or tools.intersection((each.tool_id, *each.aliases)))
        ]

    def missing(self, descriptors: Iterable[Descriptor]) -> list[str]:
        """The tools that were asked for by id and are not among these."""
        present = {name for each in descriptors for name in (each.tool_id, *each.aliases)}
        return sorted(set(self.tools) - present)


class Snapshot(msgspec.Struct, frozen=True):
    format_version: int
    captured_at: str
    source_query: Query
    descriptors: list[Descriptor]


class _Versioned(msgspec.Struct):
    format_version: int


def describe(offers: Iterable[tuple[int, Tool]]) -> list[Descriptor]:
    """Descriptors for the tools of these nodes, each under its shortest id that means it alone."""
    servers: dict[str, dict[int, Tool]] = {}
    for node_id, tool in offers:
        servers.setdefault(f"{tool.server}/{tool.tool_id}", {})[node_id] = tool
    uses = Counter(next(iter(nodes.values())).tool_id for nodes in servers.values())
    found = []
    for path, nodes in servers.items():
        tool = next(iter(nodes.values()))
        if any(other != tool for other in nodes.values()):
            found += [
                _descriptor(other, f"{node_id}/{path}", (tool.tool_id, path), 1)
                for node_id, other in nodes.items()
            ]
        elif uses[tool.tool_id] > 1 or tool.tool_id in servers:
            found.append(_descriptor(tool, path, (tool.tool_id,), len(nodes)))
        else:
            found.append(_descriptor(tool, tool.tool_id, (path,), len(nodes)))
    return sorted(found, key=lambda each: each.tool_id)


def _descriptor(tool: Tool, tool_id: str, aliases: tuple[str, ...], nodes: int) -> Descriptor:
    output = tool.output_schema
    return Descriptor(
        tool_id=tool_id,
        name=tool.name,
        version=tool.version,
        description=tool.description,
        input_schema=msgspec.json.encode(tool.input_schema).decode(),
        output_schema=None if output is None else msgspec.json.encode(output).decode(),
        requires=tool.requires,
        estimated_time_ms=tool.estimated_time_ms,
        stateless=tool.stateless,
        streaming=tool.streaming,
        tags=tool.tags,
        node_count=nodes,
        aliases=aliases,
    )


def load(path: Path) -> Snapshot:
    with files.open_regular(path) as file:
        data = file.read(MAX_SNAPSHOT_BYTES + 1)
    try:
        return _decode(data)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not a usable snapshot: {error}") from None


def _decode(data: bytes) -> Snapshot:
    if len(data) > MAX_SNAPSHOT_BYTES:
        raise ValueError(f"it is larger than {MAX_SNAPSHOT_BYTES // MIB} MiB")
    # PowerShell's redirection writes UTF-16.
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_wide else "utf-8-sig")
    version = msgspec.json.decode(text, type=_Versioned).format_version
    if version != FORMAT_VERSION:
        raise ValueError(f"its format_version is {version}, and only {FORMAT_VERSION} is known")
    snapshot = msgspec.json.decode(text, type=Snapshot)
    for tool_id, count in Counter(each.tool_id for each in snapshot.descriptors).items():
        if count > 1:
            raise ValueError(f"it lists the tool {tool_id[:200]!r} {count} times")
    return snapshot


def save(path: Path, query: Query, descriptors: list[Descriptor]) -> None:
    """A file that already says the same is left alone, so that its time makes no difference."""
    with suppress(OSError, UsageError):
        before = load(path)
        if (before.source_query, before.descriptors) == (query, descriptors):
            return
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    data = msgspec.json.encode(Snapshot(FORMAT_VERSION, now, query, descriptors))
    data = msgspec.json.format(data) + b"\n"
    if len(data) > MAX_SNAPSHOT_BYTES:
        limit = MAX_SNAPSHOT_BYTES // MIB
        raise UsageError(f"the snapshot would pass {limit} MiB; narrow it with --tag or --tool")
    files.write(path, data, mode=files.PUBLIC)
