"""Web origins, in the form in which a browser sends them."""

from urllib.parse import urlsplit

from netmesh.base.errors import UsageError

_DEFAULT_PORTS = {"https": 443, "http": 80}


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    host = parts.hostname or ""
    host = f"[{host}]" if ":" in host else host.encode("idna").decode()
    port = "" if parts.port in (None, _DEFAULT_PORTS[parts.scheme]) else f":{parts.port}"
    return f"{parts.scheme}://{host}{port}"


def parse_origin(text: str) -> str:
    try:
        parts = urlsplit(text := text.strip())
        is_bare = parts.path in ("", "/") and not set(text) & set("*?#@ ")
        if is_bare and parts.hostname and parts.scheme in _DEFAULT_PORTS:
            return origin_of(text)
    except ValueError:
        pass
    raise UsageError(
        f"--allow-origin must be like https://app.example.com, with no path or wildcard, "
        f"not {text[:200]!r}"
    )
