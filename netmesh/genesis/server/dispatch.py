"""The one path of every call: profiles, limits, handles, schema, the tool, then its answer."""

import importlib
import json
import logging
import threading
import traceback
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

from netmesh.base.errors import NetMeshError
from netmesh.genesis.client import AuthorityRefused, AuthorityUnavailable, ReplyTooLarge
from netmesh.genesis.server import arguments
from netmesh.genesis.server.errors import ToolError
from netmesh.genesis.server.handles import records_in
from netmesh.genesis.server.records import is_denial, to_wire
from netmesh.genesis.server.session import Call, Session
from netmesh.genesis.server.tool import Json, Result, Tool

log = logging.getLogger(__name__)

_LOADING = threading.Lock()


@dataclass(frozen=True)
class Answer:
    """What the model gets, as a value and as text."""

    body: Json
    text: str

    @classmethod
    def of(cls, body: Json) -> Self:
        return cls(body, encode(body))

    @property
    def is_error(self) -> bool:
        return self.body["outcome"] not in ("ok", "denied")


def encode(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


@cache
def load_core() -> None:
    """The core's packages import each other, which is safe only on one thread at a time."""
    with _LOADING:
        for package in ("crypto", "models", "trust"):
            importlib.import_module(f"genesis_mesh.{package}")


def find(session: Session, name: str) -> Tool:
    if name not in session.tools:
        raise ToolError("unknown_tool", "no tool has that name; find it with gm_search")
    return session.tools[name]


def require_profiles(session: Session, tool: Tool) -> None:
    if missing := session.missing_profiles(tool):
        message = f"{tool.name} needs {' and '.join(missing)} under profiles in the server's config"
        raise ToolError("profile_required", message, missing_profiles=missing)


def call_tool(session: Session, tool: Tool, given: Json) -> Answer:
    """Run a tool. Every failure is an answer too."""
    try:
        require_profiles(session, tool)
        limit = session.config.max_input_bytes
        text = json.dumps(given, separators=(",", ":"), ensure_ascii=False)
        if len(text.encode()) > limit:
            raise ToolError("input_too_large", f"the arguments exceed max_input_bytes ({limit})")
        resolved = given
        if '"handle:' in text:
            resolved = session.handles.resolve(given, session.config.max_output_bytes)
        load_core()
        arguments.check(tool, resolved)
        return _answer(session, tool, tool.run(Call(session, tool, resolved, given)))
    except Exception as error:
        return failure(session, as_tool_error(error, tool))


def failure(session: Session, error: ToolError) -> Answer:
    body = {"outcome": "error", "error": error.to_json()}
    if session.holds_secret(encode(body)):
        body["error"] = {"code": error.code, "message": "withheld, because it held a secret"}
    return Answer.of(body)


def guard_output(session: Session, text: str, *, applied: bool = False) -> None:
    """Refuse text that is too long, or that holds a configured secret."""
    note, details = ("; the operation did run", {"maybe_applied": True}) if applied else ("", {})
    limit = session.config.max_output_bytes
    if len(text.encode()) > limit:
        message = f"the result exceeds max_output_bytes ({limit}); ask for less, or raise it{note}"
        raise ToolError("output_too_large", message, **details)
    if session.holds_secret(text):
        message = f"the result was withheld, because it held a configured secret{note}"
        raise ToolError("secret_withheld", message, **details)


def _answer(session: Session, tool: Tool, returned: Any) -> Answer:
    origin = None
    if isinstance(returned, Result):
        value, origin = to_wire(returned.value), returned.origin
        body = {"outcome": returned.outcome, **returned.beside}
    else:
        value = to_wire(returned)
        body = {"outcome": "denied" if is_denial(value) else "ok"}
    text = encode(value)
    guard_output(session, text + encode(body), applied=tool.writes)
    if body["outcome"] != "rejected" and isinstance(value, dict | list | str):
        body["handle"] = handle = session.handles.keep(text, origin)
        if records := records_in(value, handle):
            body["records"] = records
    return Answer(body | {"result": value}, f'{encode(body)[:-1]},"result":{text}}}')


def as_tool_error(error: Exception, tool: Tool) -> ToolError:
    if isinstance(error, ToolError):
        return error
    if isinstance(error, AuthorityUnavailable):
        code = "output_too_large" if isinstance(error, ReplyTooLarge) else "authority_unavailable"
        applied = error.maybe_applied and tool.writes
        note = "; the request may have applied, so check before repeating it" if applied else ""
        return ToolError(code, f"{error}{note}", maybe_applied=applied)
    if isinstance(error, AuthorityRefused):
        return ToolError("authority_refused", str(error), http_status=error.reply.status)
    if isinstance(error, NetMeshError):
        return ToolError("operation_failed", str(error))
    # The text of an unforeseen error could hold anything, so only its type and place are told.
    place = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s failed with %s\n%s", tool.name, type(error).__name__, place)
    return ToolError("operation_failed", f"{tool.name} failed with {type(error).__name__}")
