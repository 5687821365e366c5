import random

from hypothesis import given
from hypothesis import strategies as st

from netmesh.protocol.assembler import Assembler
from netmesh.wire import datagram as wire
from netmesh.wire import record

NONCE = wire.NONCE.pack(7, 9)


@given(st.integers(1024, 9000), st.floats(0, 1), st.randoms())
def test_a_record_survives_splitting_whole_or_in_any_order(size, fullness, rng):
    length = int(wire.record_room(100, size) * fullness) + wire.TAG_SIZE
    sealed = random.Random(length).randbytes(length)
    train = bytes(wire.split_record(NONCE, sealed, size))
    datagrams = [train[start : start + size] for start in range(0, len(train), size)]
    assert len(train) <= wire.MAX_TRAIN
    assert wire.join_record(train, size) == (sealed if len(datagrams) > 1 else None)

    assembler = Assembler()
    rng.shuffle(datagrams)
    *early, last = datagrams
    results = [assembler.add(d[3:15], d[1], d[2], d[15:]) for d in [*early, *early, last]]
    assert results == [None] * 2 * len(early) + [sealed]


def test_halves_of_two_records_are_not_taken_for_one():
    first, second = (wire.split_record(wire.NONCE.pack(7, n), bytes(2370), 1200) for n in (1, 2))
    assert wire.join_record(bytes(first[:1200] + second[1200:]), 1200) is None


@given(st.binary(max_size=900), st.binary(max_size=1100))
def test_a_handshake_opens_only_with_its_key(body, junk):
    handshake = wire.Handshake(wire.INITIATION, 5, body)
    assert wire.Handshake.unpack(handshake.pack(b"key"), b"key") == handshake
    assert wire.Handshake.unpack(handshake.pack(b"key"), b"other") is None
    assert wire.Handshake.unpack(junk, b"key") is None


def test_the_stated_overheads_cover_the_largest_fields():
    big = 2**63 - 1
    bare = record.encode((big, big, bytes(64), [0] * 100, 0, b""))
    assert len(bare) - 100 <= record.RECORD_OVERHEAD
    chunk = record.encode((big, 2**26, 2**26, bytes(record.MAX_HEAD), bytes(wire.MAX_TRAIN)))
    assert len(chunk) - record.MAX_HEAD - wire.MAX_TRAIN <= record.CHUNK_OVERHEAD
