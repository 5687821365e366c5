"""Protected calls with the original's Python binding, which has only a blocking client for them."""

import asyncio
import contextlib
import json
import tomllib
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path

from net import NetMesh
from net._net import OrgClient, OrgCredentials, OrgDiscoveryError, install_org_authority, serve_org

from loadtests.bench import keys
from loadtests.bench.adapters.original_binding import dial, listen, new_mesh
from loadtests.bench.job import Job
from loadtests.bench.meter import Driver, blocking

_DISCOVERY_TRIES, _PAUSE = 250, 0.1


def _seed(identity: Path) -> bytes:
    return bytes.fromhex(tomllib.loads(identity.read_text())["seed_hex"])


def _member(identity: Path) -> NetMesh:
    mesh = new_mesh(_seed(identity))
    install_org_authority(mesh, str(keys.authority_of(identity).absolute()))
    return mesh


def _signed(path: Path, key: str) -> bytes:
    return bytes.fromhex(json.loads(path.read_text())[key])


@contextlib.asynccontextmanager
async def serve(job: Job) -> AsyncIterator[str]:
    mesh, respond = _member(keys.PROVIDER), job.workload.responder()

    async def announce() -> None:
        while True:  # It announces only to peers that are connected at the time.
            await asyncio.sleep(1)
            mesh.announce_capabilities({})

    with serve_org(mesh, "answer", "same_org", lambda _, request: respond(request)):
        announcing = asyncio.create_task(announce())
        yield listen(mesh, _seed(keys.CONSUMER))
        announcing.cancel()


@contextlib.asynccontextmanager
async def connect(job: Job, address: str) -> AsyncIterator[Driver]:
    await dial(mesh := _member(keys.CONSUMER), address)
    mesh.announce_capabilities({})
    certificate = _signed(keys.certificate_of(keys.CONSUMER), "cert")
    credentials = OrgCredentials(certificate, _signed(keys.DISPATCHER, "grant"), [], [])
    with OrgClient.bind(mesh, credentials) as client:
        for _ in range(_DISCOVERY_TRIES):
            with contextlib.suppress(OrgDiscoveryError):
                client.call("answer", b"")
                break
            await asyncio.sleep(_PAUSE)
        yield blocking(partial(client.call, "answer"))
