"""Handles: short names for results, so that a model never retypes signed bytes.

`handle:ID` is a whole result, and `handle:ID/POINTER` a part of it (RFC 6901). Ids are random, so
one caller of a shared server cannot guess another's. The least recently used results go first.
"""

import json
import re
import secrets
import threading
from collections import OrderedDict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from netmesh.base.limits import MIB
from netmesh.genesis.server.errors import ToolError, dotted, listed
from netmesh.genesis.server.tool import INVITATION, KEY_PATTERN, Json

MAX_HANDLES = 4096
MAX_BYTES = 64 * MIB
MAX_NAMED = 20

_HANDLE = re.compile(r"handle:\w+(/.*)?")
_PARTS = ("path", "query", "body")
_SCHEMA = {"type": "string", "pattern": "^handle:"}


def is_handle(value: object) -> bool:
    return isinstance(value, str) and _HANDLE.fullmatch(value) is not None


class Handles:
    def __init__(self) -> None:
        self._texts: OrderedDict[str, str] = OrderedDict()
        self._origins: dict[str, str | None] = {}
        self._bytes = 0
        self._lock = threading.Lock()

    def keep(self, text: str, origin: str | None = None) -> str:
        """The handle of a result, given as JSON so that no tool can change it later."""
        handle = f"handle:{secrets.token_hex(8)}"
        with self._lock:
            self._texts[handle], self._origins[handle] = text, origin
            self._bytes += len(text)
            while len(self._texts) > MAX_HANDLES or self._bytes > MAX_BYTES:
                oldest, dropped = self._texts.popitem(last=False)
                self._bytes -= len(dropped)
                del self._origins[oldest]
        return handle

    def origin_of(self, handle: str) -> str | None:
        """The authority whose reply a handle stands for."""
        return self._origins.get(handle)

    def resolve(self, arguments: Any, budget: int) -> Any:
        """`arguments` with each handle replaced, by at most `budget` bytes in all."""
        loaded: dict[str, Any] = {}

        def replace(value: Any, path: tuple[str | int, ...]) -> Any:
            nonlocal budget
            if isinstance(value, dict):
                return {key: replace(item, (*path, key)) for key, item in value.items()}
            if isinstance(value, list):
                return [replace(item, (*path, index)) for index, item in enumerate(value)]
            if not is_handle(value):
                return value
            handle, *pointer = value.split("/")
            if handle not in loaded:
                loaded[handle] = self._load(handle, dotted(path))
            text = json.dumps(_follow(loaded[handle], pointer, dotted(path)), separators=(",", ":"))
            budget -= len(text)
            if budget < 0:
                message = f"{dotted(path)}: the handles stand for more than max_output_bytes"
                raise ToolError("input_too_large", message, field=dotted(path))
            return json.loads(text)

        return replace(arguments, ())

    def _load(self, handle: str, field: str) -> Any:
        with self._lock:
            if handle not in self._texts:
                reason = (
                    "this handle is mistyped, expired or from another run; get the record again"
                )
                raise ToolError("unknown_handle", f"{field}: {reason}", field=field)
            self._texts.move_to_end(handle)
            text = self._texts[handle]
        return json.loads(text)


def _follow(value: Any, pointer: list[str], field: str) -> Any:
    try:
        for step in pointer:
            key = step.replace("~1", "/").replace("~0", "~")
            value = value[int(key) if isinstance(value, list) and key.isdigit() else key]
    except (LookupError, TypeError, ValueError):
        message = f"{field}: the handle's result has no such part"
        if isinstance(value, dict):
            message += f"; the fields there are: {listed(value)}"
        raise ToolError("unknown_handle", message, field=field) from None
    return value


def admitted_by(schema: Json) -> Json:
    """`schema` for a host that validates: it admits a handle for each record and public key."""
    fields = schema.get("properties", {})
    return schema | {
        "properties": {
            name: admitted_by(node) if name in _PARTS and "properties" in node else _or_handle(node)
            for name, node in fields.items()
        }
    }


def _or_handle(node: Json) -> Json:
    described = {key: node[key] for key in node.keys() & {"description", "default"}}
    if node == INVITATION:
        return _SCHEMA | described
    if not _holds_record(node):
        return node
    bare = {key: value for key, value in node.items() if key not in described}
    kinds = bare["anyOf"] if bare.keys() == {"anyOf"} else [bare]
    kinds = [
        kind | {"items": _or_handle(kind["items"])} if "items" in kind else kind for kind in kinds
    ]
    return {"anyOf": [*kinds, _SCHEMA], **described}


def _holds_record(node: Any) -> bool:
    return isinstance(node, dict) and (
        "$ref" in node
        or node.get("type") == "object"
        or node.get("pattern") == KEY_PATTERN
        or any(map(_holds_record, (node.get("items"), *node.get("anyOf", ()))))
    )


def records_in(value: Any, handle: str) -> list[str]:
    """The handles of the first signed records inside a result."""
    return list(islice((found for found in _signed(value, handle) if found != handle), MAX_NAMED))


def _signed(value: Any, handle: str) -> Iterator[str]:
    if isinstance(value, dict) and (value.get("signature") or value.get("signatures")):
        yield handle
        return
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, dict | list):
                step = str(key).replace("~", "~0").replace("/", "~1")
                yield from _signed(item, f"{handle}/{step}")
