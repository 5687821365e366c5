"""A managed mesh on loopback, whose members are real processes."""

import asyncio
import threading

from netmesh.node.joining import join
from netmesh.node.operator import Operator
from netmesh.store.state_dir import StateDir
from netmesh.transport.udp import UdpNetwork
from tests.support.mcp import PATIENCE, SERVER, Bridge, Host, Provider


class Team(Bridge):
    """An operator on a thread of this process."""

    def __init__(self, home):
        super().__init__(home)
        self._loop = asyncio.new_event_loop()
        thread = threading.Thread(target=self._loop.run_forever)
        thread.start()
        self.callback(self._loop.close)
        self.callback(thread.join)
        self.callback(self._loop.call_soon_threadsafe, self._loop.stop)
        self.operator = self.wait(self._open())
        self.callback(self.stop_operator)

    def wait(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(PATIENCE)

    async def _open(self):
        return await Operator(self.home / "operator", bind="127.0.0.1:0").__aenter__()

    def stop_operator(self):
        self.wait(self.operator.__aexit__())

    def join(self, name, directory=None):
        async def work():
            state = StateDir(directory or self.home / name)
            token = self.operator.invite()
            return await join(state, token, UdpNetwork(), name=name, host="127.0.0.1")

        return self.wait(work()).identity

    def publish(self, member, name, *flags):
        record = self.home / f"{member}-{name}.jsonl"
        own = ("--joined", member, "--bind", "127.0.0.1:0", *flags)
        server = (*SERVER, "--only", "echo", "--record", record)
        argv = self.cli.argv("wrap", name, *own, "--", *server)
        provider = Provider(self.cli, argv, record.with_suffix(".log"), record)
        self.callback(provider.close)
        return provider.await_ready()

    def host(self, member, *flags):
        own = ("--joined", member, "--bind", "127.0.0.1:0", "--pin-store", self.pins.path)
        argv = self.cli.argv("mcp", "serve", *own, *flags)
        host = Host(self.cli, argv, self.home / f"{next(self._numbers)}.log")
        self.callback(host.close)
        host.initialize()
        return host

    def run(self, *words):
        return self.cli.run(*words, "--bind", "127.0.0.1:0")
