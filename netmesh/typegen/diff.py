"""What changed between two snapshots, and whether it breaks a caller built on the first."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from netmesh.base.text import printable
from netmesh.contracts.tool import ContractError
from netmesh.typegen.compare import compare
from netmesh.typegen.differences import Effect
from netmesh.typegen.reader import read_schema
from netmesh.typegen.snapshot import Descriptor


class Change(NamedTuple):
    path: str
    detail: str
    breaking: bool


def report(old: list[Descriptor], new: list[Descriptor]) -> dict[str, Any]:
    before, after = ({each.tool_id: each for each in side} for side in (old, new))
    changed: list[dict[str, Any]] = [
        {
            "tool_id": tool_id,
            "from_version": before[tool_id].version,
            "to_version": after[tool_id].version,
            "changes": [change._asdict() for change in found],
        }
        for tool_id in sorted(before.keys() & after.keys())
        if (found := list(changes(before[tool_id], after[tool_id])))
    ]
    added, removed = (
        [{"tool_id": key, "version": one[key].version} for key in sorted(one.keys() - other.keys())]
        for one, other in ((after, before), (before, after))
    )
    breaking = sum(change["breaking"] for tool in changed for change in tool["changes"])
    return {
        "added": added,
        "removed": removed,
        "changed": changed,
        "breaking_count": breaking + len(removed),
    }


def changes(old: Descriptor, new: Descriptor) -> Iterator[Change]:
    if old.version != new.version:
        yield Change("version", f"{old.version} → {new.version}", False)
    if old.description != new.description:
        yield Change("description", "description text changed", False)
    if set(old.tags) != set(new.tags):
        yield Change("tags", _arrow(old.tags, new.tags), False)
    if old.streaming != new.streaming:
        yield Change("streaming", _arrow(old.streaming, new.streaming), True)
    yield from _schema_changes("input", old.input_schema, new.input_schema)
    yield from _schema_changes("output", old.output_schema, new.output_schema)


def _arrow(*sides: object) -> str:
    return " → ".join(json.dumps(side, ensure_ascii=False) for side in sides)


def _schema_changes(side: str, old: str | None, new: str | None) -> list[Change]:
    is_input = side == "input"
    if old == new:
        return []
    if old is None:
        return [Change(side, "schema added", is_input)]
    if new is None:
        return [Change(side, "schema removed", not is_input)]
    try:
        before, after = (read_schema(text, is_input=is_input) for text in (old, new))
        differences = compare(before, after, side)
    except ContractError as error:
        return [Change(side, f"changed, and cannot be compared: {error}", True)]
    harm = Effect.NARROWS if is_input else Effect.WIDENS
    return [Change(path, detail, harm in effect) for path, detail, effect in differences]


def as_text(report: dict[str, Any]) -> str:
    lines = []
    for key, mark in (("added", ""), ("removed", "  [BREAKING]")):
        if tools := report[key]:
            lines.append(f"{key.capitalize()} tools ({len(tools)}):")
            lines += [f"  - {tool['tool_id']} v{tool['version']}{mark}" for tool in tools] + [""]
    if tools := report["changed"]:
        lines.append(f"Schema changes ({len(tools)}):")
        for tool in tools:
            versions = dict.fromkeys((tool["from_version"], tool["to_version"]))
            lines.append(f"  {tool['tool_id']} v{' → v'.join(versions)}")
            lines += [
                f"    - {each['path']}: {each['detail']}{'  [BREAKING]' * each['breaking']}"
                for each in tool["changes"]
            ]
        lines.append("")
    lines.append(f"{len(tools)} changed tool(s), {report['breaking_count']} marked BREAKING.")
    return "\n".join(map(printable, lines))
