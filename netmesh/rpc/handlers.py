"""The calls that the peer has made on one connection: admits them, runs them, answers them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import Any

from netmesh.base.bounded import BoundedDict
from netmesh.base.errors import ProtocolError
from netmesh.base.limits import MAX_CALLS, MAX_HELD_BYTES, MAX_MESSAGE
from netmesh.base.tasks import start_task
from netmesh.rpc.access import Access, Caller
from netmesh.rpc.batcher import Batcher
from netmesh.rpc.context import CALLER
from netmesh.rpc.deadlines import Deadlines
from netmesh.rpc.errors import Refused, RpcError, checked_body
from netmesh.rpc.gate import Gate
from netmesh.rpc.meters import Meters
from netmesh.rpc.stream import ITEM_COST, WINDOW, Stream
from netmesh.rpc.waiting_room import TURN, Line, WaitingRoom
from netmesh.transport.driver import Driver
from netmesh.wire.frames import Call, Cancel, Credit, End, Frame, Item, Open, Refusal, Reply
from netmesh.wire.status import Status

_log = logging.getLogger(__name__)

_MAX_RUNNING = 2 * MAX_CALLS
"""Above the caller's own limit, since a cancelled handler takes a moment to stop."""
_MAX_UNREAD_REFUSALS = 250_000
"""In a row, with no let-up in what the caller has left unacknowledged."""
_HOLDING_TOO_MUCH = "the provider is holding too much for this caller"
_SHED = RpcError(Status.BACKPRESSURE, "the provider is overloaded; call again later")


def _may_wait(frame: Call) -> bool:
    """Streams last as long as they like, and the mesh's own calls carry revocations."""
    return type(frame) is Call and not frame.service.startswith("netmesh.")


class Handlers:
    def __init__(
        self,
        driver: Driver,
        batcher: Batcher,
        gate: Gate,
        room: WaitingRoom,
        meters: Meters | None,
        caller: Caller,
        context: Context,
    ) -> None:
        self.running: dict[int, asyncio.Task[None]] = {}
        self.waiting: dict[int, tuple[Call, bytes, float]] = {}
        """Calls in the waiting room, each with its caller's id and the time of its arrival."""
        self._timed: dict[int, tuple[Line, float, int]] = {}
        """Running calls that count against a limit: when each began, and among how many."""
        self._streams: dict[int, Stream] = {}
        self._stopped: dict[int, int] = {}
        """Running calls whose outcome the caller no longer wants, and the status that says why."""
        self._cancelled_early: BoundedDict[int, None] = BoundedDict(MAX_CALLS)
        """A cancellation can overtake its call."""
        self._ruled: dict[int, tuple[str, Access]] = {}
        """Running calls that were admitted on credentials."""
        self._request_sizes: dict[int, int] = {}
        self._request_bytes = self._unread_refusals = 0
        self._uncounted = 0
        """What streams have received since their unread items were last summed."""
        self._loop = driver.loop
        self._batcher = batcher
        self._gate = gate
        self._room = room
        self._clock = driver.clock
        self._tallies = meters.served if meters else None
        self._acks = batcher.connection.acks
        self._context = context.copy()
        self._deadlines = Deadlines(driver, self._expire)
        self.set_caller(caller)

    def set_caller(self, caller: Caller) -> None:
        """Of the calls that arrive from now on."""
        self._caller = caller
        self._context.run(CALLER.set, caller)

    @property
    def calls_running(self) -> int:
        """Not counting streams."""
        return len(self.running.keys() - self._streams.keys())

    def admit(self, head: Frame, size: int) -> bool:
        """Decide on a large frame before its body is buffered."""
        if isinstance(head, Call):
            return self._pass_gate(head, size) is not None
        if size > MAX_MESSAGE:
            self._stop(head.call, RpcError.too_large("item", size, may_have_run=True))
        return head.call in self._streams

    def receive(self, frame: Frame) -> None:
        if isinstance(frame, Call):
            if handler := self._pass_gate(frame, len(frame.body)):
                room = self._room
                line = room.lines.get(frame.service)
                is_full = line is not None and (line.callers or line.running >= line.limit)
                if (is_full or room.spent > TURN) and _may_wait(frame):
                    self._seat(frame)
                else:
                    self._start(frame, handler, self._acks.heard_at)
        elif isinstance(frame, Cancel):
            self._batcher.withdraw(frame.call)
            if frame.call in self.running:
                self._stop(frame.call)
            elif frame.call in self.waiting:
                self._unseat(frame.call)
            else:
                self._cancelled_early[frame.call] = None
        elif isinstance(frame, Item | End | Credit) and (stream := self._streams.get(frame.call)):
            stream.receive(frame)
            self._uncounted += len(frame.body) + ITEM_COST
            if self._uncounted > MAX_HELD_BYTES // 32:
                self._limit_unread_items()

    def stop_all(self, error: RpcError | None = None) -> None:
        for call in list(self.waiting):
            self._unseat(call)
            if error:
                self._refuse(call, error)
        for call in list(self.running):
            self._stop(call, error)
        self._deadlines.close()

    def judge_again(self) -> None:
        """End the calls whose caller has lost the right to them."""
        gate, caller = self._gate, self._caller
        for call, (name, access) in list(self._ruled.items()):
            if call not in self._stopped and not access.admits(caller, gate.owner):
                self._stop(call, gate.denial(name, caller, access))

    def begin(self, call: int) -> None:
        """A waiting call's turn has come. Its caller or its service may have changed meanwhile."""
        frame, _, arrived = self.waiting[call]
        self._unseat(call)
        try:
            handler = self._gate.admit(frame.service, self._caller, streams=False)
        except RpcError as error:
            self._refuse(call, error)
            return
        if frame.timeout_ms:
            frame.timeout_ms = max(frame.timeout_ms - int((self._clock() - arrived) * 1000), 1)
        self._start(frame, handler, arrived)

    def shed(self, call: int) -> None:
        self._unseat(call)
        self._refuse(call, _SHED)

    def _seat(self, frame: Call) -> None:
        """It may spend half of its time here, which leaves the other half for the handler."""
        call, caller = frame.call, self._caller.entity_id
        self.waiting[call] = frame, caller, self._clock()
        self._request_bytes += len(frame.body)
        if frame.timeout_ms:
            self._deadlines.add(call, frame.timeout_ms / 2000)
        self._room.seat(frame.service, caller, self, call)

    def _unseat(self, call: int) -> None:
        frame, caller, _ = self.waiting.pop(call)
        self._request_bytes -= len(frame.body)
        self._deadlines.discard(call)
        self._room.unseat(frame.service, caller, self, call)

    def _refuse(self, call: int, error: RpcError) -> None:
        self._gate.refusals[error.status] += 1
        transient = error.status == Status.UNREACHABLE
        self._batcher.send(Refusal(call, error.body, error.status, transient))

    def _limit_unread_items(self) -> None:
        """Each stream has a window, but there can be many. The fullest give way."""
        self._uncounted = 0
        unread = 0
        for call, stream in sorted(self._streams.items(), key=lambda each: each[1].buffered):
            unread += stream.buffered
            if unread > MAX_HELD_BYTES:
                self._stop(call, RpcError(Status.BACKPRESSURE, _HOLDING_TOO_MUCH))

    def _pass_gate(self, frame: Call, size: int) -> Callable[[Any], Awaitable[Any]] | None:
        if frame.call in self._cancelled_early:
            return None
        if frame.call in self.running or frame.call in self.waiting:
            raise ProtocolError("a call's id is already in use")
        try:
            handler = self._gate.admit(frame.service, self._caller, type(frame) is Open)
            if size > (limit := self._gate.max_request):
                raise RpcError.too_large("request", size, may_have_run=False, limit=limit)
            held = self._request_bytes + self._batcher.held + size
            if held > MAX_HELD_BYTES or len(self.running) + len(self.waiting) >= _MAX_RUNNING:
                raise RpcError(Status.BACKPRESSURE, _HOLDING_TOO_MUCH)
        except RpcError as error:
            backed_up = self._batcher.held > MAX_HELD_BYTES
            self._unread_refusals = self._unread_refusals + 1 if backed_up else 0
            if self._unread_refusals > _MAX_UNREAD_REFUSALS:
                raise ProtocolError("calls keep coming while the answers go unread") from None
            self._refuse(frame.call, error)
            return None
        return handler

    def _start(self, frame: Call, handler: Callable[[Any], Awaitable[Any]], arrived: float) -> None:
        call = frame.call
        stream = None
        if type(frame) is Open:
            stream = self._streams[call] = Stream(call, self._batcher, credit=WINDOW)
            self._batcher.send(Credit(call, b"", WINDOW))
        began = self._clock()
        work = self._run(frame, handler, stream, arrived)
        task = start_task(work, self._loop, self._context.copy())
        self._room.spent += self._clock() - began
        if not task.done():
            self.running[call] = task
            if _may_wait(frame):
                line = self._room.enter(frame.service)
                self._timed[call] = line, began, line.running
            self._request_sizes[call] = size = len(frame.body)
            self._request_bytes += size
            if self._caller.bearer and (access := self._gate.ruled_access(frame.service)):
                self._ruled[call] = frame.service, access
            if frame.timeout_ms:
                self._deadlines.add(call, frame.timeout_ms / 1000)

    async def _run(
        self,
        frame: Call,
        handler: Callable[[Any], Awaitable[Any]],
        stream: Stream | None,
        arrived: float,
    ) -> None:
        status: int = 0
        refused = False
        body = b""
        try:
            if stream is None:
                body = checked_body(await handler(frame.body), "reply", may_have_run=True)
            else:
                await handler(stream)
        except RpcError as error:
            status, body = error.status, error.body
            refused = isinstance(error, Refused)
        except asyncio.CancelledError:
            status, body = Status.CANCELLED, b"the handler was cancelled"
        except (KeyboardInterrupt, SystemExit, GeneratorExit):
            raise
        except BaseException:
            # The exception may hold the provider's secrets, so only its own log gets it.
            _log.exception("the handler of %r failed", frame.service)
            status, body = Status.HANDLER_ERROR, b"the handler failed; see the provider's log"
        call = frame.call
        if self._tallies is not None:
            outcome = status and self._stopped.get(call, status)
            self._tallies[frame.service].add(outcome, self._clock() - arrived)
        if call not in self._stopped:
            end = stream.written if stream else 0
            unrun = refused and not end
            self._batcher.send(
                Refusal(call, body, status) if unrun else Reply(call, body, status, end)
            )
            if stream or call in self.running:
                self._forget(call)

    def _expire(self, call: int) -> None:
        if call in self.waiting:
            self.shed(call)
        else:
            self._stop(call, RpcError(Status.TIMEOUT, "the deadline passed"))

    def _stop(self, call: int, error: RpcError | None = None) -> None:
        """Cancel a handler. With an error, the caller is still waiting and is told."""
        task = self.running.get(call)
        if task is None or call in self._stopped:
            return
        self._stopped[call] = error.status if error else Status.CANCELLED
        if error:
            stream = self._streams.get(call)
            self._batcher.send(
                Reply(call, error.body, error.status, stream.written if stream else 0)
            )
        self._close_stream(call)
        task.cancel()
        task.add_done_callback(lambda _: self._forget(call))

    def _close_stream(self, call: int) -> None:
        if stream := self._streams.pop(call, None):
            stream.conclude(RpcError(Status.CANCELLED, "the stream is over"))

    def _forget(self, call: int) -> None:
        self.running.pop(call, None)
        if timed := self._timed.pop(call, None):
            line, began, crowd = timed
            self._room.leave(line, began, crowd, call in self._stopped)
        self._stopped.pop(call, None)
        self._ruled.pop(call, None)
        self._deadlines.discard(call)
        self._request_bytes -= self._request_sizes.pop(call, 0)
        self._close_stream(call)
