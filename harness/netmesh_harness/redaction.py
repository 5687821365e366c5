"""Keeps a lab's secrets out of process lists, messages and saved logs."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator

from netmesh_harness.errors import HarnessError

_SHORTEST = 8
"""Anything shorter would match ordinary text."""
_SHORTEST_VALUE = 16
"""Within a secret file, anything shorter is taken for an ordinary setting."""
_BLANK, _CUT = "[secret]", "..."
_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*"|'[^']*')(\s*[:=])?""")
_ASSIGNED = re.compile(r"[:=]\s*(.*)")
_HEX = re.compile(r"(?:0[xX])?((?:[0-9a-fA-F]{2}){4,})")


class Secrets:
    def __init__(self) -> None:
        self._texts: set[str] = set()

    def add(self, secret: str | bytes) -> None:
        forms: list[str] = []
        if isinstance(secret, bytes):
            forms += _forms_of_bytes(secret) if len(secret) * 2 >= _SHORTEST else []
            secret = secret.decode(errors="replace")
        if len(whole := secret.strip()) >= _SHORTEST:
            values = {value for value in _values(whole) if len(value) >= _SHORTEST_VALUE}
            forms += [form for text in (whole, *values) for form in _forms_of_text(text)]
        self._texts.update(form for form in forms if len(form) >= _SHORTEST)

    def redact(self, text: str) -> str:
        longest_first = sorted(self._texts, key=len, reverse=True)
        for secret in longest_first:
            text = text.replace(secret, _BLANK)
        # pytest shortens a long value to its two ends.
        pieces = text.split(_CUT)
        for secret in longest_first:
            for cut in range(1, len(pieces)):
                before, after = pieces[cut - 1], pieces[cut]
                if size := _overlap(before, secret):
                    pieces[cut - 1] = before[:-size] + _BLANK
                if size := _overlap(secret, after):
                    pieces[cut] = _BLANK + after[size:]
        return _CUT.join(pieces)

    def refuse_in(self, words: Iterable[str]) -> None:
        if any(self.redact(word) != word for word in words):
            raise HarnessError(
                "a secret in a command's arguments or environment would show in process lists; "
                "pass it in a file, with write(path, data, secret=True), or on stdin"
            )


def _values(text: str) -> Iterator[str]:
    """Each line, and what it assigns, as KEY=VALUE, TOML, YAML or JSON would."""
    for line in text.splitlines():
        yield line.strip()
        if assigned := _ASSIGNED.search(line):
            yield assigned[1].strip()
            yield assigned[1].partition(" #")[0].strip()
        for quoted, is_key in _QUOTED.findall(line):
            if not is_key:
                yield quoted[1:-1]
                with contextlib.suppress(ValueError):
                    yield json.loads(quoted)


def _forms_of_text(text: str) -> Iterator[str]:
    yield from (text, repr(text)[1:-1], json.dumps(text)[1:-1])
    yield from _forms_of_bytes(text.encode(errors="replace"))
    if digits := _HEX.fullmatch(text):
        yield from _forms_of_bytes(bytes.fromhex(digits[1]))


def _forms_of_bytes(data: bytes) -> tuple[str, ...]:
    return data.hex(), data.hex().upper(), repr(data)[2:-1]


def _overlap(left: str, right: str) -> int:
    """The length of the longest end of `left` that `right` begins with, if that is telling."""
    start = max(len(left) - len(right), 0)
    while len(right) >= _SHORTEST and (start := left.find(right[:_SHORTEST], start)) >= 0:
        if right.startswith(left[start:]):
            return len(left) - start
        start += 1
    return 0
