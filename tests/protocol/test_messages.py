"""The outbox and the inbox, joined by a wire that loses, repeats and reorders."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netmesh.base.errors import ProtocolError
from netmesh.base.limits import MAX_MESSAGE
from netmesh.protocol import flow
from netmesh.protocol.inbox import Inbox
from netmesh.protocol.outbox import Outbox


@given(st.lists(st.integers(1, 200) | st.integers(1, 90_000), max_size=8), st.integers())
def test_each_message_arrives_once_and_whole(sizes, seed):
    rng = random.Random(seed)
    messages = {b"%d" % tag: rng.randbytes(size) for tag, size in enumerate(sizes)}
    delivered, withdrawn, flight, strays = [], set(), [], []
    outbox, inbox = Outbox(), Inbox(lambda *_: True, lambda *message: delivered.append(message))
    for head, body in messages.items():
        outbox.add(head, body, int(head))

    while outbox.ready or flight:
        if rng.random() < 0.02:
            withdrawn.add(tag := rng.randrange(len(sizes)))
            outbox.withdraw(tag)
        if outbox.ready and (not flight or rng.random() < 0.6):
            flight.append(outbox.take(rng.randrange(500, 9000)))
            continue
        chunks, pieces = flight.pop(rng.randrange(len(flight)))
        if rng.random() < 0.3:  # given up for lost, though it may yet turn up
            outbox.send_again(pieces)
            strays.extend(chunks)
        else:
            for chunk in chunks + rng.sample(strays, min(len(strays), 2)):
                inbox.receive(chunk)
            outbox.acknowledged(pieces)

    assert len(dict(delivered)) == len(delivered)
    assert dict(delivered).items() <= messages.items()
    assert {int(head) for head, _ in delivered} | withdrawn == set(range(len(sizes)))
    assert (outbox.held, outbox._tagged, inbox._open, inbox._open_bytes) == (0, {}, {}, 0)


def test_a_full_lane_waits_and_holds_up_no_other():
    outbox = Outbox()
    for _ in range(5000):
        outbox.add(b"", b"x")
    outbox.add(b"large", bytes(100_000))
    chunks, pieces = outbox.take(10**6)
    assert [chunk[3] for chunk in chunks[:2]] == [b"", b"large"]
    assert len(chunks) - 1 == flow.LANE_BUDGETS[0] // flow.MIN_COST
    assert not outbox.ready
    outbox.acknowledged(pieces[:1])
    assert len(outbox.take(10**6)[0]) == 1


def test_a_sender_that_keeps_to_the_budgets_keeps_to_the_count():
    smallest = (flow.MIN_COST, *flow.LANE_SIZES)
    most = sum(budget // size for budget, size in zip(flow.LANE_BUDGETS, smallest, strict=False))
    assert most < flow.MAX_OPEN_MESSAGES


@pytest.mark.parametrize(
    "chunks",
    [
        [(10**9, 10, 0)],
        [(0, 10, 10)],
        [(n, MAX_MESSAGE, 0) for n in range(3)],
        [(n, 2, 0) for n in range(9000)],
        [(0, 10**6, 2 * n) for n in range(20_000)],
    ],
    ids=["far ahead", "past the end", "too many bytes", "too many messages", "too many gaps"],
)
def test_a_sender_past_a_limit_is_a_protocol_error(chunks):
    inbox = Inbox(lambda *_: True, None)
    with pytest.raises(ProtocolError):
        list(map(inbox.receive, [(*chunk, b"", memoryview(b"x")) for chunk in chunks]))
