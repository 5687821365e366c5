"""The `table` and `text` formats. Every string passes through `printable`; none is markup."""

import io
import json
import re
import shutil
import time
from collections.abc import Iterator
from typing import Any

from netmesh.base.text import printable

_TIMES = ("_at", "last_contact")
"""The endings of keys whose values are Unix seconds."""
_FINE_TIMES = ("created_ns", "updated_ns")
"""Keys whose values are Unix nanoseconds."""
_NOTHING = "-"
_UNBOUNDED_WIDTH = 100_000


def text(value: object) -> str:
    """`key: value` lines for a record, and a line of tab-separated cells for each row of a list."""
    if isinstance(value, dict):
        return "\n".join(f"{key}: {cell}" for key, cell in _cells(value))
    if isinstance(value, list | tuple):
        return "\n".join("\t".join(row) for row in _grid(value)[1])
    if isinstance(value, str):
        return "\n".join(printable(each.expandtabs()) for each in re.split(r"\r?\n", value))
    return _cell(value)


def line(event: object) -> str:
    """An event on one line: its name, then `key=value` pairs."""
    if not isinstance(event, dict):
        return _cell(event)
    return " ".join(
        cell if key == "event" else f"{key}={_quoted(cell)}" for key, cell in _cells(event)
    )


def table(value: object, *, color: bool) -> str:
    """Two columns for a record, and a column for each key of a list of records."""
    if not isinstance(value, dict | list | tuple):
        return text(value)
    if not value:
        return "(none)"
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    # Keys and ids get copied, so they are neither cut nor folded: at worst the terminal wraps.
    if isinstance(value, dict):
        rows = [list(pair) for pair in _cells(value)]
        grid = Table(Column(style="bold"), Column(), box=None, show_header=False, pad_edge=False)
        width = _UNBOUNDED_WIDTH
    else:
        names, rows = _grid(value)
        grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        needed = 0
        for name, *cells in zip(names, *rows, strict=True):
            words = " ".join([name, *cells]).split() or [""]
            longest = max(Text(word).cell_len for word in words)
            prose = any(" " in cell for cell in cells)
            longest = min(longest, 24) if prose else longest
            grid.add_column(
                Text(name.upper()), min_width=longest, no_wrap=not prose, overflow="fold"
            )
            needed += longest + 3
        width = max(shutil.get_terminal_size((120, 24)).columns, needed)
    for row in rows:
        grid.add_row(*map(Text, row))
    page = io.StringIO()
    Console(file=page, width=width, color_system="standard" if color else None).print(grid)
    return "\n".join(each.rstrip() for each in page.getvalue().splitlines())


def _grid(items: list[Any] | tuple[Any, ...]) -> tuple[list[str], list[list[str]]]:
    records = [dict(_cells(item if isinstance(item, dict) else {"value": item})) for item in items]
    names = list(dict.fromkeys(name for record in records for name in record))
    return names, [[record.get(name, _NOTHING) for name in names] for record in records]


def _cells(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Flatten nested records into dotted keys."""
    for key, value in record.items():
        if isinstance(value, dict) and value:
            yield from _cells(value, f"{prefix}{key}.")
        else:
            if type(value) is int and str(key).endswith(_TIMES) and 0 < value < 2**33:
                value = _date(value)
            elif type(value) is int and key in _FINE_TIMES:
                key, value = key.removesuffix("_ns"), _date(value // 10**9)
            yield printable(f"{prefix}{key}"), _cell(value)


def _date(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _cell(value: object) -> str:
    if value is None or value in ([], (), {}):
        return _NOTHING
    if isinstance(value, list | tuple) and all(isinstance(item, str | int) for item in value):
        return ", ".join(map(_cell, value))
    return printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _quoted(cell: str) -> str:
    return cell if re.fullmatch(r'[^\s"]+', cell) else json.dumps(cell, ensure_ascii=False)
