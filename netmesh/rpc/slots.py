"""A first-come semaphore. asyncio's costs a tenth of a small call even when it is free."""

import asyncio
from collections import OrderedDict


class Slots:
    def __init__(self, count: int) -> None:
        self.free = count
        """Zero while anyone waits, so a slot may be taken by lowering this."""
        self.waiting: OrderedDict[asyncio.Future[None], None] = OrderedDict()

    async def take(self) -> None:
        if self.free:
            self.free -= 1
            return
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.waiting[turn] = None
        try:
            await turn
        except asyncio.CancelledError:
            self.waiting.pop(turn, None)
            if not turn.cancelled():
                self.give_back()
            raise

    def give_back(self) -> None:
        while self.waiting:
            turn, _ = self.waiting.popitem(last=False)
            if not turn.done():
                turn.set_result(None)
                return
        self.free += 1
