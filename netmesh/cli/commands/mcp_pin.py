"""`net-mesh mcp pin`: the consent that a model cannot give itself."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from netmesh.base import ids, paths
from netmesh.base.cap_id import CapId
from netmesh.base.errors import NotAMember, UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import InspectTarget, PinStorePath, TargetOptions, argument, flag
from netmesh.cli.pin_changes import changes, marked
from netmesh.cli.plan import LocalPlan, Place
from netmesh.store.pins import Meaning, Pin, PinStore

if TYPE_CHECKING:
    from netmesh.cli.joined import JoinedPlan

log = logging.getLogger(__name__)

Capability = Annotated[str, argument("CAP_ID", "An id that a search shows, or SERVICE/TOOL.")]


def approve(
    invocation: Invocation,
    cap_id: Capability,
    target: TargetOptions,
    whole_server: Annotated[
        bool,
        flag("--all", "Take CAP_ID as SERVER or NODE/SERVER, and approve all that it offers now."),
    ] = False,
    pin_store: PinStorePath = None,
) -> object:
    """Let MCP hosts call a capability.

    On a member, the pin is bound at once to the provider, server and definition that the id means.
    Approving a pin again accepts the changes that `mcp pin list` shows. A running `mcp serve`
    follows at once. The provider's own policy still applies.
    """
    store = Place.chosen(pin_store, paths.pin_store())
    if target.inspect_target:
        return LocalPlan(store=store)
    if whole_server:
        return _approve_server(invocation, target, cap_id.strip(), store)
    if replace(target, joined=None) != TargetOptions():
        raise UsageError("an identity, a peer and a PSK are used only with --all")
    pins = PinStore(store.path)
    wanted, meaning, reason = _pin_id(pins, cap_id), Meaning(), ""
    if plan := _membership(invocation, target.joined, wanted):
        from netmesh.cli.pin_lookup import look_up

        meaning, reason = look_up(invocation, plan, wanted)
    if (before := pins.entries().get(str(wanted))) and before.seen:
        meaning = meaning._replace(definition=None)  # A later change has not been shown.
    changed = pins.approve(wanted, meaning)
    pin = pins.entries().get(str(wanted))
    if plan and pin and not pin.key:
        log.warning(
            "the pin is not bound yet (%s). It will go to the first tool of that id that "
            "`mcp serve` sees in the mesh of %s; `net-mesh mcp pin list` then shows which",
            reason,
            plan.directory,
        )
    return _outcome(wanted, "approved", changed, store) | _approval(before, pin)


def _approve_server(
    invocation: Invocation, target: TargetOptions, server: str, store: Place
) -> list[dict[str, object]]:
    from netmesh.cli.joined import plan_joined
    from netmesh.cli.pin_lookup import look_up_server
    from netmesh.cli.target import plan_client

    pins = PinStore(store.path)
    plan = plan_joined(invocation, target) or plan_client(invocation, target)
    found = look_up_server(invocation, plan, server)
    before = pins.entries()
    by_key = {each.key: each for each in found.values()}
    # A tool keeps the pins that it has, so that a host does not list it twice.
    meanings = {
        pin_id: meaning
        for pin_id, pin in before.items()
        if (meaning := by_key.get(pin.key) if pin.key else found.get(pin_id))
    }
    pinned = {each.key for each in meanings.values()}
    meanings |= {key.cap_id: each for key, each in by_key.items() if key and key not in pinned}
    changed, after = pins.approve_all(meanings), pins.entries()
    return [
        {"cap_id": pin_id, "action": "approved", "changed": pin_id in changed}
        | _approval(before.get(pin_id), after.get(pin_id))
        for pin_id in sorted(meanings)
    ]


def _approval(before: Pin | None, pin: Pin | None) -> dict[str, object]:
    accepted = changes(before.definition, pin.definition) if before and pin else []
    return (_binding(pin) if pin else {}) | ({"changes": accepted} if accepted else {})


def reject(
    cap_id: Capability, pin_store: PinStorePath = None, inspect_target: InspectTarget = False
) -> object:
    """Remove every pin that the id can mean, whether approved or pending."""
    store = Place.chosen(pin_store, paths.pin_store())
    if inspect_target:
        return LocalPlan(store=store)
    from netmesh.mcp.pin_matching import pins_meant

    pins = PinStore(store.path)
    wanted = _pin_id(pins, cap_id)
    meant = pins_meant(wanted, pins.entries())
    if not (changed := pins.reject(*meant)):
        log.warning("no pin matches %s; `net-mesh mcp pin list` shows those in force", wanted)
    others = {"removed": meant} if set(meant) - {str(wanted)} else {}
    return _outcome(wanted, "rejected", changed, store) | others


def list_pins(
    invocation: Invocation, pin_store: PinStorePath = None, inspect_target: InspectTarget = False
) -> object:
    """List the approved and pending pins, what each is bound to, and what has changed since."""
    store = Place.chosen(pin_store, paths.pin_store())
    if inspect_target:
        return LocalPlan(store=store)
    pins = PinStore(store.path).entries()
    rows = [_row(cap_id, pin) for cap_id, pin in pins.items()]
    invocation.output.show(rows, human=[_for_people(row) for row in rows])
    return None


def _row(cap_id: str, pin: Pin) -> dict[str, Any]:
    row = {"cap_id": cap_id, "state": pin.state, **_binding(pin)}
    if found := changes(pin.definition, pin.seen):
        row |= {"state": "changed", "changes": found}
    return row


def _for_people(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"changes": "; ".join(map(marked, row["changes"]))} if "changes" in row else row


def _pin_id(pins: PinStore, text: str) -> CapId:
    from netmesh.contracts.names import published_id

    cap_id = CapId.parse(text)
    return cap_id if str(cap_id) in pins.read() else published_id(cap_id)


def _membership(invocation: Invocation, joined: str | None, cap_id: CapId) -> "JoinedPlan | None":
    if joined is None and not paths.state_dir(invocation.profile_name).exists():
        return None
    from netmesh.cli.joined import plan_joined

    try:
        return plan_joined(invocation, TargetOptions(joined=joined))
    except (NotAMember, UsageError):
        # A former member can still approve a direct target. A name would be any mesh's to take.
        if joined is None and cap_id.node_id is not None:
            return None
        raise


def _outcome(cap_id: CapId, action: str, changed: bool, store: Place) -> dict[str, object]:
    return {"cap_id": str(cap_id), "action": action, "changed": changed, "store": store.path}


def _binding(pin: Pin) -> dict[str, object]:
    if key := pin.key:
        return {"provider": ids.node_id(key.entity_id), "member": pin.member, "server": key.server}
    return {"issuer": pin.issuer.hex()} if pin.issuer else {}
