"""The HTTP client of a Network Authority. It blocks, and any number of threads may share it.

It speaks to one origin and sends each request once: no redirects, retries, proxies or netrc.
Every status is a `Reply`. A failure says whether the authority may have acted on the request.
"""

import http.client
import ipaddress
import json
import select
import ssl
import time
import uuid
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote, urlencode, urlsplit

from netmesh.base.errors import ConnectError, SdkError, UsageError
from netmesh.base.limits import KIB, MIB
from netmesh.base.text import printable
from netmesh.genesis import key_files

if TYPE_CHECKING:
    from nacl.signing import SigningKey

Json = dict[str, Any]

# Shorter than any server's keep-alive, so that no request meets a connection as it closes.
_REUSE_WITHIN = 1.0
_MAX_IDLE = 16


class AuthorityUnavailable(ConnectError):
    """No usable reply came. Unless `maybe_applied`, the authority changed nothing."""

    def __init__(self, message: str, *, maybe_applied: bool) -> None:
        super().__init__(message)
        self.maybe_applied = maybe_applied


class ReplyTooLarge(AuthorityUnavailable):
    pass


class AuthorityRefused(SdkError):
    """The authority answered with a status other than 2xx."""

    def __init__(self, reply: "Reply") -> None:
        reason = " ".join(
            str(reply.error[key]) for key in ("code", "message") if key in reply.error
        )
        super().__init__(printable(f"the authority answered {reply.status} {reason}"[:400].strip()))
        self.reply = reply


@dataclass(frozen=True)
class Operator:
    key_id: str
    key: "SigningKey"


@dataclass(frozen=True)
class Reply:
    status: int
    format: str
    """`json`, `ndjson` or `text`. Only with `json` is `value` anything but the body's text."""
    value: Any
    retry_after: str | None = None

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def maybe_applied(self) -> bool:
        """Whether a write may have happened: a server or its proxy can fail after the commit."""
        return self.ok or self.status >= 500

    @property
    def error(self) -> Json:
        """The `code` and `message` of a refusal, or nothing."""
        error = self.value.get("error") if isinstance(self.value, dict) else None
        return error if isinstance(error, dict) else {}

    def require(self) -> Any:
        """The value of a 2xx reply."""
        if not self.ok:
            raise AuthorityRefused(self)
        return self.value


def public_key(key: "SigningKey") -> str:
    return key_files.encode(bytes(key.verify_key))


def trusting(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError:
        raise UsageError("the CA file is not a readable PEM certificate") from None


def check_origin(url: str, *, allow_http_loopback: bool = False) -> str:
    """The bare origin that `url` is. An error never repeats it: it may hold a password."""
    try:
        parts = urlsplit(url.strip())
        host, port = parts.hostname or "", parts.port
        host.encode("idna")
    except ValueError:
        raise UsageError("not a URL; write https://HOST[:PORT]") from None
    if parts.scheme not in ("http", "https") or host.split() != [host] or port == 0:
        raise UsageError("not an HTTPS URL; write https://HOST[:PORT]")
    if "@" in parts.netloc or parts.path.strip("/") or parts.query or parts.fragment:
        raise UsageError("must be a bare origin, https://HOST[:PORT], with no user, path or query")
    if parts.scheme == "http":
        if not _is_loopback(host):
            raise UsageError("plain HTTP is for loopback only; use https://")
        if not allow_http_loopback:
            raise UsageError("plain HTTP to loopback needs allow_http_loopback; or use https://")
    return f"{parts.scheme}://{parts.netloc.lower()}"


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class AuthorityClient:
    """`audience` is the authority's public key in its genesis block, which signed requests name.

    With `ca_file`, only that file's certificates are trusted. Paths are given decoded.
    """

    def __init__(
        self,
        url: str,
        *,
        audience: str | None = None,
        ca_file: Path | None = None,
        allow_http_loopback: bool = False,
        timeout: float = 15.0,
        max_reply_bytes: int = 4 * MIB,
    ) -> None:
        self.origin = check_origin(url, allow_http_loopback=allow_http_loopback)
        self.audience = audience
        self._ca_file = ca_file
        self._timeout = timeout
        self._max_reply_bytes = max_reply_bytes
        self._idle: deque[tuple[float, http.client.HTTPConnection]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop()[1].close()

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: Json | None = None,
        operator: Operator | None = None,
        unless: str | None = None,
    ) -> Reply:
        """Send one request, signed by `operator` if there is one. `unless` is an entity tag."""
        fields = {name: _query_text(value) for name, value in (query or {}).items()}
        headers = {} if body is None else {"Content-Type": "application/json"}
        if unless is not None:
            headers["If-None-Match"] = f'"{quote(unless)}"'
        if operator is not None:
            from genesis_mesh.crypto.admin_auth import sign_admin_request

            headers |= sign_admin_request(
                operator.key,
                operator.key_id,
                method=method,
                path=path,
                audience=self._audience(),
                body=body,
                query=fields,
            )
        target = quote(path) + (f"?{urlencode(fields)}" if fields else "")
        data = None if body is None else json.dumps(body, separators=(",", ":")).encode()
        return self._exchange(method, target, data, headers)

    def node_request(
        self, path: str, body: Json, key: "SigningKey", *, executor: "SigningKey | None" = None
    ) -> Reply:
        """POST as a node. `body` has `cert_id` or `invite_token`; `executor` makes an edge join."""
        from genesis_mesh.crypto import node_auth

        body = body | {
            "node_public_key": public_key(key),
            "timestamp": datetime.now(UTC).isoformat(),
            "nonce": str(uuid.uuid4()),
        }
        if path in node_auth.NODE_PURPOSES:
            body |= {"purpose": node_auth.NODE_PURPOSES[path], "audience": self._audience()}
        if executor is not None:
            body["executor_public_key"] = public_key(executor)
            body = node_auth.sign_executor_proof(body, executor)
        return self.request("POST", path, body=node_auth.sign_node_request(body, key))

    def _audience(self) -> str:
        if self.audience is None:
            raise UsageError("a signed request needs the authority's public key")
        return self.audience

    def _exchange(
        self, method: str, target: str, data: bytes | None, headers: dict[str, str]
    ) -> Reply:
        deadline = time.monotonic() + self._timeout
        connection = self._reusable() or self._connect()
        writes = method != "GET"
        try:
            connection.request(method, target, data, headers)
            with connection.getresponse() as response:
                reply = _decode(response, self._read(response, deadline, writes))
        except BaseException as error:
            connection.close()
            if not isinstance(error, OSError | http.client.HTTPException | ValueError):
                raise
            raise AuthorityUnavailable(
                f"no usable reply from the authority at {self.origin}: {self._cause(error)}",
                maybe_applied=writes,
            ) from None
        if connection.sock is not None and len(self._idle) < _MAX_IDLE:
            self._idle.append((time.monotonic(), connection))
        else:
            connection.close()
        return reply

    def _reusable(self) -> http.client.HTTPConnection | None:
        with suppress(IndexError):
            while True:
                since, connection = self._idle.pop()
                closing = select.poll()
                closing.register(connection.sock, select.POLLIN)
                if time.monotonic() - since < _REUSE_WITHIN and not closing.poll(0):
                    return connection
                connection.close()
        return None

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return trusting(self._ca_file)

    def _connect(self) -> http.client.HTTPConnection:
        scheme, _, address = self.origin.partition("://")
        connection = (
            http.client.HTTPSConnection(address, timeout=self._timeout, context=self._tls)
            if scheme == "https"
            else http.client.HTTPConnection(address, timeout=self._timeout)
        )
        try:
            connection.connect()
        except OSError as error:
            connection.close()
            raise AuthorityUnavailable(
                f"cannot reach the authority at {self.origin}: {self._cause(error)}",
                maybe_applied=False,
            ) from None
        return connection

    def _read(self, response: http.client.HTTPResponse, deadline: float, writes: bool) -> bytes:
        body = bytearray()
        while len(body) + (response.length or 0) <= self._max_reply_bytes:
            chunk = response.read1(64 * KIB)
            if not chunk:
                if response.length:
                    raise http.client.IncompleteRead(b"")
                return bytes(body)
            if time.monotonic() > deadline:
                raise TimeoutError
            body += chunk
        raise ReplyTooLarge(
            f"the authority's reply is larger than {self._max_reply_bytes} bytes",
            maybe_applied=writes,
        )

    def _cause(self, error: BaseException) -> str:
        """Why an exchange failed, in words that hold none of the peer's bytes."""
        if isinstance(error, ssl.SSLCertVerificationError):
            advice = "check the CA file" if self._ca_file else "name its CA file, such as ca.pem"
            return f"its certificate is not trusted ({error.verify_message}); {advice}"
        if isinstance(error, TimeoutError):
            return f"timed out after {self._timeout:g} s"
        if isinstance(error, OSError):
            return error.strerror or "the connection closed"
        if isinstance(error, ValueError):
            return "the body is not strict JSON or UTF-8"
        return "the reply is cut short or is not HTTP"


def _query_text(value: object) -> str:
    return json.dumps(value) if isinstance(value, bool) else str(value)


def _decode(response: http.client.HTTPResponse, body: bytes) -> Reply:
    from genesis_mesh import strict_json

    kind, wait = response.headers.get_content_type(), response.headers["Retry-After"]
    if kind == "application/json":
        return Reply(response.status, "json", strict_json.loads(body), wait)
    return Reply(response.status, "ndjson" if "ndjson" in kind else "text", body.decode(), wait)
