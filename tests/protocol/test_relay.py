"""The relay, driven by hand with real passes."""

import os
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netmesh import Identity
from netmesh.authority.passes import RelayPass, RelayProof, Role
from netmesh.base.address import HostPort
from netmesh.protocol import registry
from netmesh.protocol.registry import Quotas
from netmesh.transport.relay_server import RelayServer
from netmesh.wire import relay as wire
from netmesh.wire.relay import Refusal

MESH, OTHER_MESH = Identity.generate(), Identity.generate()
NONCE = b"nonce678"


class Bench:
    def __init__(self, issuers=(), **quotas):
        self.sent, self.now, self._ports = [], 1000.0, iter(range(1, 60_000))
        network = SimpleNamespace(clock=lambda: self.now, wall_clock=lambda: self.now)
        socket = SimpleNamespace(
            send=lambda train, _, to: self.sent.append((bytes(train), to)),
            describe=lambda address: HostPort(*address),
        )
        self.server = RelayServer(network, socket, issuers, Quotas(**quotas))
        self.relay = self.server.relay

    def put(self, data, source, size=None):
        self.sent.clear()
        self.server.receive(data, size or max(len(data), 1), source)
        return list(self.sent)

    def cookie(self, source):
        [(challenge, _)] = self.put(bytes([wire.PING]) + os.urandom(8) + bytes(71), source)
        return challenge[9:25]

    def register(self, mesh=MESH, role=Role.MEMBER, holder=None, signer=None, not_after=0):
        self.now += 0.01
        holder, source = holder or Identity.generate(), ("10.0.0.1", next(self._ports))
        held = RelayPass(holder.entity_id, role, not_after).signed_by(mesh)
        cookie, run = self.cookie(source), os.urandom(8)
        proof = RelayProof(held, cookie, run, b"endpoint").signed_by(signer or holder)
        request = bytes([wire.REGISTER]) + NONCE + cookie + proof
        [(answer, _)] = self.put(request, source)
        return SimpleNamespace(
            source=source,
            request=request,
            id=wire.relay_id(holder.entity_id, run),
            alias=wire.relay_id(holder.entity_id, b"endpoint"),
            refusal=Refusal(answer[9]) if answer[0] == wire.REFUSAL else None,
        )

    def passes(self, sender, receiver, payload=b"sealed"):
        out = self.put(bytes([wire.SEND]) + receiver.alias + payload, sender.source)
        return out == [(bytes([wire.DELIVER]) + sender.id + payload, receiver.source)]


def test_members_of_one_mesh_meet_and_of_two_never():
    bench, holder = Bench(), Identity.generate()
    one, two = bench.register(), bench.register(holder=holder)
    stranger = bench.register(OTHER_MESH)
    bench.register(OTHER_MESH, holder=holder)
    assert bench.passes(one, two)
    assert not bench.passes(stranger, one)
    assert not bench.passes(one, stranger)
    assert not bench.passes(stranger, two)


def test_a_guest_meets_only_the_operator():
    bench = Bench()
    member, guest, operator = (bench.register(role=role) for role in Role)
    assert [bench.passes(guest, operator), bench.passes(operator, guest)] == [True, True]
    assert [bench.passes(guest, member), bench.passes(member, guest)] == [False, False]


def test_a_registration_must_prove_its_key_mesh_time_and_address():
    bench = Bench([MESH.entity_id])
    assert bench.register(signer=Identity.generate()).refusal == Refusal.BAD_PROOF
    assert bench.register(OTHER_MESH).refusal == Refusal.WRONG_MESH
    assert bench.register(not_after=999).refusal == Refusal.EXPIRED
    honest, thief = bench.register(), ("10.6.6.6", 6)
    assert bench.put(honest.request, thief) == []
    [(answer, _)] = bench.put(honest.request[:9] + bench.cookie(thief) + honest.request[25:], thief)
    assert answer[9] == Refusal.BAD_PROOF
    assert list(bench.relay.registry.by_address) == [honest.source]


def test_quotas_hold(monkeypatch):
    monkeypatch.setattr(registry, "MAX_GUESTS", 1)
    bench = Bench(registrations=4, channels=1, rate=1000)
    for _ in range(5):
        assert not bench.register(role=Role.GUEST).refusal
    one, two, three, four = (bench.register() for _ in range(4))
    assert four.refusal == Refusal.FULL
    assert [bench.passes(one, two), bench.passes(one, three)] == [True, False]
    assert [bench.passes(two, one, bytes(200)) for _ in range(3)] == [True, True, False]
    bench.now += 1
    assert bench.passes(two, one)
    assert bench.relay.drops == {"channel_quota": 1, "rate_limit": 1}


@pytest.mark.parametrize("how", ["silence", "expiry", "goodbye"])
def test_a_registration_ends_and_leaves_nothing(how):
    bench = Bench()
    one = bench.register(not_after=1005 if how == "expiry" else 0)
    bench.put(bytes([wire.BYE]) + b"guessed!" + b"\0", one.source)
    held = bench.relay.registry
    assert held.by_address
    if how == "goodbye":
        bench.put(bytes([wire.BYE]) + NONCE + b"\0", one.source)
    held.sweep(bench.now + {"silence": 31, "expiry": 6, "goodbye": 0}[how])
    assert not any((held.by_address, held._meshes, held._shares, held._guests))


def test_a_train_for_two_receivers_is_sorted():
    bench = Bench()
    sender, *receivers = (bench.register() for _ in range(3))
    train = b"".join(bytes([wire.SEND]) + each.id + b"sealed" for each in receivers)
    assert [to for _, to in bench.put(train, sender.source, 15)] == [r.source for r in receivers]


@given(st.integers(wire.SEND - 1, wire.REFUSAL), st.binary(max_size=1200), st.integers(1, 1300))
def test_a_stranger_gets_back_no_more_than_it_sent(kind, body, size):
    source = ("2001:db8:ffff:ffff:ffff:ffff:ffff:ffff", 65535)
    out = Bench().put(bytes([kind]) + body, source, size)
    assert sum(len(answer) for answer, _ in out) <= 1 + len(body)
    assert {to for _, to in out} <= {source}


@given(st.binary(min_size=1, max_size=600), st.integers(10, 700))
def test_a_train_is_the_same_after_a_relay(train, size):
    sent = wire.wrap(b"\x18receiver", train, size)
    assert list(wire.runs(sent, size + 9)) == [sent]
    delivered = bytes(wire.readdress(b"\x1cthesende", sent, size + 9))
    assert delivered == wire.wrap(b"\x1cthesende", train, size)
    assert wire.unwrap(delivered, size + 9) == train
