"""The one renderer. Values are JSON data, and no string in one can control a terminal."""

import json
import logging
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TextIO

from netmesh.base.text import printable

_BATCH_ITEMS, _BATCH_SIZE = 500, 1 << 20
_LIST_SYNTAX = {
    "json": ("[", ",", "\n]"),
    "ndjson": ("[", ",", "]"),
    "yaml": ("", "\n", ""),
    "table": ("", "\n\n", ""),
    "text": ("", "\n", ""),
}
"""What opens a list, parts its batches and closes it."""


class OutputClosed(Exception):
    """Whoever read stdout has gone."""


@dataclass(frozen=True)
class Output:
    format: str | None = None
    """None picks by whether stdout is a terminal."""
    color: bool = True
    stdout: TextIO | None = field(default_factory=lambda: sys.stdout)
    """Kept, because `sys.stdout` is turned away from here while a user's code runs."""

    def show(self, value: object, *, human: object = None) -> None:
        """Print a command's result. `human`, if given, stands in for it in `table` and `text`.

        An iterator prints as the list of its items would, but is never held whole.
        """
        format = self.format or ("table" if _on_terminal() else "json")
        if isinstance(value, Iterator):
            self._show_each(format, value)
        else:
            self.write(self._render(format, value, human, stream=False))

    @property
    def is_for_people(self) -> bool:
        return self.format in ("table", "text") if self.format else _on_terminal()

    def event(self, value: object) -> None:
        """Print one item of a stream, at once."""
        format = self.format or ("text" if _on_terminal() else "ndjson")
        self.write(self._render(format, value, None, stream=True))

    def write(self, text: str) -> None:
        """Print text that has one form only, such as a script. It must not be a stranger's."""
        self._emit(f"{text}\n" if text else "")

    def _show_each(self, format: str, items: Iterator[object]) -> None:
        """Render a list for each batch and join them. A failure leaves a JSON array unclosed."""
        opening, between, closing = _LIST_SYNTAX[format]
        started = False
        for batch in _batches(items):
            text = self._render(format, batch, None, stream=False)
            body = text.removeprefix(opening).removesuffix(closing)
            self._emit((between if started else opening) + body)
            started = True
        if started:
            self._emit(f"{closing}\n")
        else:
            self.show([])

    def _emit(self, text: str) -> None:
        if self.stdout is None:
            raise OutputClosed
        try:
            self.stdout.buffer.write(text.encode())
            self.stdout.buffer.flush()
        except BrokenPipeError:
            raise OutputClosed from None

    def _render(self, format: str, value: object, human: object, *, stream: bool) -> str:
        if format in ("json", "ndjson"):
            return to_json(value, indent=format == "json" and not stream)
        if format == "yaml":
            return _to_yaml(value, stream)
        from netmesh.cli import human_output

        value = value if human is None else human
        if format == "table":
            return human_output.table(value, color=self.color and _on_terminal())
        return human_output.line(value) if stream else human_output.text(value)


def notice(text: str) -> None:
    """Tell the user something on stderr, in the format of the log but at any level of it."""
    record = logging.LogRecord("netmesh", logging.INFO + 1, "", 0, text, (), None)
    record.levelname = "notice"
    for handler in logging.getLogger().handlers:
        handler.handle(record)


def to_json(value: object, *, indent: bool = False) -> str:
    """JSON that is safe to show. The escapes do not change the value."""
    layout = (2, (",", ": ")) if indent else (None, (",", ":"))
    text = json.dumps(value, ensure_ascii=False, indent=layout[0], separators=layout[1])
    return re.sub(r"[^\n -~]+", _escape_unsafe, text)


def _batches(items: Iterator[object]) -> Iterator[list[object]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += len(str(item))
        if len(batch) == _BATCH_ITEMS or size >= _BATCH_SIZE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _escape_unsafe(run: re.Match[str]) -> str:
    return run[0] if printable(run[0]) == run[0] else json.dumps(run[0])[1:-1]


def _to_yaml(value: object, stream: bool) -> str:
    import yaml

    # Through JSON, so that tuples become lists and a repeated object gets no YAML anchor.
    text = json.dumps(value, ensure_ascii=False)
    return yaml.safe_dump(
        json.loads(text),
        sort_keys=False,
        explicit_start=stream,
        allow_unicode=printable(text) == text,
        width=sys.maxsize,
    ).removesuffix("\n")


def _on_terminal() -> bool:
    return sys.__stdout__ is not None and sys.__stdout__.isatty()
