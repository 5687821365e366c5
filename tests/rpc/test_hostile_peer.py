"""A member that has made a handshake and then says whatever it likes."""

import asyncio

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from netmesh import Access
from netmesh.wire.datagram import NONCE, split_record
from tests.support.sim import PORT, PROVIDER, simulate

encode = msgspec.msgpack.encode
numbers = st.integers(0, 6) | st.sampled_from([-1, 70_000, 2**26, 2**40, 2**63 - 1])
blobs = st.binary(max_size=8) | st.just(b"\x91" * 3000)
services = st.sampled_from(["echo", "sleep", "stream", "private", "", "\n"])
frames = st.one_of(
    st.tuples(st.integers(0, 1), numbers, blobs, services, numbers),
    st.tuples(st.integers(2, 8), numbers, blobs, numbers),
    st.tuples(st.integers(2, 8), numbers, blobs, numbers, numbers),
)
bodies = st.lists(frames, min_size=1, max_size=6).map(encode) | blobs
heads = st.just(b"") | frames.map(encode).filter(lambda head: len(head) < 300)
whole = st.builds(lambda n, head, body: (n, len(body), 0, head, body), numbers, heads, bodies)
chunks = whole | st.tuples(numbers, numbers, numbers, heads, bodies)
records = st.one_of(
    st.tuples(st.just(0), numbers, st.just(b""), st.lists(chunks, max_size=4), st.just(0), blobs),
    st.tuples(numbers, numbers, blobs, st.lists(chunks, max_size=2), numbers, blobs),
).map(encode)


@settings(max_examples=300)
@given(st.lists(records | blobs, max_size=5))
def test_it_can_only_lose_its_own_connection(plaintexts):
    async def scenario(world):
        honest = await world.start()
        world.provider.serve("private", lambda _: world.echo(b"private"))
        world.provider.serve_stream("stream", lambda s: anext(s, None), access=Access.PUBLIC)
        hostile = await (await world.node("10.6.6.6")).connect(honest.contact)
        connection = hostile._link.connection
        for plaintext in plaintexts:
            connection._number += 1
            nonce = NONCE.pack(connection.session.remote_index, connection._number)
            train = split_record(nonce, connection.session.seal(nonce, plaintext, None), 1200)
            connection._owner.transmit(train, 1200, (PROVIDER, PORT))
        await asyncio.sleep(0.1)
        assert await honest.call("echo", b"still") == b"still"
        assert b"private" not in world.runs

    simulate(scenario)
