"""`wrap` and its consumers. The command lines are the same for netmesh and for the original."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from loadtests.bench import keys
from loadtests.bench.mcp_host import TOOL, Host, hosting
from loadtests.bench.processes import Command, started

Connection = dict[str, str]

_PSK = ("--psk-hex", keys.PSK.hex())


@contextmanager
def wrapping(program: Path, server: Command) -> Iterator[tuple[int, Connection]]:
    """Yield the process id of a listening `wrap`, and how to reach it."""
    own = ["--identity", keys.PROVIDER, *_PSK, "--allow", keys.CONSUMER_ORIGIN.read_text()]
    with started([program, "wrap", "bench", "--listen", *own, "--", *server]) as wrap:
        yield wrap.pid, wrap.receive()["connection"]


def consumer_flags(connection: Connection) -> Command:
    return [
        *("--identity", keys.CONSUMER, *_PSK, "--node-addr", connection["bind"]),
        *("--node-id", connection["node_id"], "--node-pubkey", connection["node_pubkey"]),
    ]


def cap_id(connection: Connection, tool: str) -> str:
    return f"{int(connection['node_id'], 16)}/{tool}"


def serving(program: Path, connection: Connection) -> AbstractContextManager[Host]:
    """A host on an `mcp serve` that may call the wrapped tool."""
    allowed = cap_id(connection, TOOL)
    flags = [*consumer_flags(connection), "--allow-capability", allowed]
    return hosting([program, "mcp", "serve", *flags], allowed)
