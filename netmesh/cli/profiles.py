"""The config file: `[default]` and `[profiles.<name>]` tables of defaults for flags."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from netmesh.base import ids, paths
from netmesh.base.address import HostPort
from netmesh.base.errors import SdkError, UsageError, explain
from netmesh.base.secret_files import read_secret
from netmesh.store.documents import TomlDocument, string

DEFAULT = "default"


@dataclass(frozen=True)
class Profile:
    identity: str | None = None
    netdb: str | None = None
    endpoint: str | None = None
    default_timeout_ms: int | None = None
    node_addr: HostPort | None = None
    node_id: int | None = None
    node_pubkey: bytes | None = None
    psk_hex: bytes | None = field(default=None, repr=False)
    bind: HostPort | None = None

    @property
    def has_remote_defaults(self) -> bool:
        remote = (self.node_addr, self.node_id, self.node_pubkey, self.psk_hex, self.bind)
        return any(value is not None for value in remote)


def parse_bind(text: str, what: str) -> HostPort:
    bind = HostPort.parse(text, what)
    if bind.ip is None:
        raise UsageError(f"{what} must be a local IP address and a port, such as 0.0.0.0:7700")
    return bind


def parse_peer_address(text: str, what: str) -> HostPort:
    address = HostPort.parse(text, what)
    if address.is_wildcard or address.port == 0:
        raise UsageError(
            f"{what} {address} cannot be dialled; give the peer's own address and port"
        )
    return address


def _path(text: str, what: str) -> str:
    if not text.strip() or "\0" in text:
        raise UsageError(f"{what} must be a path")
    return text.strip()


def _endpoint(text: str, what: str) -> str:
    if text.strip().lower() != "in-process":
        raise UsageError(f'{what} can only be "in-process"; name a peer with node_addr')
    return "in-process"


def _milliseconds(text: str, what: str) -> int:
    return ids.parse_id(text, f"{what}, a number of milliseconds,")


_PARSERS: dict[str, Callable[[str, str], Any]] = {
    "identity": _path,
    "netdb": _path,
    "endpoint": _endpoint,
    "default_timeout_ms": _milliseconds,
    "node_addr": parse_peer_address,
    "node_id": ids.parse_id,
    "node_pubkey": ids.parse_hex,
    "psk_hex": ids.parse_hex,
    "bind": parse_bind,
}
_NUMERIC = ("node_id", "default_timeout_ms")


def load_profile(config: str | None, name: str | None, *, insecure_permissions: bool) -> Profile:
    """The selected profile. The default file and the default profile may be absent."""
    path = paths.config_file() if config is None else paths.expand(config)
    try:
        data = read_secret(path, insecure_permissions=insecure_permissions)
    except OSError as error:
        if config is not None or not isinstance(error, FileNotFoundError):
            raise SdkError(f"cannot read the config file {path}: {explain(error)}") from None
        data = b""
    except UsageError as error:
        raise SdkError(f"{error} (or pass --insecure-config-permissions)") from None
    document = TomlDocument(path, data, SdkError)
    tables = _tables(document)
    name = DEFAULT if name is None else name
    if name not in tables:
        raise UsageError(f"unknown profile {name!r}; {path} has: {', '.join(tables)}")
    return _profile(document, tables[name])


def _tables(document: TomlDocument) -> dict[str, tuple[str, ...]]:
    """The keys that lead to each profile. A misspelt key is refused in any of them."""
    _table(document, (), known=(DEFAULT, "profiles", "version"))
    tables: dict[str, tuple[str, ...]] = {DEFAULT: (DEFAULT,)}
    for name in _table(document, ("profiles",)):
        if name == DEFAULT and DEFAULT in document.fields:
            line = document.line_of("profiles", name)
            raise document.fault(line, "[default] and [profiles.default] are one profile; keep one")
        tables[name] = ("profiles", name)
    for keys in tables.values():
        _table(document, keys, known=_PARSERS)
    return tables


def _table(
    document: TomlDocument, keys: tuple[str, ...], known: Collection[str] | None = None
) -> dict[str, Any]:
    table = document.fields
    for key in keys:
        table = table.get(key, {})
    if not isinstance(table, dict):
        raise document.fault(document.line_of(*keys), f"{'.'.join(keys)} must be a table")
    for key in table:
        if known is not None and key not in known:
            raise document.fault(document.line_of(*keys, key), _unknown(key, known))
    return table


def _unknown(key: str, known: Collection[str]) -> str:
    if key in _PARSERS:
        return f"{key} belongs under [default] or [profiles.NAME]"
    close = get_close_matches(key.lower(), known, n=1)
    advice = f"did you mean {close[0]}?" if close else f"expected one of: {', '.join(known)}"
    return f"unknown key {key!r}; {advice}"


def _profile(document: TomlDocument, keys: tuple[str, ...]) -> Profile:
    values = {}
    for key, value in _table(document, keys).items():
        text = str(value) if key in _NUMERIC and type(value) is int else value
        try:
            values[key] = _PARSERS[key](string(text, key), key)
        except UsageError as error:
            # The file is sound and a value is not: the exit code is that of a bad flag.
            fault = document.fault(document.line_of(*keys, key), str(error))
            raise UsageError(str(fault)) from None
    return Profile(**values)
