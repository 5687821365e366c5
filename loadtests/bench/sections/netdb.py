"""What a NetDB write and each kind of read cost in a small store and in a large one."""

import contextlib
import json
import os
import random
import statistics
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter

from loadtests.bench import keys, report, usage
from loadtests.bench.netdb_data import (
    COMMON_TAG,
    MATCHES,
    RARE_PAIR,
    RARE_TAG,
    RARE_WORD,
    write_snapshot,
)
from loadtests.bench.processes import ChildError, output_of
from loadtests.bench.trials import Bench
from netmesh.store.netdb.store import NetDb

_SMALL, _MAX_RATIO, _MAX_GROWTH_MIB = 100, 1.25, 20
_STORES = ("netdb-small", "netdb-large")
_READS = {
    "status": ("tasks", {"status": "pending"}),
    "tag": ("memories", {"tags": [RARE_TAG]}),
    "text": ("tasks", {"text": RARE_WORD}),
    "common tag and text": ("memories", {"tags": [COMMON_TAG], "text": RARE_WORD}),
    "text of two letters": ("tasks", {"text": RARE_PAIR}),
}
_LISTED = {"json": 500_000, "ndjson": 100_000, "text": 50_000, "yaml": 5000, "table": 5000}
"""The most tasks that each format lists. The slower ones list fewer, to save time."""


def run(bench: Bench) -> None:
    size = 20_000 if bench.quick else 1_000_000
    report.heading(
        "NetDB",
        f"Stores of {_SMALL} and of {size:,} records, half of them tasks, with random ids. Each "
        f"filter matches {MATCHES} records. Medians of interleaved runs; a write is synced.",
    )
    for store, records in zip(_STORES, (_SMALL, size), strict=True):
        write_snapshot(Path(f"{store}.bin"), records // 2)
        began = perf_counter()
        with NetDb(store) as db:
            db.restore(f"{store}.bin")
    print(f"Restoring the large store took {report.number(perf_counter() - began)} s.\n")
    sizes = [f"{_SMALL} records", f"{size:,} records"]
    report.table(
        ["Listing", "Records", "Time", "Peak RSS", f"At {_SMALL}", "Streams"],
        _listing_rows(size // 2),
    )
    report.table(["SDK call", *sizes, "Ratio"], _call_rows(20 if bench.quick else 100))
    report.table(
        ["Command", *sizes, "Ratio", f"At most {_MAX_RATIO}x"],
        _command_rows(3 if bench.quick else 7),
    )


def _call_rows(runs: int) -> list[list[str]]:
    def write(db: NetDb) -> None:
        db.memories.store(random.getrandbits(64), "a new memory", tags=[COMMON_TAG])

    def read(kind: str, filters: dict[str, object], db: NetDb) -> None:
        _expect(len(list(getattr(db, kind).list(**filters))), MATCHES)

    acts = {name: partial(read, *how) for name, how in _READS.items()} | {"write": write}
    with NetDb(_STORES[0]) as small, NetDb(_STORES[1]) as large:
        return [[name, *_compared(act, (small, large), runs)[0]] for name, act in acts.items()]


def _command_rows(runs: int) -> list[list[str]]:
    def write(store: str) -> None:
        id = str(random.getrandbits(64))
        output_of(*_command(store, "memories", "store", id, "--content", "a new memory"))

    def read(kind: str, filters: dict[str, object], store: str) -> None:
        flags = [
            f"--tag={value[0]}" if name == "tags" else f"--{name}={value}"
            for name, value in filters.items()
        ]
        _expect(len(json.loads(output_of(*_command(store, kind, "ls", *flags)))), MATCHES)

    acts = {name: partial(read, *how) for name, how in _READS.items()} | {"write": write}
    rows = []
    for name, act in acts.items():
        cells, ratio = _compared(act, _STORES, runs)
        rows.append([name, *cells, report.verdict(ratio <= _MAX_RATIO)])
    return rows


def _compared(act: Callable, stores: tuple, runs: int) -> tuple[list[str], float]:
    times: tuple[list[float], ...] = ([], [])
    for _ in range(runs):
        for store, each in zip(stores, times, strict=True):
            began = perf_counter()
            act(store)
            each.append(perf_counter() - began)
    small, large = map(statistics.median, times)
    cells = [f"{report.number(each * 1e3)} ms" for each in (small, large)]
    return [*cells, f"{large / small:.2f}x"], large / small


def _listing_rows(tasks: int) -> list[list[str]]:
    rows = []
    for format, most in _LISTED.items():
        count = min(tasks, most)
        _, base = _listing(_STORES[0], format, _SMALL // 2)
        seconds, peak = _listing(_STORES[1], format, count)
        figures = f"{report.number(seconds)} s", f"{peak:.0f} MiB", f"{base:.0f} MiB"
        rows.append([format, f"{count:,}", *figures, report.verdict(peak < base + _MAX_GROWTH_MIB)])
    return rows


def _listing(store: str, format: str, count: int) -> tuple[float, float]:
    """Seconds, and the most memory that the command had held when it last printed."""
    command = _command(store, "tasks", "ls", "--output", format, "--limit", str(count))
    began, peak, seen, tail = perf_counter(), 0.0, 0, b""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while chunk := os.read(process.stdout.fileno(), 1 << 20):
            with contextlib.suppress(TypeError):  # A process that has ended reports no memory.
                peak = max(peak, usage.peak_mib(process.pid))
            text = tail + chunk
            seen += sum(text.count(word) - tail.count(word) for word in (b"Pending", b"Completed"))
            tail = text[-8:]
    _expect(seen, count)
    return perf_counter() - began, peak


def _command(store: str, *words: str) -> list[str | Path]:
    return [keys.NET_MESH, "netdb", *words, "--store", store]


def _expect(found: int, wanted: int) -> None:
    if found != wanted:
        raise ChildError(f"a list had {found} records, and should have {wanted}")
