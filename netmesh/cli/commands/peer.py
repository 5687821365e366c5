"""`net-mesh peer`."""

from netmesh.cli.invocation import Invocation
from netmesh.cli.reads import ReadOptions, read
from netmesh.node.control import NodeControl

_COLUMNS = ("name", "node", "health", "path", "address", "rtt_ms", "capability_count")


def list_peers(invocation: Invocation, source: ReadOptions) -> object:
    """List a node's connections, each probed now, and the providers that it could call."""

    def running(control: NodeControl) -> None:
        peers = control.ask("peers")
        invocation.output.show(peers, human=[{key: p[key] for key in _COLUMNS} for p in peers])

    return read(invocation, source, running, lambda _: [])
