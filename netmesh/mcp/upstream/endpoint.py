"""Where a Streamable HTTP server is."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import urlsplit

from netmesh.base.errors import UsageError
from netmesh.contracts.forwarding import HEADER_NAME, SET_BY_BRIDGE, check_value
from netmesh.mcp.upstream.process import hide


@dataclass(frozen=True)
class Endpoint:
    """The path, the query and the headers may be secrets."""

    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    accepted: tuple[str, ...] = ()
    """The headers that callers may supply, in lower case."""
    forwarded: tuple[str, ...] = field(default=(), repr=False)
    """Those values of `headers` that one caller supplied."""
    filled_in: tuple[str, ...] = field(default=(), repr=False)
    """What references put into `url` and `headers`."""

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_sound = False
        if not is_sound or not re.fullmatch(r"[!-~]+", self.url):
            raise UsageError(
                '"url" must be an http:// or https:// URL, in ASCII and without spaces'
            )
        if parts.username is not None:
            raise UsageError('"url" may not hold a user or password; set an Authorization header')
        for name, value in self.headers.items():
            if not HEADER_NAME.fullmatch(name) or SET_BY_BRIDGE.fullmatch(name):
                raise UsageError('a name in "headers" is not valid, or is one that the bridge sets')
            if not re.fullmatch(r"([!-~]([ -~]*[!-~])?)?", value):
                raise UsageError(f"the header {name} must be one line of ASCII")

    def for_caller(self, headers: Mapping[str, str]) -> Self:
        """With a caller's accepted headers in place of the operator's."""
        values = tuple(map(check_value, headers.values()))
        return replace(self, headers={**self.headers, **headers}, forwarded=values)

    def redact(self, text: str) -> str:
        query = re.findall(r"=([^&]*)", urlsplit(self.url).query)
        words = [word for value in self.headers.values() for word in (value, *value.split()[1:])]
        return hide([*words, *query, *self.filled_in], text)
