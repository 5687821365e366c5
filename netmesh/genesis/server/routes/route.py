"""One HTTP operation as a tool: `{path, query, body}` in, the authority's reply out.

A record in a body is checked against its schema and then sent as it came, never rebuilt.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from netmesh.genesis.client import AuthorityUnavailable, Reply
from netmesh.genesis.server.errors import invalid_argument
from netmesh.genesis.server.records import is_denial
from netmesh.genesis.server.routes.fields import TEXT, about, with_records
from netmesh.genesis.server.session import Call
from netmesh.genesis.server.tool import Json, Outcome, Result, Tool, closed

Tier = Literal["read", "standard", "privileged"]

_PARAMETER = re.compile(r"<(path:)?(\w+)>")
_UNSAFE = re.compile(r"[%\\\x00-\x1f\x7f]|(^|/)\.\.?(/|$)")
_AUTHORITY = about(TEXT, "A name from the config's authorities; omit for authority_url")


@dataclass(frozen=True)
class Route:
    profiles: tuple[str, ...]
    name: str
    """The tool's name, without `na_`."""
    rule: str
    """The method and the path, as the core's router has them."""
    summary: str
    body: Json | None = None
    query: Json | None = None
    tier: Tier | None = None
    """The least operator tier that the authority accepts."""
    destructive: bool = False
    format: str = "json"
    judges: bool = False
    """Whether a `verdict` in the reply is this operation's own answer."""
    send: Callable[[Call, str], Reply] | None = None
    """For a request that the node key signs. It is given the path."""
    beside: Json = field(default_factory=dict)
    """Arguments beside the three parts of a request."""

    def tool(self) -> Tool:
        summary = self.summary + (f" Operator tier: {self.tier}." if self.tier else "")
        profiles, surface = frozenset(self.profiles), f"http:{self.rule}"
        name = f"na_{self.name}"
        return Tool(name, summary, profiles, self._schema, self._run, surface, self.destructive)

    def _schema(self) -> Json:
        names = [] if self.send else [name for _, name in _PARAMETER.findall(self.rule)]
        path = closed(dict.fromkeys(names, TEXT), *names) if names else None
        offered = {"path": path, "query": self.query, "body": self.body}
        parts = {name: schema for name, schema in offered.items() if schema}
        required = [name for name, schema in parts.items() if schema.get("required")]
        # Most node requests name no audience, so another authority could replay them.
        choice = {} if self.send else {"authority": _AUTHORITY}
        return with_records(closed(parts | self.beside | choice, *required))

    def _run(self, call: Call) -> Result:
        method, _, path = self.rule.partition(" ")
        if self.send:
            authority, reply = call.authority(), self.send(call, path)
        else:
            authority = call.authority(call.arguments.get("authority"))
            reply = authority.client.request(
                method,
                _PARAMETER.sub(partial(_segment, call.arguments.get("path", {})), path),
                query=call.arguments.get("query"),
                body=None if method == "GET" else call.arguments.get("body", {}),
                operator=authority.operator() if self.tier else None,
            )
        if reply.ok and reply.format != self.format:
            # Such as the sign-in page of a proxy, whose 200 would pass for a yes.
            raise AuthorityUnavailable(
                f"the reply is not {self.format}; check that the URL is an authority's",
                maybe_applied=method != "GET",
            )
        beside = {"http_status": reply.status, "http_ok": reply.ok, "response_format": reply.format}
        if not reply.ok:
            beside["maybe_applied"] = reply.maybe_applied and call.tool.writes
        if reply.retry_after:
            beside["retry_after"] = reply.retry_after
        return Result(reply.value, _outcome(reply, self.judges), beside, authority.client.origin)


def _segment(values: Json, parameter: re.Match[str]) -> str:
    may_nest, name = parameter.groups()
    value: str = values[name]
    if _UNSAFE.search(value):
        reason = "must hold no %, backslash, control character or dot segment"
        raise invalid_argument(f"path.{name}", reason)
    if "/" in value and not may_nest:
        raise invalid_argument(f"path.{name}", "must hold no slash")
    return value


def _outcome(reply: Reply, judges: bool) -> Outcome:
    if not reply.ok:
        return "rejected"
    value = reply.value if isinstance(reply.value, dict) else {}
    batch = value.get("results", ())
    if any("error" in each for each in batch):
        return "incomplete"
    if judges and any(map(_is_adverse, (value, *batch))):
        return "denied"
    return "denied" if is_denial(value) or is_denial(value.get("verification")) else "ok"


def _is_adverse(value: object) -> bool:
    return isinstance(value, dict) and (
        value.get("verdict") not in (None, "allow", "warn")
        or any(_is_adverse(value.get(part)) for part in ("judgement", "payload"))
    )


public = partial(Route, ("read",))
verify = partial(Route, ("verify",))
inspect = partial(Route, ("operator", "read"), tier="read")
operate = partial(Route, ("operator", "write"), tier="standard")
govern = partial(Route, ("operator", "write"), tier="privileged")
submit = partial(Route, ("write",))
as_node = partial(Route, ("node", "write"))
