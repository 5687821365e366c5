"""Who may talk to the HTTP front: the token, and the checks that keep a web page out."""

import contextlib
import hmac
import ipaddress
import re
import secrets
from collections.abc import Iterable
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from netmesh.base import files, paths
from netmesh.base.address import HostPort
from netmesh.base.errors import UsageError
from netmesh.base.secret_files import read_secret
from netmesh.store.documents import Document

PATH = "/mcp"
SHORTEST_TOKEN = 16


def parse_address(text: str) -> HostPort:
    """A bare port is on loopback."""
    port = text.strip().removeprefix(":")
    return HostPort.parse(f"127.0.0.1:{port}" if port.isdigit() else text, "--http")


def token_file(given: str | None) -> Path:
    """The default one is made on first use."""
    if given is not None:
        return paths.expand(given)
    path = paths.pin_store().with_name("mcp-http-token")
    if not path.exists():
        with contextlib.suppress(FileExistsError):
            files.write(path, secrets.token_urlsafe(32).encode() + b"\n", replace=False)
    return path


def read_token(path: Path) -> str:
    token = "".join(Document(path, read_secret(path), UsageError).text.split())
    if len(token) < SHORTEST_TOKEN or not re.fullmatch(r"[!-~]+", token):
        raise UsageError(f"{path} must hold a token of at least {SHORTEST_TOKEN} ASCII characters")
    return token


class Doorman:
    def __init__(self, token: str, hosts: Iterable[str], origins: Iterable[str]) -> None:
        self._token = token.encode()
        self._hosts = {"localhost", *(_host_of(f"//{each.strip()}") for each in hosts)}
        self._origins = {each.strip().lower().rstrip("/") for each in origins}

    def objection(self, headers: dict[str, str]) -> tuple[HTTPStatus, str] | None:
        # A page that rebinds its own name to this address still sends that name. No page has
        # an address for its name without being served from there.
        host = _host_of("//" + headers.get("host", ""))
        if not host or (host not in self._hosts and _address(host) is None):
            return HTTPStatus.MISDIRECTED_REQUEST, "this Host is not allowed; see --allow-host"
        if (origin := headers.get("origin")) is not None and origin.lower() not in self._origins:
            address = _address(page := _host_of(origin))
            if page != "localhost" and not (address and address.is_loopback):
                return HTTPStatus.FORBIDDEN, "this Origin is not allowed; see --allow-origin"
        scheme, _, token = headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(token.strip().encode("latin-1"), self._token)
        if scheme.lower() != "bearer" or not is_right:
            return HTTPStatus.UNAUTHORIZED, "send the token as `Authorization: Bearer TOKEN`"
        return None


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
