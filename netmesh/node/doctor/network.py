"""The checks of the way to the mesh, made from a short-lived endpoint of the same identity."""

import asyncio
from collections.abc import Iterator

from netmesh.base.errors import NetMeshError, NotAMember
from netmesh.node.device import Device
from netmesh.node.doctor.finding import Finding, Verdict
from netmesh.node.visit import visit
from netmesh.protocol.mtu import FLOOR, START
from netmesh.rpc.link import Link
from netmesh.services.door import MAX_SKEW, TIME
from netmesh.store.state_dir import StateDir
from netmesh.transport.network import Network
from netmesh.transport.router import Router

_NOTICEABLE_SKEW = 30
_SETTLING_TIME = 1.5
_STEP = 0.05
_PROBE_ROUNDS = 3


async def check_network(state: StateDir, network: Network) -> list[Finding]:
    try:
        async with Device(state.path, network=network) as device:
            reachability, clock = await _ask_operator(device)
            router = device.switchboard.driver.router
            await _settle(device, router)
            return [
                reachability,
                clock,
                _membership(device),
                *_relays(router, operator_answers=reachability.status == "ok"),
                _nat(router),
                await _path_mtu(device),
            ]
    except NetMeshError as error:
        finding, _, remedy = str(error).partition("; ")
        check = "membership" if isinstance(error, NotAMember) else "reachability"
        return [Finding(check, "problem", finding, remedy or "run `net-mesh -v up` to see more")]


async def _ask_operator(device: Device) -> tuple[Finding, Finding]:
    door = device.standing.door
    try:
        answer = await visit(device.network, device.identity, door, TIME)
    except NetMeshError:
        finding = f"the operator does not answer at {', '.join(door.addresses)} or by relay"
        remedy = (
            "start `net-mesh up --enroll` there. If it runs, open its port for UDP and TCP, or "
            "give it a --relay that both can reach"
        )
        no_clock = Finding("clock", "skipped", "there is no operator to compare with")
        return Finding("reachability", "problem", finding, remedy), no_clock
    reached = Finding("reachability", "ok", f"the operator answers; the path is {answer.path}")
    side = "ahead of" if answer.skew > 0 else "behind"
    clock = Finding("clock", "ok", f"{abs(answer.skew):,.1f} s {side} the operator's")
    if abs(answer.skew) > _NOTICEABLE_SKEW:
        remedy = f"turn on NTP on both machines; past {MAX_SKEW} s, renewal is refused"
        status: Verdict = "problem" if abs(answer.skew) > MAX_SKEW else "warning"
        clock = clock._replace(status=status, remedy=remedy)
    return reached, clock


async def _settle(device: Device, router: Router) -> None:
    """Give the relays time to register and the hole time to be punched."""
    give_up = device.network.clock() + _SETTLING_TIME
    while device.network.clock() < give_up:
        link = _to_operator(device)
        if link and link.path == "direct" and all(r.transport for r in router.relays.values()):
            return
        await asyncio.sleep(_STEP)


def _to_operator(device: Device) -> Link | None:
    operator = device.grant.door.operator
    return next((k for k in device.switchboard.members if k.caller.entity_id == operator), None)


def _membership(device: Device) -> Finding:
    grant, now = device.grant, device.network.wall_clock()
    if not grant.renew_at:
        return Finding("membership", "ok", "an operator's does not expire")
    life = grant.membership.claim.life(now)
    finding = f"expires in {life / 3600:,.1f} h" if life > 0 else "has expired"
    if now < grant.renew_at:
        return Finding("membership", "ok", finding)
    remedy = "it renews by itself once the operator answers and the clocks agree"
    status: Verdict = "warning" if life > 0 else "problem"
    return Finding("membership", status, f"{finding}, and is overdue for renewal", remedy)


def _relays(router: Router, *, operator_answers: bool) -> Iterator[Finding]:
    """The last link is to the operator's own relay, which one behind NAT cannot offer."""
    *named, own = router.relays.values()
    for link in (*named, own):
        if link.transport:
            yield Finding("relay", "ok", f"registered at {link.name} over {link.transport.upper()}")
        elif link is not own or (operator_answers and not named):
            remedy = "check that the relay runs, and that its port is open for UDP and TCP"
            status: Verdict = (
                "warning" if any(r.transport for r in router.relays.values()) else "problem"
            )
            yield Finding("relay", status, f"not registered at {link.name}: {link.problem}", remedy)


def _nat(router: Router) -> Finding:
    links = router.relays.values()
    seen = {link.reflected for link in links if link.reflected}
    outside = sorted(place for place in seen - {*router.local_addresses} if not place.is_loopback)
    if not seen:
        if not any(link.transport for link in links):
            return Finding("nat", "skipped", "no relay answers to say how this node is seen")
        remedy = "calls work, but are relayed over TCP; allow outgoing UDP for direct paths"
        return Finding("nat", "warning", "UDP is blocked", remedy)
    if not outside:
        return Finding("nat", "ok", "none between here and the relays that answer")
    shown = ", ".join(map(str, outside))
    if all(place.port == router.socket.local.port for place in outside):
        return Finding("nat", "ok", f"keeps ports; seen as {shown}")
    if len(outside) == 1 and sum(link.reflected == outside[0] for link in links) > 1:
        return Finding("nat", "ok", f"uses one port for every peer; seen as {shown}")
    kind = "picks a new port for each peer" if len(outside) > 1 else "changes ports"
    remedy = (
        "calls to others behind NAT may stay relayed; for direct paths, forward a UDP port here "
        "and name it with `up --public-addr`, or try `up --port-mapping`"
    )
    return Finding("nat", "warning", f"{kind}; seen as {shown}", remedy)


async def _path_mtu(device: Device) -> Finding:
    link = _to_operator(device)
    if link is None or link.path == "relay_tcp":
        return Finding("path_mtu", "skipped", "there is no UDP path to the operator")
    sender = link.connection.sender
    sender.mtu.size = FLOOR
    for _ in range(_PROBE_ROUNDS):
        sender.probe_sizes(device.network.clock())
        await link.answers(1.0)
    finding = f"datagrams of {sender.mtu.size:,} bytes reach the operator"
    if sender.mtu.size >= START:
        return Finding("path_mtu", "ok", finding)
    remedy = "calls work, more slowly; look for a tunnel or firewall that drops large datagrams"
    return Finding("path_mtu", "warning", f"{finding}, but not {START:,}", remedy)
