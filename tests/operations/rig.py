"""Supervised nodes on the simulated network, each with a real state directory and store."""

import asyncio
from contextlib import AsyncExitStack

import msgspec
import pytest

from netmesh import Access, Mesh
from netmesh.base.errors import NetMeshError
from netmesh.node.operations import Operations
from netmesh.node.operator import Operator
from netmesh.services.operations import actions
from netmesh.services.operations.model import Settings
from netmesh.services.operations.proposal import Inquiry, Proposal
from netmesh.store import content_sources
from netmesh.store.content import ContentStore


def _inline(_, work):
    """The simulator has no threads."""
    done = asyncio.get_running_loop().create_future()
    try:
        done.set_result(work())
    except Exception as error:
        done.set_exception(error)
    return done


class Node:
    def __init__(self, mesh, policy, access):
        self.mesh, self.id, self.key = mesh, mesh.identity.node_id, mesh.identity
        self.store = mesh.state.path / "store"
        self.life = AsyncExitStack()
        self._policy, self._access = policy, access

    async def start(self):
        await self.life.enter_async_context(self.mesh)
        self.mesh.discovery.watch()
        self.operations = Operations(
            self.mesh, self.mesh.state, self.store, self._policy, store_access=self._access
        )
        await self.life.enter_async_context(self.operations.running(None))
        return self

    async def ask(self, operation, node=None, **arguments):
        return await self.operations.operate(operation, msgspec.to_builtins(arguments), node)

    def stage(self, source):
        send = content_sources.send_blob if isinstance(source, bytes) else content_sources.send_dir
        with ContentStore(self.store) as store:
            return send(source, store)

    def has(self, ref):
        with ContentStore(self.store) as store:
            return ref.id in store.ids()

    async def crash(self):
        self.mesh.network.kill()
        await self.life.aclose()


class Fleet:
    def __init__(self, site):
        self.site, self.nodes, self._hosts = site, {}, {}
        asyncio.get_running_loop().run_in_executor = _inline

    @classmethod
    async def of(cls, site, names="", **policy):
        fleet = cls(site)
        await fleet.start_hub(**policy)
        for name in names:
            await fleet.start(name)
        return fleet

    def __getitem__(self, name):
        return self.nodes[name]

    async def start_hub(self, **policy):
        host = self._hosts.setdefault("hub", self.site.host())
        self.site.op = Operator(self.site.root / "operator", network=host, bind="0.0.0.0:7700")
        self.hub = await self._run("hub", self.site.op, Settings(**policy))

    async def start(self, name, kind="public", access=Access.OWNER):
        if name not in self._hosts:
            self._hosts[name] = self.site.host(kind)
            await self.site.join(name, self._hosts[name])
        mesh = Mesh.joined(self.site.root / name, network=self._hosts[name], endpoint="up")
        return await self._run(name, mesh, Settings(), access)

    async def _run(self, name, mesh, policy, access=Access.OWNER):
        self.nodes[name] = node = Node(mesh, policy, access)
        self.site.world.push_async_callback(node.life.aclose)
        return await node.start()

    async def propose(self, action, key=None, via=None, life_ms=300_000):
        now = int(self.hub.mesh.network.wall_clock() * 1000)
        inquiry = Inquiry(action, None, life_ms, now).signed_by(key or self.hub.key)
        return msgspec.convert(await (via or self.hub).ask("propose", inquiry=inquiry), Proposal)

    async def commit(self, proposal, *keys, via=None, wait=0):
        signatures = [proposal.signed_by(key) for key in keys or [self.hub.key]]
        asked = via or self.hub
        return await asked.ask("commit", proposal=proposal, signatures=signatures, wait=wait)

    async def do(self, action, wait=0):
        return await self.commit(await self.propose(action), wait=wait)

    async def keep(self, node, ref, copies, on=(), anywhere=True):
        staged = msgspec.convert(await node.ask("staged", content=ref.id), actions.Staged | None)
        await self.do(action := actions.Keep(ref.id.hex(), copies, staged, on, anywhere))
        return action.chain

    async def audit(self, limit=100, **wanted):
        return await self.hub.ask("audit", wanted=wanted, limit=limit)

    async def holders(self, chain):
        held = (await self.hub.ask("snapshot"))["replicas"][str(chain)]["holders"]
        return {name for name, node in self.nodes.items() if node.id in held}

    async def until(self, read, wanted, within=30):
        """`wanted` is a value, or a test of one."""
        for _ in range(within * 10):
            found = await read()
            if wanted(found) if callable(wanted) else found == wanted:
                return found
            await asyncio.sleep(0.1)
        raise AssertionError(f"it stayed {found}")

    async def until_held(self, chain, wanted, within=30):
        return await self.until(lambda: self.holders(chain), wanted, within)


async def refused(work, code, text):
    with pytest.raises(NetMeshError, match=text) as caught:
        await work
    assert caught.value.exit_code == code
