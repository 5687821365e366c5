import asyncio

from netmesh import Access
from tests.support.managed import managed


async def crowd(site, size):
    async def start(name):
        mesh = await site.device(name, "preserving")
        await mesh.announce(name, Access.PUBLIC)
        return mesh

    await site.operator()
    members = await asyncio.gather(*(start(f"node{number}") for number in range(size)))
    await asyncio.sleep(30)
    return members


@managed
async def test_members_that_came_together_rekey_apart(site):
    await crowd(site, 100)
    before = site.op.stats
    await asyncio.sleep(100)
    assert site.op.stats.handshakes >= before.handshakes + 100
    assert site.op.stats.drops.get("overloaded") == before.drops.get("overloaded")
