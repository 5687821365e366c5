"""The load of a soak. Its users take the routes in turn, so run a multiple of their number."""

import itertools
import json
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from locust import events

from loadtests.generator import hooks, users
from loadtests.generator.lane import Exchange
from loadtests.generator.mcp_host import hosting
from loadtests.generator.messages import Message
from loadtests.generator.run import Run, Settings
from loadtests.soak import ROUTES, VISITORS, WRITE, callers
from loadtests.soak.records import Outcome
from netmesh import Mesh

_METRICS = f"127.0.0.1:{os.environ['NET_MESH_METRICS_PORT']}"
_routes = itertools.cycle(ROUTES)


class SoakUser(users.MeshUser):
    kind = "soak"

    @classmethod
    def check(cls, settings: Settings) -> None:
        """The consumer may not have joined yet. A lane repeats its set-up until it has."""

    def on_start(self) -> None:
        self._route = next(_routes)
        super().on_start()

    async def exchanges(self, run: Run) -> Sequence[Exchange]:
        way, provider = self._route.split()
        if way == "visitor":
            call = partial(callers.Visitor(Path(VISITORS, "current"), provider).call, self._route)
        else:
            call = partial(callers.recorded, "consumer", self._route, await self._send(run))

        async def send(_: bytes) -> bytes:
            return (await call() or "").encode()

        wanted = Outcome.DENIED if way == "denied" else Outcome.ACKNOWLEDGED
        return [Exchange(self._route, send, Message(b"", wanted.encode().__eq__))]

    async def _send(self, run: Run) -> callers.Send:
        way, provider = self._route.split()
        mesh = await run.share("mesh", partial(Mesh.joined, metrics_addr=_METRICS))
        if way == "sdk":
            return callers.write(mesh, provider)
        if way == "denied":
            return callers.try_the_vault(mesh, provider)
        host = await run.share(self._route, partial(hosting, [], f"{provider}/{WRITE}"))

        async def send(arguments: dict[str, str]) -> object:
            return json.loads(await host.invoke(json.dumps(arguments).encode()))

        return send


hooks.install(events)
