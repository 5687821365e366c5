"""One server for each name on a state directory.

A pin covers a provider's key and a server's name. Two different servers that had both in common
would share its calls. Each running server holds a lock, beside a keyed digest of what it is.
"""

import contextlib
import errno
import hmac
import json
from collections.abc import Iterator
from pathlib import Path

from netmesh.base import files
from netmesh.base.errors import UsageError
from netmesh.mcp.provider.service import NativeService, Service
from netmesh.mcp.upstream.process import Command
from netmesh.node.managed import ManagedMesh


@contextlib.contextmanager
def claim_name(mesh: ManagedMesh, service: Service | NativeService) -> Iterator[None]:
    """Hold its name, along with any replicas, or raise UsageError. A holder's death releases it."""
    name, digest = service.name, _digest(mesh.identity.seed, service)
    directory = mesh.state.path / "servers" / name
    with contextlib.ExitStack() as held:
        with files.lock(directory / "claiming"):
            taken = {path for path in directory.glob("*.digest") if _is_held(path)}
            if any(path.read_bytes() != digest for path in taken):
                raise UsageError(
                    f"a server named {name!r} is already running from {mesh.state.path} with "
                    "another command, environment or access, and one pin would cover both; stop "
                    "it, or give this one another name"
                )
            own = min({directory / f"{n}.digest" for n in range(len(taken) + 1)} - taken)
            held.enter_context(files.lock(own))
            files.write(own, digest)
        yield


def _is_held(path: Path) -> bool:
    try:
        with files.lock(path, timeout=0):
            return False
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        return True


def _digest(secret: bytes, service: Service | NativeService) -> bytes:
    """Keyed, so that the file is no help in guessing an argument or a variable."""
    if isinstance(service, NativeService):
        command = Command([str(service.home), service.source])
    elif isinstance(service.command, Command):
        command = service.command
    else:
        command = Command([service.command.url], service.command.headers)
    access = service.access
    allowed = sorted(map(repr, access.allowed | access.rules))
    server = [list(command.argv), sorted(command.env.items()), access.public, allowed]
    server += [command.cwd] if command.cwd else []
    server += [*service.accepted_headers] if isinstance(service, Service) else []
    message = b"netmesh server claim v1" + json.dumps(server).encode()
    return hmac.digest(secret, message, "sha256").hex().encode()
