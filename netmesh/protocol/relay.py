"""A relay: passes sealed datagrams between registered endpoints of one mesh.

It holds no secret of any mesh and nothing durable. It sends only to an address that has returned a
cookie, or one answer, no longer than the question, to a sender.
"""

import hmac
import os
from collections import Counter
from collections.abc import Callable

from netmesh.base.bounded import BoundedDict, TokenBucket
from netmesh.protocol.connection import Transmit
from netmesh.protocol.path import Address
from netmesh.protocol.registry import Quotas, Registry, Ticket
from netmesh.wire import relay as wire
from netmesh.wire.datagram import MAX_HANDSHAKE, mac
from netmesh.wire.relay import COOKIE_SIZE, HEADER_SIZE, ID_SIZE, Refusal

DROPS = ("malformed", "unregistered", "no_route", "channel_quota", "rate_limit", "overloaded")

_COOKIE_LIFE = 30
_BURST_TIME = 0.25
_MAX_CONTROL = MAX_HANDSHAKE + HEADER_SIZE
_UNREGISTERED = bytes([wire.REFUSAL, *bytes(ID_SIZE), Refusal.UNREGISTERED])

Verify = Callable[[bytes, bytes], Ticket | Refusal]
"""Checks a registration's proof, which must cover the given cookie."""


class Relay:
    def __init__(
        self, transmit: Transmit, verify: Verify, describe: Callable[[Address], str], quotas: Quotas
    ) -> None:
        """`describe` gives the address that a sender is told it has."""
        self.registry = Registry(quotas)
        self.drops: Counter[str] = Counter()
        self.refusals: Counter[Refusal] = Counter()
        self.accepted = self.forwarded_packets = self.forwarded_bytes = 0
        self._transmit = transmit
        self._verify = verify
        self._describe = describe
        self._max_channels = quotas.channels
        self._secret = os.urandom(32)
        self._instance = os.urandom(ID_SIZE)
        self._proofs = TokenBucket(rate=2000, burst=256)
        self._hosts: BoundedDict[object, TokenBucket] = BoundedDict(4096)

    def receive(self, train: bytes, size: int, address: Address, now: float) -> None:
        for run in wire.runs(train, size):
            if len(run) > HEADER_SIZE and run[0] == wire.SEND:
                self._forward(run, size, address, now)
            elif HEADER_SIZE < len(run) <= _MAX_CONTROL:
                self._control(run[0], run[1:HEADER_SIZE], run[HEADER_SIZE:], address, now)
            else:
                self.drops["malformed"] += 1

    def _forward(self, train: bytes, size: int, address: Address, now: float) -> None:
        sender = self.registry.by_address.get(address)
        if sender is None:
            self.drops["unregistered"] += 1
            self._transmit(_UNREGISTERED, _MAX_CONTROL, address)
            return
        name = train[1:HEADER_SIZE]
        receiver = sender.table.get(name)
        if receiver is None or not _may_meet(sender.ticket, receiver.ticket):
            self.drops["no_route"] += 1
        elif name not in sender.channels and len(sender.channels) >= self._max_channels:
            self.drops["channel_quota"] += 1
        elif sender.paid_until > now + _BURST_TIME:
            self.drops["rate_limit"] += 1
        else:
            sender.channels.add(name)
            sender.paid_until = max(sender.paid_until, now) + len(train) / sender.rate
            self.forwarded_packets += -(-len(train) // size)
            self.forwarded_bytes += len(train)
            self._transmit(wire.readdress(sender.header, train, size), size, receiver.address)

    def _control(self, kind: int, nonce: bytes, body: bytes, address: Address, now: float) -> None:
        known = self.registry.by_address.get(address)
        if kind == wire.BYE:
            if known and hmac.compare_digest(known.nonce, nonce):
                self.registry.remove(known)
            return
        if kind not in (wire.PING, wire.REGISTER) or HEADER_SIZE + len(body) < wire.SMALLEST_PING:
            self.drops["malformed"] += 1
            return
        answer: tuple[int, bytes] | None
        if kind == wire.REGISTER:
            answer = self._register(nonce, body, address, now)
        elif known and known.nonce == nonce and now < known.expires_at:
            known.heard_at = now
            known.table[known.ticket.alias] = known
            answer = self._welcome(address)
        else:
            # As long as the ping, so that the sender learns whether that size passes both ways.
            challenge = self._cookie(address, now) + self._instance
            answer = wire.CHALLENGE, challenge.ljust(len(body), b"\0")
        if answer:
            self._transmit(bytes([answer[0]]) + nonce + answer[1], _MAX_CONTROL, address)

    def _register(
        self, nonce: bytes, body: bytes, address: Address, now: float
    ) -> tuple[int, bytes] | None:
        cookie, proof = body[:COOKIE_SIZE], body[COOKIE_SIZE:]
        recent = (self._cookie(address, when) for when in (now, now - _COOKIE_LIFE))
        if not any(hmac.compare_digest(cookie, each) for each in recent):
            self.drops["malformed"] += 1
            return None
        host = self._hosts.get(address[0])
        if host is None:
            host = self._hosts[address[0]] = TokenBucket(rate=1000, burst=128)
        if not (host.take(now) and self._proofs.take(now)):
            self.drops["overloaded"] += 1
            return None
        ticket = self._verify(proof, cookie)
        if isinstance(ticket, Ticket) and self.registry.add(ticket, address, nonce, now):
            self.accepted += 1
            return self._welcome(address)
        refusal = Refusal.FULL if isinstance(ticket, Ticket) else ticket
        self.refusals[refusal] += 1
        return wire.REFUSAL, bytes([refusal])

    def _welcome(self, address: Address) -> tuple[int, bytes]:
        return wire.WELCOME, self._describe(address).encode()[: wire.SMALLEST_PING - HEADER_SIZE]

    def _cookie(self, address: Address, now: float) -> bytes:
        return mac(self._secret, repr((address, now // _COOKIE_LIFE)).encode())


def _may_meet(one: Ticket, other: Ticket) -> bool:
    return not (one.is_guest or other.is_guest) or one.is_operator or other.is_operator
