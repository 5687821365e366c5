"""A mesh on the simulated network, the faults that can befall it, and what must hold throughout."""

import asyncio
import random
from collections import Counter
from functools import partial
from itertools import count, permutations

import pytest

from netmesh import Access, ConnectError, Mesh, NetMeshError, RpcError, current_caller
from netmesh.base.limits import MAX_CALLS
from tests.support.managed import KINDS

HEALS_WITHIN = 40
"""A renewal that has backed off for its longest, and the attachment after it."""
PATIENCE = 15
_FEWEST_MEMBERS = 2


class Schedule:
    """`counts` has the faults that took effect, and the calls by their outcome."""

    def __init__(self, site, seed, devices, stops_nodes):
        self.site, self.random = site, random.Random(seed)
        self.life = self.random.choice([60, 86_400])
        self.members = [f"device{number}" for number in range(devices)]
        self.hosts, self.running, self.removed = {}, {}, {}
        self.peers, self.numbers, self.counts = {}, count(), Counter()
        self.runs, self.answered, self.not_run = Counter(), set(), set()
        self.evictions = {}
        """For an entity id: who has confirmed its removal, and when its membership ends."""
        self.breaches = []
        self.faults = [self.crash_or_start_relay, self.partition, self.heal, self.change_loss]
        self.faults += [self.readdress, self.rekey, self.remove, self.rotate]
        if stops_nodes:
            self.faults[:0] = [self.crash_or_start, self.crash_or_start, self.bounce]

    async def begin(self, kinds=KINDS):
        self.relay = await self.site.relay()
        self.hosts["operator"] = self.site.host(self.random.choice(kinds))
        await self.start("operator")
        for name in self.members:
            self.hosts[name] = self.site.host(self.random.choice(kinds))
            await self.site.join(name, self.hosts[name])
            await self.start(name)

    async def start(self, name):
        site, host = self.site, self.hosts[name]
        if name == "operator":
            self.running[name] = await site.operator(host, membership_life=self.life)
            return
        mesh = self.running[name] = await site.open(name, host, endpoint="e")
        mesh.serve("work", partial(self.work, name), access=Access.PUBLIC)
        mesh.serve("private", partial(self.private, name))
        await mesh.announce(name, Access.PUBLIC)

    async def work(self, name, request):
        number, seconds, *_ = request.split()
        self.runs[int(number)] += 1
        if eviction := self.evictions.get(current_caller().entity_id):
            confirmed, expires_at = eviction
            if name in confirmed or self.site.now() > expires_at:
                self.breaches.append(f"{name} served an evicted device")
        await asyncio.sleep(float(seconds))
        return request

    async def private(self, name, request):
        self.breaches.append(f"{name} served a caller that its policy denies")
        return request

    async def call(self, caller, callee, service="work", seconds=0, size=0):
        number = next(self.numbers)
        request = (b"%d %g" % (number, seconds)).ljust(size)
        try:
            async with asyncio.timeout(PATIENCE):
                if (caller, callee) not in self.peers:
                    self.peers[caller, callee] = await caller.find(callee)
                assert await self.peers[caller, callee].call(service, request) == request
        except RpcError as error:
            if not error.may_have_run:
                self.not_run.add(number)
            self.counts["calls that may have run" if error.may_have_run else "calls not run"] += 1
        except (NetMeshError, TimeoutError):
            self.counts["calls given up"] += 1
        else:
            self.answered.add(number)
            self.counts["calls answered"] += 1
        return number in self.answered

    async def any_call(self):
        caller, callee = self.random.sample([*self.members, *self.removed], 2)
        service = self.random.choice(["work"] * 5 + ["private"])
        seconds, size = self.random.choice([(0, 0), (0, 0), (0.2, 0), (3, 0), (0, 20_000)])
        if caller in self.running:
            await self.call(self.running[caller], callee, service, seconds, size)

    async def chatter(self, pause):
        async with asyncio.TaskGroup() as calls:
            while True:
                await asyncio.sleep(pause)
                calls.create_task(self.any_call())

    async def crash_or_start(self):
        name = self.random.choice(["operator", *self.members])
        if name in self.running:
            await self.site.crash(self.running.pop(name))
            return "crashes"
        await self.start(name)
        return "restarts"

    async def bounce(self):
        """Back before any peer has noticed, with or without a goodbye."""
        name = self.random.choice(["operator", *self.members])
        if mesh := self.running.pop(name, None):
            await self.random.choice([partial(self.site.crash, mesh), mesh.__aexit__])()
        await self.start(name)
        return "restarts"

    async def crash_or_start_relay(self):
        if self.relay.host.sockets:
            self.relay.host.kill()
            await self.relay.stop()
            return "crashes"
        self.relay = await self.site.relay(self.relay.host)
        return "restarts"

    async def partition(self):
        one, other = self.random.sample([self.relay.host, *self.hosts.values()], 2)
        self.site.net.partition(one.public_ip, other.public_ip, one_way=self.random.random() < 0.3)
        return "partitions"

    async def heal(self):
        self.site.net.heal()

    async def change_loss(self):
        faults = self.site.net.faults
        faults.loss, faults.duplication, faults.jitter = self.random.choice(
            [(0, 0, 0), (0.05, 0.05, 0.02), (0.3, 0, 0.1)]
        )
        return faults.loss and "spells of loss"

    async def readdress(self):
        host = self.random.choice(list(self.hosts.values()))
        if host.nat:
            host.nat.forget()
        else:
            host.move(self.site.new_ip())
        return "readdressings"

    async def rekey(self):
        if peers := [peer for peer in self.peers.values() if peer.path]:
            self.random.choice(peers).redial()
        return peers and "forced rekeys"

    async def remove(self):
        name = self.random.choice(self.members)
        if len(self.members) <= _FEWEST_MEMBERS or not {name, "operator"} <= self.running.keys():
            return None
        self.members.remove(name)
        self.removed[name] = thief = self.running[name]
        expires_at = self.site.now() + self.life + 1
        others = (await self.site.op.remove(name)).others
        confirmed = {each.member.name for each in others if each.has_removals}
        self.evictions[thief.identity.entity_id] = confirmed, expires_at
        return "evictions"

    async def rotate(self):
        if "operator" not in self.running:
            return None
        self.site.op.rotate_psk()
        return "new PSKs"

    async def strike(self):
        if effect := await self.random.choice(self.faults)():
            self.counts[effect] += 1

    async def suffer(self, steps):
        async with asyncio.TaskGroup() as tasks:
            chatter = tasks.create_task(self.chatter(1))
            for _ in range(steps):
                tasks.create_task(self.any_call())  # The fault finds a call on its way.
                await asyncio.sleep(self.random.choice([0, 0.005, 0.015]))
                await self.strike()
                await asyncio.sleep(self.random.choice([0, 0.03, 0.3, 2, 12]))
            chatter.cancel()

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

    async def check(self):
        """For a mesh that has been mended."""
        assert not any(self.running[name].ended for name in self.members)
        for caller, callee in permutations(self.members, 2):
            assert await self.call(self.running[caller], callee), f"{caller} cannot call {callee}"
        await self._check_evictions()
        assert not self.breaches, self.breaches
        assert set(self.runs.values()) == {1}, "a call ran twice"
        assert not self.not_run & self.runs.keys(), 'an error said "did not run" of a call that ran'
        assert self.answered <= self.runs.keys(), "a call was answered without running"
        await self._check_leftovers()

    async def _check_evictions(self):
        for thief in self.removed.values():
            assert thief.ended, "an evicted device is still running"
            held = {"psk": thief.grant.membership, "identity": thief.identity}
            for name in self.members:
                member = self.running[name]
                async with Mesh(network=member.network, **held) as forger:
                    with pytest.raises(ConnectError):
                        await forger.connect(member.contact)

    async def _check_leftovers(self):
        """The mesh's own calls, such as a renewal, come and go."""
        for _ in range(PATIENCE):
            if not (leftovers := list(self._leftovers())):
                return
            await asyncio.sleep(0.9)
        raise AssertionError(leftovers)

    def _leftovers(self):
        if any(peer._slots.free != MAX_CALLS for peer in self.peers.values()):
            yield "a slot is lost"
        for name in ["operator", *self.members]:
            board = self.running[name].switchboard
            if board.calls_waiting or any(link.calls.replies for link in board.links.values()):
                yield f"a call of {name} is still open"
            if board.room.lines or any(k.handlers.calls_running for k in board.links.values()):
                yield f"a handler of {name} still runs"
            if len(board.links) > 2 * len(self.hosts):
                yield f"{name} has {len(board.links)} connections"
