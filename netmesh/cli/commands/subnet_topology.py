"""`net-mesh subnet show`, `ls` and `tree`."""

from netmesh.cli.invocation import Invocation
from netmesh.cli.reads import ReadOptions, read


def show(invocation: Invocation, source: ReadOptions) -> object:
    """Show the subnet that a node is attached to."""
    empty = {"local_subnet": None, "depth": None, "known_peer_count": 0}
    return read(invocation, source, lambda node: node.ask("topology")["show"], lambda _: empty)


def ls(invocation: Invocation, source: ReadOptions) -> object:
    """List the subnets that a node knows, each with the members that it sees there now."""
    return read(invocation, source, lambda node: node.ask("topology")["ls"], lambda _: [])


def tree(invocation: Invocation, source: ReadOptions) -> object:
    """List those subnets and their ancestors, each after its parent."""
    return read(invocation, source, lambda node: node.ask("topology")["tree"], lambda _: [])
