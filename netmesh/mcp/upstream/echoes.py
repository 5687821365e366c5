"""Taking a forwarded secret out of a server's messages, before anything reads them."""

import base64
import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from netmesh.contracts.forwarding import MIN_SECRET

_OPTIONAL_ESCAPE = re.compile(rb"\\(?:\\|/|u00[2-7][0-9a-fA-F])")
_HABITS = (
    {"/": r"\/"},  # PHP
    {each: rf"\u{ord(each):04x}" for each in "<>&"},  # Go
    {each: rf"\u{ord(each):04x}" for each in "<>&='"},  # Gson
    {each: rf"\u{ord(each):04X}" for each in "<>&'+`"},  # .NET
)
"""What JSON encoders escape although they need not."""


class Echoes:
    """Finds a value, or the secret part of it, as text, in a URL, or in JSON quoted as text."""

    def __init__(self, values: Iterable[str]) -> None:
        parts = {part for value in values for part in _parts(value) if len(part) >= MIN_SECRET}
        spellings = {_in_json(each).encode() for part in parts for each in _spellings(part)}
        self._spellings = sorted(spellings, key=len, reverse=True)

    def hide(self, message: bytes) -> bytes:
        if self._spellings and (b"\\u00" in message or b"\\/" in message):
            message = _OPTIONAL_ESCAPE.sub(_plainest, message)
        for spelling in self._spellings:
            message = message.replace(spelling, b"<hidden>")
        return message


def _in_json(text: str) -> str:
    return json.dumps(text)[1:-1]


def _plainest(escape: re.Match[bytes]) -> bytes:
    return _in_json(json.loads(b'"%s"' % escape[0])).encode()


def _parts(value: str) -> Iterator[str]:
    """The whole, what follows a scheme, each cookie's value, and what Basic encodes."""
    scheme, _, rest = value.partition(" ")
    yield from (value, rest.strip())
    yield from (each.partition("=")[2].strip(' "') for each in re.split("[;,]", value))
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            yield from base64.b64decode(rest).decode("ascii").split(":", 1)


def _spellings(part: str) -> Iterator[str]:
    yield from (part, _in_json(part))
    for in_url in (quote(part), quote(part, safe=""), quote_plus(part)):
        yield from (in_url, re.sub("%..", lambda escape: escape[0].lower(), in_url))
    yield from (_in_json(part).translate(str.maketrans(habit)) for habit in _HABITS)
