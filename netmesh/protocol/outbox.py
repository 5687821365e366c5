"""Messages on their way out.

Each unacknowledged byte is in exactly one place: a lane's queue, or one record in flight.
"""

from bisect import bisect_left
from collections import deque

from netmesh.protocol import flow
from netmesh.wire.record import CHUNK_OVERHEAD, Chunk

_SMALLEST_SPLIT = 64


class _Lane:
    __slots__ = ("budget", "queue", "waiting")

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.waiting: deque[_Message] = deque()
        self.queue: deque[Piece] = deque()


class _Message:
    __slots__ = ("body", "cost", "head", "id", "lane", "tag", "unacknowledged", "withdrawn")

    def __init__(self, head: bytes, body: bytes, tag: int | None, lane: _Lane, cost: int) -> None:
        self.id = -1
        self.head = head
        self.body = memoryview(body)
        self.tag = tag
        self.lane = lane
        self.cost = cost
        self.unacknowledged = len(body)
        self.withdrawn = False


Piece = tuple[_Message, int, int]
"""A message, and the start and end of some of its bytes."""


class Outbox:
    def __init__(self) -> None:
        self._lanes = [_Lane(budget) for budget in flow.LANE_BUDGETS]
        self._tagged: dict[int, list[_Message]] = {}
        self._next_id = 0
        self.ready: deque[_Lane] = deque()
        """The lanes that have something to send, in the order of their turns."""
        self.held = 0
        """The cost of every message that is not yet acknowledged."""

    def add(self, head: bytes, body: bytes, tag: int | None = None, *, bulk: bool = False) -> None:
        """Queue a message. Its body is not empty. A tag lets it be withdrawn.

        One that is `bulk` stays out of the first lane, however small it is.
        """
        size = len(body)
        lane = self._lanes[bisect_left(flow.LANE_SIZES, size, bulk)]
        cost = max(size, flow.MIN_BULK_COST if bulk else flow.MIN_COST)
        message = _Message(head, body, tag, lane, cost)
        self.held += message.cost
        if tag is not None:
            self._tagged.setdefault(tag, []).append(message)
        if lane.waiting or message.cost > lane.budget:
            lane.waiting.append(message)
        else:
            self._begin(message)

    def withdraw(self, tag: int) -> None:
        """Stop sending the messages with this tag. Any that were sent whole may still arrive."""
        for message in self._tagged.pop(tag, ()):
            message.withdrawn = True
            message.body = memoryview(b"")
            if message.id < 0:
                message.lane.waiting.remove(message)
                self.held -= message.cost
            else:
                # An empty message under the same id tells the receiver to drop what it has.
                notice = _Message(b"", b"", None, message.lane, message.cost)
                notice.id = message.id
                self.send_again([(notice, 0, 0)])

    def take(self, room: int) -> tuple[list[Chunk], list[Piece]]:
        """Fill one record. The pieces come back through `acknowledged` or `send_again`."""
        chunks: list[Chunk] = []
        pieces: list[Piece] = []
        ready = self.ready
        while ready:
            queue = ready[0].queue
            message, start, end = queue[0]
            room -= CHUNK_OVERHEAD + len(message.head)
            if message.withdrawn or end - start <= room:
                queue.popleft()
            elif room >= _SMALLEST_SPLIT:
                queue[0] = (message, start + room, end)
                end = start + room
            else:
                break
            if not message.withdrawn:
                body = message.body
                chunks.append((message.id, len(body), start, message.head, body[start:end]))
                pieces.append((message, start, end))
                room -= end - start
            if queue:
                ready.rotate(-1)
            else:
                ready.popleft()
        return chunks, pieces

    def acknowledged(self, pieces: list[Piece]) -> None:
        for message, start, end in pieces:
            message.unacknowledged -= end - start
            if not message.unacknowledged and not message.withdrawn:
                self._finish(message)

    def send_again(self, pieces: list[Piece]) -> None:
        for piece in reversed(pieces):
            lane = piece[0].lane
            if not lane.queue:
                self.ready.append(lane)
            lane.queue.appendleft(piece)

    def _begin(self, message: _Message) -> None:
        lane = message.lane
        lane.budget -= message.cost
        message.id = self._next_id
        self._next_id += 1
        if not lane.queue:
            self.ready.append(lane)
        lane.queue.append((message, 0, message.unacknowledged))

    def _finish(self, message: _Message) -> None:
        lane = message.lane
        lane.budget += message.cost
        self.held -= message.cost
        if message.tag is not None:
            self._tagged[message.tag].remove(message)
            if not self._tagged[message.tag]:
                del self._tagged[message.tag]
        while lane.waiting and lane.waiting[0].cost <= lane.budget:
            self._begin(lane.waiting.popleft())
