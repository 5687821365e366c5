import asyncio

import pytest

from netmesh.rpc.slots import Slots


@pytest.mark.parametrize("after_its_turn", [False, True])
async def test_a_cancelled_waiter_passes_its_slot_on(after_its_turn):
    slots = Slots(1)
    await slots.take()
    first, second = (asyncio.create_task(slots.take()) for _ in range(2))
    await asyncio.sleep(0)
    for step in (slots.give_back, first.cancel)[:: 1 if after_its_turn else -1]:
        step()
    await second
    assert first.cancelled()
    assert (slots.free, len(slots.waiting)) == (0, 0)
    slots.give_back()
    assert slots.free == 1
