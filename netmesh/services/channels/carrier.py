"""One served channel: takes its publishers' posts, and feeds each subscriber at its own pace."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from netmesh.authority.channel import ChannelRights, channel_hash
from netmesh.authority.rules import InSubnet, OnChannel, ViaAnchor
from netmesh.authority.subnet import GLOBAL
from netmesh.base.background import background
from netmesh.base.changes import Changes
from netmesh.contracts import channels as wire
from netmesh.contracts.channels import Batch, Cursor, Post, Receipt, Skipped, Visibility, Welcome
from netmesh.rpc.access import Access, Caller
from netmesh.rpc.context import current_caller
from netmesh.rpc.errors import Refused, RpcError
from netmesh.rpc.gate import Gate
from netmesh.rpc.stream import Stream
from netmesh.services.channels.backlog import Backlog, after
from netmesh.services.channels.codec import decode, encode
from netmesh.services.channels.gateway import Gateway, Scopes
from netmesh.services.channels.names import publish_service, subscribe_service
from netmesh.store.served_channels import Served
from netmesh.wire.status import Status

MAX_SUBSCRIPTIONS = 32
"""Of one identity to one channel."""
CONFIRM_WITHIN = 2.0


@dataclass(eq=False)
class Subscriber:
    caller: Caller
    stream: Stream


class Carrier:
    def __init__(
        self, served: Served, gate: Gate, gateway: Gateway, clock: Callable[[], float]
    ) -> None:
        self.served = served
        self.backlog = Backlog(clock)
        self.subscribers: set[Subscriber] = set()
        self.published = 0
        self.sent = self.missed = 0
        """Messages, once for each subscriber."""
        self._gate = gate
        self._gateway = gateway
        self._clock = clock
        self._shares: Counter[bytes] = Counter()
        self._unconfirmed: dict[int, set[Subscriber]] = {}
        self._confirmations = Changes()
        self._closings = Changes()
        self._open()

    def access(self, right: ChannelRights) -> Access:
        """The serving identity reads all that it carries anyway, but it may not publish unasked."""
        channel = channel_hash(self.served.channel)
        rules = frozenset(OnChannel(root, channel, right) for root in self.served.roots)
        guests = frozenset(map(ViaAnchor, self.served.anchors))
        return Access(rules=rules | guests, owner=right is ChannelRights.SUBSCRIBE)

    def change(self, served: Served) -> None:
        """Under new roots or a new visibility, each subscriber must pass the gate again."""
        old, self.served = self.served, served
        if (old.visibility, old.authority) != (served.visibility, served.authority):
            # What was published for some subnets must not be replayed to others.
            self.backlog = Backlog(self._clock)
        if _terms(old) != _terms(served):
            self.close()
            self._open()

    def close(self) -> None:
        self._gate.withdraw(publish_service(self.served.channel))
        self._gate.withdraw(subscribe_service(self.served.channel))
        self._closings.notify()

    def scopes(self, caller: Caller) -> Scopes:
        return self._gateway.scopes(caller.bearer, self.served.authority)

    def _open(self) -> None:
        gate, channel = self._gate, self.served.channel
        publishers, readers = map(self.access, (ChannelRights.PUBLISH, ChannelRights.SUBSCRIBE))
        gate.serve(publish_service(channel), self._publish, access=publishers)
        gate.serve_stream(subscribe_service(channel), self._subscribe, access=readers)

    def _require_subnet(self, caller: Caller) -> None:
        """Without one, nothing could pass either way, and the caller should know."""
        if (served := self.served).visibility is not Visibility.GLOBAL:
            assert served.authority
            if caller.objection(rule := InSubnet(served.authority, GLOBAL)):
                raise self._gate.denial(served.channel, caller, Access(rules=frozenset([rule])))

    async def _publish(self, request: bytes) -> bytes:
        if len(request) > wire.MAX_POST:
            raise Refused(Status.TOO_LARGE, f"a post has at most {wire.MAX_POST:,} bytes")
        caller, end = current_caller(), self.backlog.end
        self._require_subnet(caller)
        origin = self.scopes(caller)
        post: Post = decode(request, Post)
        count = len(decode(post.messages, wire.Messages))
        batch = Batch(
            end.batch, end.sequence, caller.entity_id, caller.name, post.confirm, post.messages
        )
        self.backlog.add(encode(batch), count, origin)
        self.published += count
        return encode(await self._confirmed(end.batch, origin)) if post.confirm else b""

    async def _confirmed(self, number: int, origin: Scopes) -> Receipt:
        waiting = self._unconfirmed[number] = {
            each
            for each in self.subscribers
            if not self._gateway.barrier(self.served, origin, self.scopes(each.caller))
        }
        attempted = len(waiting)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(CONFIRM_WITHIN):
                    while not waiting.isdisjoint(self.subscribers):
                        await self._confirmations.next.wait()
        finally:
            self._unconfirmed.pop(number, None)
        return Receipt(attempted, attempted - len(waiting))

    async def _subscribe(self, stream: Stream) -> None:
        caller, closed = current_caller(), self._closings.next
        wanted = decode(await anext(stream, b""), Cursor)
        if closed.is_set():
            raise _closed()
        cursor = self._resume(wanted)
        self._require_subnet(caller)
        if self._shares[caller.entity_id] >= MAX_SUBSCRIPTIONS:
            message = f"this identity has {MAX_SUBSCRIPTIONS} subscriptions to the channel already"
            raise Refused(Status.BACKPRESSURE, message)
        self.subscribers.add(subscriber := Subscriber(caller, stream))
        self._shares[caller.entity_id] += 1
        try:
            await stream.send(encode(Welcome(cursor)))
            async with background(
                self._feed(subscriber, cursor, closed),
                self._take_confirmations(subscriber),
                self._follow_subnet(caller),
            ):
                await closed.wait()
            raise _closed()
        finally:
            self.subscribers.remove(subscriber)
            self._shares[caller.entity_id] -= 1
            if not self._shares[caller.entity_id]:
                del self._shares[caller.entity_id]
            self._confirmations.notify()

    def _resume(self, wanted: Cursor) -> Cursor:
        backlog = self.backlog
        backlog.trim()
        if wanted.epoch == backlog.end.epoch and wanted.batch <= backlog.end.batch:
            return wanted
        return backlog.start if wanted.epoch else backlog.end

    async def _feed(self, subscriber: Subscriber, cursor: Cursor, closed: asyncio.Event) -> None:
        backlog, caller, send = self.backlog, subscriber.caller, subscriber.stream.send
        while not closed.is_set():
            if entry := backlog.at(cursor):
                cursor = after(cursor, entry)
                scopes = self.scopes(caller)
                if self._gateway.passes(self.served, entry.origin, scopes, entry.messages):
                    await send(entry.item)
                    self.sent += entry.messages
            elif cursor.batch < backlog.start.batch:
                missed, cursor = max(backlog.start.sequence - cursor.sequence, 0), backlog.start
                self.missed += missed
                # Otherwise some of them may not have been for this subscriber.
                is_exact = self.served.visibility is Visibility.GLOBAL
                await send(encode(Skipped(cursor, missed if is_exact else None)))
            else:
                await backlog.changes.next.wait()

    async def _take_confirmations(self, subscriber: Subscriber) -> None:
        async for item in subscriber.stream:
            self._unconfirmed.get(decode(item, int), set()).discard(subscriber)
            self._confirmations.notify()

    async def _follow_subnet(self, caller: Caller) -> None:
        while True:
            self._require_subnet(caller)
            await caller.credential_changes.next.wait()


def _terms(served: Served) -> object:
    return served.roots, served.anchors, served.visibility, served.authority


def _closed() -> RpcError:
    return RpcError(Status.UNREACHABLE, "the channel was closed or changed")
