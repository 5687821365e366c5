"""Faults in a seeded random order. Afterwards every member can call, and no removed device can."""

import asyncio
import gc
import logging
import random
from itertools import count, permutations

import pytest

from netmesh import ConnectError, NetMeshError, RpcError
from tests.support.managed import KINDS, managed

STEPS = 25
HEALS_WITHIN = 40
"""A renewal that has backed off for its longest, and the attachment after it."""


class Soak:
    def __init__(self, site, seed):
        self.site, self.random = site, random.Random(seed)
        self.life = self.random.choice([60, 86_400])
        self.hosts, self.running, self.removed = {}, {}, {}
        self.peers, self.not_run, self.numbers = {}, set(), count()

    async def begin(self):
        self.relay = await self.site.relay()
        self.hosts["operator"] = self.site.host(self.random.choice(KINDS))
        await self.start("operator")
        self.members = [f"device{number}" for number in range(5)]
        for name in self.members:
            self.hosts[name] = self.site.host(self.random.choice(KINDS))
            await self.site.join(name, self.hosts[name])
            await self.start(name)

    async def start(self, name):
        site, host = self.site, self.hosts[name]
        if name == "operator":
            self.running[name] = await site.operator(host, membership_life=self.life)
        else:
            self.running[name] = await site.publish(await site.open(name, host, endpoint="e"), name)

    async def call(self, caller, callee):
        request = b"%d" % next(self.numbers)
        try:
            async with asyncio.timeout(15):
                if (caller, callee) not in self.peers:
                    self.peers[caller, callee] = await caller.find(callee)
                return await self.peers[caller, callee].call("echo", request) == request
        except RpcError as error:
            if not error.may_have_run:
                self.not_run.add(request)
        except (NetMeshError, TimeoutError):
            pass
        return False

    async def chatter(self):
        async with asyncio.TaskGroup() as calls:
            while True:
                await asyncio.sleep(1)
                caller, callee = self.random.sample([*self.members, *self.removed], 2)
                if caller in self.running:
                    calls.create_task(self.call(self.running[caller], callee))

    async def crash_or_start(self):
        name = self.random.choice(["operator", *self.members])
        if name in self.running:
            await self.site.crash(self.running.pop(name))
        else:
            await self.start(name)

    async def crash_or_start_relay(self):
        if self.relay.host.sockets:
            self.relay.host.kill()
        else:
            self.relay = await self.site.relay(self.relay.host)

    async def partition(self):
        one, other = self.random.sample([self.relay.host, *self.hosts.values()], 2)
        self.site.net.partition(one.public_ip, other.public_ip, one_way=self.random.random() < 0.3)

    async def heal(self):
        self.site.net.heal()

    async def change_loss(self):
        faults = self.site.net.faults
        faults.loss, faults.duplication, faults.jitter = self.random.choice(
            [(0, 0, 0), (0.05, 0.05, 0.02), (0.3, 0, 0.1)]
        )

    async def reset_nat(self):
        if nat := self.random.choice(list(self.hosts.values())).nat:
            nat.forget()

    async def remove(self):
        name = self.random.choice(self.members)
        if len(self.members) > 3 and {name, "operator"} <= self.running.keys():
            self.members.remove(name)
            self.removed[name] = self.running[name]
            await self.site.op.remove(name)

    async def rotate(self):
        if "operator" in self.running:
            self.site.op.rotate_psk()

    async def run(self):
        faults = [self.crash_or_start] * 3 + [self.crash_or_start_relay, self.partition, self.heal]
        faults += [self.change_loss, self.reset_nat, self.remove, self.rotate]
        chatter = asyncio.create_task(self.chatter())
        for _ in range(STEPS):
            await self.random.choice(faults)()
            await asyncio.sleep(self.random.choice([0, 0.03, 0.3, 2, 12]))
        assert not chatter.done(), chatter.exception()
        chatter.cancel()
        await asyncio.wait([chatter])

    async def mend(self):
        net = self.site.net
        net.heal()
        net.faults.loss = 0
        if not self.relay.host.sockets:
            await self.crash_or_start_relay()
        for name in ["operator", *self.members]:
            if name not in self.running:
                await self.start(name)
        await asyncio.sleep(HEALS_WITHIN)


@pytest.mark.parametrize("seed", range(4))
@managed
async def test_a_mesh_heals_after_any_run_of_faults(site, seed, caplog):
    soak = Soak(site, seed)
    await soak.begin()
    await soak.run()
    await soak.mend()

    assert not any(soak.running[name].ended for name in soak.members)
    for caller, callee in permutations(soak.members, 2):
        assert await soak.call(soak.running[caller], callee), (caller, callee)
    for thief in soak.removed.values():
        assert thief.ended
        held = {"psk": thief.grant.membership, "identity": thief.identity}
        for name in soak.members:
            member = soak.running[name]
            forger = await site.world.node(member.network, **held)
            with pytest.raises(ConnectError):
                await forger.connect(member.contact)
    assert set(site.world.runs.values()) == {1}
    assert not soak.not_run & site.world.runs.keys()
    gc.collect()  # A task that died unseen is reported when it is collected.
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]
