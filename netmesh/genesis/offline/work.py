"""Refuses, before it starts, a call whose cost grows faster than its input.

A call cannot be interrupted, and a megabyte of arguments is enough to buy hours of the core's time
or all of the machine's memory.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

from netmesh.genesis.server.errors import ToolError

MAX_WORK = 100_000

Values = Mapping[str, Any]


def require(units: int, what: str) -> None:
    if units > MAX_WORK:
        raise ToolError(
            "work_limit_exceeded",
            f"{what} is {units}, over the limit of {MAX_WORK}; ask for less in one call",
        )


def check_signatures(arguments: Any) -> None:
    """The core tries each signature with each key of a list."""
    signatures, keys = 0, 1
    pending = [(arguments, False)]
    while pending:
        value, holds_keys = pending.pop()
        if isinstance(value, dict):
            signatures += "sig" in value
            for name, each in value.items():
                if type(each) in (dict, list):
                    pending.append((each, holds_keys or "keys" in name))
        elif isinstance(value, list):
            keys = max(keys, len(value)) if holds_keys else keys
            pending += [(each, False) for each in value]
    require(signatures * keys, "signatures times keys")


def check_comparison(changes: int, records: int) -> None:
    require(changes * (changes + records), "changes times (changes + records)")


def check_pack(files: Mapping[str, bytes], changes: list[Any] | None) -> None:
    records = sum(data.count(b"\n") for name, data in files.items() if name.endswith(".jsonl"))
    check_comparison(len(changes or ()), records)


def _check_path_cache(values: Values) -> None:
    # Each pair searches every edge, and hashes the whole graph.
    graph = values["graph"]
    size = max(len(graph.get("recognition_edges", ())), len(json.dumps(graph)) // 1024, 1)
    require(len(values["pairs"]) * size, "pairs times the graph's edges or KiB")


_BY_FUNCTION: dict[str, Callable[[Values], None]] = {
    "apply_privacy_profile": lambda values: require(
        values["profile"].message_length_block_bytes, "profile.message_length_block_bytes"
    ),
    "build_trust_path_cache": _check_path_cache,
    "check_completeness": lambda values: check_comparison(
        len(values["changes"]), len(values["entries"]) + len(values.get("cited", ()))
    ),
    "normalize_payload_length": lambda values: require(values["block_bytes"], "block_bytes"),
    "verify_audit_pack": lambda values: check_pack(values["files"], values.get("changes")),
}


def check(function: str, values: Values) -> None:
    if function in _BY_FUNCTION:
        _BY_FUNCTION[function](values)
