"""Where a Streamable HTTP server is."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from netmesh.base.errors import UsageError
from netmesh.mcp.upstream.process import hide

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OURS = re.compile(r"host|content-.*|transfer-encoding|connection|accept|mcp-.*", re.IGNORECASE)


@dataclass(frozen=True)
class Endpoint:
    """The path, the query and the headers may be secrets."""

    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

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
            if not _NAME.fullmatch(name) or _OURS.fullmatch(name):
                raise UsageError('a name in "headers" is not valid, or is one that the bridge sets')
            if not re.fullmatch(r"([!-~]([ -~]*[!-~])?)?", value):
                raise UsageError(f"the header {name} must be one line of ASCII")

    def redact(self, text: str) -> str:
        query = re.findall(r"=([^&]*)", urlsplit(self.url).query)
        words = [word for value in self.headers.values() for word in (value, *value.split()[1:])]
        return hide([*words, *query], text)
