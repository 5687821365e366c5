"""The aggregators' config file, and the record of the groups that operators have spawned."""

import logging
import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from netmesh.authority.subnet import parse_scope
from netmesh.base import ids
from netmesh.base.errors import UsageError
from netmesh.base.secret_files import read_secret
from netmesh.contracts import aggregation
from netmesh.contracts.aggregation import KINDS, MAX_GROUPS, MAX_REPLICAS
from netmesh.store.documents import TomlDocument, string
from netmesh.store.record_file import RecordFile

log = logging.getLogger(__name__)

_SHORTEST_INTERVAL_MS, _DEFAULT_INTERVAL_MS, _LONGEST_INTERVAL_MS = 100, 10_000, 86_400_000
_NODES_OWN = ("listen", "psk_hex")
_FILE_KEYS = ("version", "operators", "readers", "template", "group", *_NODES_OWN)
_TEMPLATE_KEYS = ("name", "source_subnet", "authority", "fold_kinds", "summary_interval_ms")

Fields = dict[str, Any]


class Template(NamedTuple):
    scope: int
    authority: bytes | None
    """None counts the subnets of every authority, each apart."""
    kinds: tuple[int, ...]
    interval: float


class AggregatorConfig(NamedTuple):
    templates: dict[str, Template]
    groups: dict[str, tuple[Template, int]]
    """Those that always run, each with its number of replicas."""
    operators: frozenset[int | bytes] = frozenset()
    """Node ids and entity ids, besides those of the mesh's operators."""
    readers: frozenset[int | bytes] | None = frozenset()
    """Who may read besides the operators. None is every member."""


class SavedGroup(msgspec.Struct, frozen=True):
    template: str
    replicas: Annotated[int, msgspec.Meta(ge=1, le=MAX_REPLICAS)]
    configured: int | None = None
    """For a group of the config file: the number there when this one replaced it."""


class SavedGroups(msgspec.Struct):
    groups: dict[str, SavedGroup]


def saved_groups(state_dir: Path) -> RecordFile[SavedGroups]:
    return RecordFile(state_dir / "node" / "aggregators.json", SavedGroups)


def load_config(path: Path) -> AggregatorConfig:
    document = TomlDocument(path, read_secret(path, insecure_permissions=True), UsageError)
    fields = document.fields
    for key in fields:
        with document.blame(partial(document.line_of, key)):
            _require_known(key, _FILE_KEYS)
        if key in _NODES_OWN:
            log.warning("%s: ignoring %s, since aggregators use the node's own", path, key)
    with document.blame(lambda: document.line_of("operators")):
        operators = _nodes(fields.get("operators", []), "operators")
    with document.blame(lambda: document.line_of("readers")):
        is_open = str(fields.get("readers")).strip().lower() == "members"
        readers = None if is_open else _nodes(fields.get("readers", []), "readers")
    templates = {name: template for name, template, _ in _blocks(document, "template")}
    groups = {name: (template, count) for name, template, count in _blocks(document, "group")}
    return AggregatorConfig(templates, groups, operators, readers)


def _blocks(document: TomlDocument, kind: str) -> Iterator[tuple[str, Template, int]]:
    blocks, seen = document.fields.get(kind, []), set()
    if not isinstance(blocks, list) or not all(isinstance(each, dict) for each in blocks):
        raise document.fault(document.line_of(kind), f"start each {kind} with [[{kind}]]")
    for index, block in enumerate(blocks):
        with document.blame(partial(_line_of_block, document, kind, index)):
            for key in block:
                _require_known(key, _TEMPLATE_KEYS + ("replica_count",) * (kind == "group"))
            if (name := aggregation.parse_name(block.get("name"), "name")) in seen:
                raise UsageError(f"there are two {kind}s named {name!r}")
            if index == MAX_GROUPS:
                raise UsageError(f"a node can have at most {MAX_GROUPS} {kind}s")
            seen.add(name)
            count = aggregation.checked_replicas(block.get("replica_count", 1), "replica_count")
            yield name, _template(block), count


def _line_of_block(document: TomlDocument, kind: str, index: int) -> int:
    headers = list(re.finditer(rf"^[ \t]*\[\[[ \t]*{kind}\b", document.text, re.MULTILINE))
    return document.line_at(headers[index].start()) if headers[index:] else document.line_of(kind)


def _template(block: Fields) -> Template:
    listed = block.get("fold_kinds", [*KINDS])
    words = map(str, listed) if isinstance(listed, list) else ()
    kinds = {aggregation.parse_kind(each, "each of fold_kinds") for each in words}
    if not kinds or kinds - KINDS.keys():
        raise UsageError("fold_kinds must be a list of 1 (capabilities), 3 (reservations) or both")
    interval = block.get("summary_interval_ms", _DEFAULT_INTERVAL_MS)
    if type(interval) is not int or not _SHORTEST_INTERVAL_MS <= interval <= _LONGEST_INTERVAL_MS:
        raise UsageError(
            "summary_interval_ms must be a number, not in quotes, "
            f"from {_SHORTEST_INTERVAL_MS} to {_LONGEST_INTERVAL_MS}"
        )
    authority = block.get("authority")
    return Template(
        parse_scope(string(block.get("source_subnet", "global"), "source_subnet")),
        None if authority is None else ids.parse_hex(string(authority, "authority"), "authority"),
        tuple(sorted(kinds)),
        interval / 1000,
    )


def _nodes(listed: object, key: str) -> frozenset[int | bytes]:
    if not isinstance(listed, list):
        raise UsageError(f"{key} must be a list of node ids or entity ids")
    texts, what = [str(each).strip() for each in listed], f"each of {key}"
    return frozenset(
        ids.parse_hex(text, what) if len(text) > len(str(2**64)) else ids.parse_id(text, what)
        for text in texts
    )


def _require_known(key: str, known: tuple[str, ...]) -> None:
    if key not in known:
        choices = get_close_matches(key[:60].lower(), known, n=1) or known
        raise UsageError(f"unknown key {key[:60]!r}; try: {', '.join(choices)}")
