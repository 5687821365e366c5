"""`net-mesh anchor ls` and `stats`: the anchors of the live mesh."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from netmesh.base import ids
from netmesh.base.errors import ConnectError, NetMeshError, SdkError, UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.joined import plan_joined
from netmesh.cli.options import TargetOptions, option
from netmesh.cli.target import plan_client
from netmesh.cli.values import parse_unsigned

if TYPE_CHECKING:
    from netmesh.anchor.status import AnchorStatus
    from netmesh.cli.runner import Session

log = logging.getLogger(__name__)

_Wait = Annotated[str, option("--wait-secs", "SECONDS", "How long an anchor has to answer.")]
_Answers = dict[int, "AnchorStatus | NetMeshError"]
_CONTACT = ("rtc_addr", "rtc_stun_addr", "rtc_bootstrap", "noise_pubkey")
_OUTCOMES = ("ice_attempted", "ice_direct", "ice_relayed", "ice_failed", "ice_pending")


def ls(invocation: Invocation, target: TargetOptions, wait: _Wait = "5") -> object:
    """List the mesh's anchors, and where browsers reach each."""

    def rows(answers: _Answers) -> object:
        found = []
        for node, status in answers.items():
            if isinstance(status, NetMeshError):
                log.warning("the anchor %s did not answer: %s", ids.format_id(node), status)
            else:
                contact = {key: status.contact[key] for key in _CONTACT if key in status.contact}
                found.append({"node": ids.format_id(node), **contact})
        return found

    return _run(invocation, target, wait, None, rows)


def stats(
    invocation: Invocation,
    target: TargetOptions,
    anchor: Annotated[
        str | None, option("--from", "ID", "The anchor to ask, if there are several.")
    ] = None,
    wait: _Wait = "5",
) -> object:
    """Show how browsers have fared at an anchor since it started."""

    def report(answers: _Answers) -> object:
        if not answers:
            raise SdkError(
                f"the mesh has no anchor{f' {anchor}' if anchor else ''} online; "
                "start one with `net-mesh anchor serve`"
            )
        if len(answers) > 1:
            nodes = ", ".join(map(ids.format_id, answers))
            raise UsageError(f"the mesh has several anchors; choose one with --from: {nodes}")
        [(node, status)] = answers.items()
        if isinstance(status, NetMeshError):
            raise ConnectError(f"the anchor {ids.format_id(node)} did not answer: {status}")
        outcomes = {key: status.counters.get(key, 0) for key in _OUTCOMES}
        direct, attempted = outcomes["ice_direct"], outcomes["ice_attempted"]
        ratio = direct / attempted if attempted else None
        summary = {
            "node": ids.format_id(node),
            "rtc_configured": True,
            **outcomes,
            "ice_direct_ratio": ratio,
            "ice_direct_display": "no attempts" if ratio is None else f"{ratio:.1%}",
            "denominator": "ice_attempted: every offer accepted since the anchor started",
            "caveat": "it counts connections, not browsers; relayed ones used the WebSocket",
        }
        return summary | {key: n for key, n in status.counters.items() if key not in summary}

    node = None if anchor is None else ids.parse_id(anchor, "--from")
    return _run(invocation, target, wait, node, report)


def _run(
    invocation: Invocation,
    target: TargetOptions,
    wait: str,
    node: int | None,
    present: Callable[[_Answers], object],
) -> object:
    if not (patience := parse_unsigned(wait, "--wait-secs", bits=32)):
        raise UsageError("--wait-secs must be at least 1")
    plan = plan_joined(invocation, target) or plan_client(invocation, target)
    if target.inspect_target:
        return plan
    from netmesh.cli.runner import run

    async def body(session: "Session") -> object:
        return present(await _ask_anchors(session, node, patience))

    return run(invocation, plan, body)


async def _ask_anchors(session: "Session", node: int | None, patience: int) -> _Answers:
    """The attached peer is asked too, since an anchor that listens alone announces nothing."""
    import asyncio

    from netmesh.anchor.status import NAME, ask_status

    discovery = session.mesh.attach(session.peer) if session.peer else session.mesh.discovery
    assert discovery
    await discovery.settle()
    listed = {each.node_id: each.peer for each in discovery.providers if NAME in each.services}
    peers = ({session.peer.contact.node_id: session.peer} if session.peer else {}) | listed

    async def ask(each: int) -> "AnchorStatus | NetMeshError":
        try:
            return await ask_status(peers[each], patience)
        except NetMeshError as error:
            return error

    asked = sorted(each for each in peers if node in (None, each))
    answers = {
        each: answer
        for each, answer in zip(asked, await asyncio.gather(*map(ask, asked)), strict=True)
        if each in listed or not isinstance(answer, NetMeshError)
    }
    if not answers:
        discovery.require_directory()
    return answers
