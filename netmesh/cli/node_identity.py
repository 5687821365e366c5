"""Which entity a state directory belongs to, whether or not its node is running."""

import contextlib

from netmesh.cli.invocation import Invocation
from netmesh.node.control import NodeControl, NotRunning
from netmesh.store.identity_file import load_identity
from netmesh.store.state_dir import StateDir


def settled_entity(state: StateDir) -> bytes | None:
    """That of a member, an operator or a running node. No flag of `up` can change it."""
    if standing := state.standing.read():
        return state.identity(standing).entity_id
    with contextlib.suppress(NotRunning):
        if node := NodeControl(state.path).ask("status").get("node"):
            return bytes.fromhex(node["entity_id"])
    return None


def usual_entity(invocation: Invocation, state: StateDir) -> bytes | None:
    """The one that `up` would run as without `--identity`, if it exists yet."""
    if entity := settled_entity(state):
        return entity
    if path := invocation.profile.identity:
        return load_identity(path).entity_id
    return state.identity().entity_id if state.identity_path.exists() else None
