"""The way to the node that serves a channel, and what a refusal from it means."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from netmesh.authority.channel import ChannelRights, channel_hash
from netmesh.authority.rules import OnChannel, Reason, most_telling
from netmesh.rpc.errors import RpcError
from netmesh.rpc.peer import Peer
from netmesh.services.verifier import Verifier
from netmesh.wire.status import NOT_OFFERED, Status


@dataclass(frozen=True)
class Route:
    channel: str
    peer: Callable[[], Awaitable[Peer]]
    verifier: Verifier

    def explained(self, error: RpcError, right: ChannelRights) -> RpcError:
        """The serving node says only "denied", but this node can judge its own credentials."""
        if error.status not in NOT_OFFERED:
            return error
        cause = lack(self.verifier, self.channel, right) or (
            "that node does not serve it, serves it under another root, or keeps it to subnets "
            "that this node is in none of"
        )
        message = f"may not {str(right.name).lower()} to {self.channel!r}: {cause}"
        return RpcError(Status.ADMISSION_DENIED, message, may_have_run=False)


def lack(verifier: Verifier, channel: str, right: ChannelRights) -> str | None:
    """Why this node's credentials do not give it a right under any root."""
    hashed = channel_hash(channel)
    roots = {each.root for each in verifier.own.channels if each.leaf.channel == hashed}
    if not roots:
        states = [e.state for e in verifier.wallet if (e.kind, e.name) == ("channel", channel)]
        return (
            "this node has left it" if "left" in states else "this node holds no credential for it"
        )
    reasons = [verifier.objection(OnChannel(root, hashed, right)) for root in roots]
    if None in reasons:
        return None
    problems = {Reason.EXPIRED: "has expired", Reason.NOT_YET_VALID: "is not valid yet"}
    problem = problems.get(most_telling(filter(None, reasons)), "lacks that right")
    return f"this node's credential {problem}"
