"""A page's requests and their replies, over whichever carriers it has.

A reply goes the way that its request came, unless it is large and the WebSocket is there. Each
carries its place among the replies to its request, by which the page restores their order.
"""

import asyncio
import logging
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from netmesh.anchor import messages
from netmesh.anchor.carriers import MAX_REQUEST, Carrier
from netmesh.anchor.operations import Operations
from netmesh.anchor.refusals import Refusal
from netmesh.base.errors import NetMeshError
from netmesh.base.limits import KIB, MAX_MESSAGE, MIB
from netmesh.base.tasks import start_task
from netmesh.mcp.lines import LongLine

log = logging.getLogger(__name__)

BULK = 32 * KIB
MAX_REQUESTS = 512
MAX_HELD = 32 * MIB
"""Bytes of the requests in progress."""
MAX_UNSENT = 2 * MAX_MESSAGE
WINDOW = 32
"""Items of one stream that the page has not used yet."""

_BEHIND = MIB
"""With this much unsent, items wait and progress is dropped."""
_LEADING_ID = re.compile(rb'\{"id":([0-9]{1,15}),')
_encode = msgspec.json.Encoder().encode


@dataclass
class Tally:
    """Of all pages together."""

    requests: Counter[str] = field(default_factory=Counter)
    sent: Counter[str] = field(default_factory=Counter)
    """Bytes, by carrier."""


class _Exchange:
    task: asyncio.Task[None] | None = None

    def __init__(self, conversation: "Conversation", carrier: Carrier, number: int) -> None:
        self._conversation, self._carrier, self._number = conversation, carrier, number
        self._replies = self._items = self._taken = 0
        self._room: asyncio.Event | None = None

    def reply(self, kind: str, value: object) -> None:
        message = {"id": self._number, "n": self._replies, kind: value}
        self._replies += 1
        self._conversation.send(self._carrier, message)

    def progress(self, report: object) -> None:
        if not self._behind():
            self.reply("progress", report)

    async def item(self, item: object) -> None:
        while self._items - self._taken >= WINDOW:
            self._room = asyncio.Event()
            await self._room.wait()
        while carrier := self._behind():
            await carrier.flushed.wait()
        self._items += 1
        self.reply("item", item)

    def note_taken(self, count: int) -> None:
        self._taken = count
        if self._room:
            self._room.set()

    def _behind(self) -> Carrier | None:
        carriers = self._carrier, self._conversation.bulk_carrier or self._carrier
        return next((each for each in carriers if each.backlog > _BEHIND), None)


class Conversation:
    def __init__(
        self, operations: Operations, tally: Tally, hang_up: Callable[[Refusal], None]
    ) -> None:
        self.bulk_carrier: Carrier | None = None
        self._operations, self._tally, self._hang_up = operations, tally, hang_up
        self._loop = asyncio.get_running_loop()
        self._open: dict[int, _Exchange] = {}
        self._held = 0
        self._is_over = False

    @property
    def in_progress(self) -> int:
        return len(self._open)

    def receive(self, carrier: Carrier, line: bytes | LongLine) -> None:
        if self._is_over or (request := self._read(carrier, line)) is None:
            return
        exchange = self._open.get(request.id)
        if isinstance(request, messages.Taken):
            if exchange:
                exchange.note_taken(request.count)
        elif isinstance(request, messages.Cancel):
            if exchange and exchange.task:
                exchange.task.cancel()
        elif exchange:
            self._hang_up(Refusal("malformed", "the id of a request is in use"))
        elif len(self._open) >= MAX_REQUESTS or self._held + len(line) > MAX_HELD:
            self._refuse(carrier, request.id, Refusal("busy", "too many requests are in progress"))
        else:
            self._start(request, _Exchange(self, carrier, request.id), len(line))

    def send(self, carrier: Carrier, message: object) -> None:
        # Outside strings, where none can be, a line break in a tool's JSON is only a space.
        line = _encode(message).replace(b"\n", b" ") + b"\n"
        if len(line) > BULK and self.bulk_carrier:
            carrier = self.bulk_carrier
        if carrier.backlog > MAX_UNSENT:
            self._hang_up(Refusal("busy", "the page does not read its replies"))
        else:
            self._tally.sent[carrier.name] += len(line)
            carrier.send(line)

    def end(self) -> None:
        """Cancel all that is in progress, and take nothing more."""
        self._is_over = True
        for exchange in self._open.values():
            if exchange.task:
                exchange.task.cancel()

    def _read(self, carrier: Carrier, line: bytes | LongLine) -> messages.Request | None:
        if isinstance(line, LongLine):
            head = line.head
            refusal = Refusal("too_large", f"a request has at most {MAX_REQUEST // MIB} MiB")
        else:
            try:
                request: messages.Request = messages.REQUEST.decode(line)
                return request
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                head, refusal = line, Refusal("bad_request", f"{error!s:.200}")
        if match := _LEADING_ID.match(head):
            self._refuse(carrier, int(match[1]), refusal)
        else:
            self._hang_up(refusal)
        return None

    def _refuse(self, carrier: Carrier, number: int, refusal: Refusal) -> None:
        self._tally.requests[refusal.code] += 1
        _Exchange(self, carrier, number).reply("error", refusal.report())

    def _start(self, request: messages.Request, exchange: _Exchange, size: int) -> None:
        def forget(_: object) -> None:
            del self._open[request.id]
            self._held -= size
            exchange.task = None  # Its traceback holds the exchange, and the request with it.

        task = start_task(self._answer(request, exchange), self._loop)
        if not task.done():
            exchange.task, self._open[request.id] = task, exchange
            self._held += size
            task.add_done_callback(forget)

    async def _answer(self, request: messages.Request, exchange: _Exchange) -> None:
        outcome = "cancelled"
        try:
            exchange.reply("result", await self._operations.perform(request, exchange))
            outcome = "ok"
        except Exception as error:
            if isinstance(error, NetMeshError):
                refusal = Refusal.of(error)
            else:
                log.exception("a page's request failed")
                refusal = Refusal("internal", "the anchor failed; see its log", may_have_run=True)
            exchange.reply("error", refusal.report())
            outcome = refusal.code
        finally:
            self._tally.requests[outcome] += 1
