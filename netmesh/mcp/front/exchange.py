"""One request of a host's, as the place where a remote server's messages to that host arrive."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import msgspec
from msgspec import Raw

from netmesh.base import ids
from netmesh.mcp import jsonrpc, payloads, revisions
from netmesh.mcp.jsonrpc import Code, Fields, JsonRpcError, Malformed
from netmesh.mcp.payloads import Note, Request
from netmesh.services.catalog_index import Capability

Send = Callable[[bytes], None]
Asker = Callable[["Exchange", dict[str, Note]], Awaitable[Fields]]

_NUMBER = msgspec.json.Decoder(float)
_TEXT = msgspec.json.Decoder(str)
_OPT_IN = ("sampling", "roots")


@dataclass(frozen=True)
class Trust:
    """Who may use the host's model, and see its roots: `SERVER`, `NODE/SERVER`, `*`."""

    sampling: frozenset[str] = frozenset()
    roots: frozenset[str] = frozenset()

    def grants(self, need: str, capability: Capability) -> bool:
        if need not in _OPT_IN:
            return need == "elicitation"
        if not (trusted := self.sampling if need == "sampling" else self.roots):
            return False
        key = capability.key
        return not trusted.isdisjoint(
            ("*", key.server, f"{ids.node_id(key.entity_id)}/{key.server}")
        )


class Exchange:
    __slots__ = ("_host", "_progress", "_trust", "asker", "declared", "level", "meta", "send")

    def __init__(
        self,
        host: int,
        trust: Trust,
        send: Send,
        asker: Asker,
        meta: Fields | None,
        declared: Fields,
        level: str | None,
    ) -> None:
        """`declared` holds the host's capabilities."""
        self._host, self._trust, self.send, self.asker = host, trust, send, asker
        self.meta, self.declared, self.level = meta, declared, level
        self._progress = -math.inf

    def request_to(self, capability: Capability) -> Request:
        request = Request(host=self._host, level=self.level)
        if self.meta:
            request.meta = payloads.end_to_end(self.meta) or None
            request.progress = revisions.PROGRESS_TOKEN in self.meta
        if self.declared:
            granted = {k: v for k, v in self.declared.items() if self._trust.grants(k, capability)}
            request.capabilities = Raw(msgspec.json.encode(granted))
        return request

    def tell(self, note: Note) -> None:
        try:
            if self._admits(note):
                self.send(jsonrpc.notification(note.method, note.params))
        except Malformed:
            return

    async def ask(self, capability: Capability, questions: dict[str, Note]) -> Fields:
        for question in questions.values():
            need = revisions.NEEDS.get(question.method)
            if need is None or need not in self.declared:
                reason = f"it needs more input, and the host lacks {need or 'that capability'}"
                raise JsonRpcError(Code.METHOD_NOT_FOUND, reason)
            if not self._trust.grants(need, capability):
                reason = f"the consumer has not opted in with `mcp serve --allow-{need}`"
                raise JsonRpcError(Code.METHOD_NOT_FOUND, reason)
        return await self.asker(self, questions)

    def _admits(self, note: Note) -> bool:
        params = note.params = payloads.without_era(note.params)
        if note.method == revisions.LOG:
            level = jsonrpc.decode(params.get("level", b""), _TEXT)
            return revisions.is_loud_enough(level, self.level)
        if note.method == revisions.PROGRESS:
            token = (self.meta or {}).get(revisions.PROGRESS_TOKEN)
            progress = jsonrpc.decode(params.get("progress", b""), _NUMBER)
            if token is None or progress <= self._progress:
                return False
            params[revisions.PROGRESS_TOKEN], self._progress = token, progress
            return True
        return note.method == revisions.ELICITED and "elicitation" in self.declared
