"""One page's stay, from its accepted offer until it, or its credential, is gone.

A carrier that never opens is given up alone. When one that has opened ends, so does the session.
"""

import asyncio
import contextlib
import secrets
from collections import Counter
from collections.abc import Callable

from netmesh.anchor.carriers import Carrier, DataChannel, SealedSocket
from netmesh.anchor.conversation import Conversation, Tally
from netmesh.anchor.handshake import Keys
from netmesh.anchor.operations import Operations
from netmesh.anchor.refusals import Refusal
from netmesh.anchor.visitor import Visitor
from netmesh.authority.browser import Terms
from netmesh.base.changes import wait_for_event
from netmesh.base.tasks import stop_tasks

TIME_TO_OPEN = 15.0
_TIME_TO_PART = 1.0


class Session:
    keys: Keys

    def __init__(
        self, terms: Terms, key: bytes, source: str, visitor: Visitor, tally: Tally
    ) -> None:
        self.dialog = secrets.token_hex(16)
        self.terms, self.key, self.source = terms, key, source
        self.conversation = Conversation(Operations(visitor), tally, self.end)
        self.carriers: list[Carrier] = []
        """Those that have opened."""
        self.refusal: Refusal | None = None
        self.has_had_socket = False
        """A second one would repeat the nonces of the first."""
        self._visitor = visitor
        self._tasks: set[asyncio.Task[None]] = set()
        self._ended = asyncio.Event()

    @property
    def is_over(self) -> bool:
        return self._ended.is_set()

    def end(self, refusal: Refusal | None = None) -> None:
        """Its calls are cancelled at once. The page is told `refusal`, and does not come back."""
        if not self.is_over:
            self.refusal = refusal
            self._ended.set()
            self.conversation.end()
            self._visitor.close()

    async def run(self, life: float) -> None:
        """Return once all that it held is free."""
        expiry = asyncio.get_running_loop().call_later(
            life, self.end, Refusal("expired", "the credential has expired; ask for a new one")
        )
        try:
            if not await wait_for_event(self._ended, TIME_TO_OPEN) and self.carriers:
                await self._ended.wait()
            if self.refusal:
                await self._say_why(self.refusal)
        finally:
            expiry.cancel()
            self.end()
            await stop_tasks(self._tasks)
            # A session is in a cycle. Its socket's buffers should not wait for a collection.
            self._tasks.clear()
            self.carriers.clear()
            self.conversation.bulk_carrier = None

    def carry_rtc(
        self, channel: DataChannel, outcomes: Counter[str], release: Callable[[], None]
    ) -> None:
        def finish(_: object) -> None:
            release()
            if channel not in self.carriers:
                outcomes["relayed" if self.carriers else "failed"] += 1

        outcomes["attempted"] += 1
        self._carry(channel, lambda: outcomes.update(["direct"])).add_done_callback(finish)

    async def carry_socket(self, socket: SealedSocket) -> None:
        def take_bulk() -> None:
            self.conversation.bulk_carrier = socket

        if not self.is_over:
            await asyncio.wait([self._carry(socket, take_bulk)])

    def _carry(self, carrier: Carrier, on_open: Callable[[], None]) -> asyncio.Task[None]:
        async def run() -> None:
            def note_open() -> None:
                if carrier not in self.carriers and not deadline.expired():
                    deadline.reschedule(None)
                    self.carriers.append(carrier)
                    on_open()

            try:
                with contextlib.suppress(TimeoutError, ConnectionError):
                    async with asyncio.timeout(TIME_TO_OPEN) as deadline:
                        await carrier.run(note_open)
            finally:
                if carrier in self.carriers:
                    self.end()

        self._tasks.add(task := asyncio.create_task(run()))
        return task

    async def _say_why(self, refusal: Refusal) -> None:
        for carrier in self.carriers:
            self.conversation.send(carrier, {"closed": refusal.report()})
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_TIME_TO_PART):
                for carrier in self.carriers:
                    await carrier.flushed.wait()
                await asyncio.sleep(0)  # aiortc writes from a task of its own.
