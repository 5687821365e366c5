"""`net-mesh mcp pin`: the consent that a model cannot give itself."""

import logging
from typing import TYPE_CHECKING, Annotated

from netmesh.base import ids, paths
from netmesh.base.cap_id import CapId
from netmesh.base.errors import NotAMember, UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import InspectTarget, PinStorePath, TargetOptions, argument, option
from netmesh.cli.plan import LocalPlan, Place
from netmesh.store.pins import Meaning, Pin, PinStore

if TYPE_CHECKING:
    from netmesh.cli.joined import JoinedPlan

log = logging.getLogger(__name__)

Capability = Annotated[str, argument("CAP_ID", "An id that a search shows, or SERVICE/TOOL.")]


def approve(
    invocation: Invocation,
    cap_id: Capability,
    pin_store: PinStorePath = None,
    joined: Annotated[
        str | None,
        option(
            "--joined",
            "DIR",
            "Approve what the id means to the member whose state directory this is. "
            "Default: the profile's own, if it has one.",
        ),
    ] = None,
    inspect_target: InspectTarget = False,
) -> object:
    """Let MCP hosts call a capability.

    On a member, the pin is bound at once to the provider and server that the id means. A running
    `mcp serve` follows the change. The provider's own policy still applies.
    """
    store = Place.chosen(pin_store, paths.pin_store())
    if inspect_target:
        return LocalPlan(store=store)
    pins = PinStore(store.path)
    wanted, meaning, reason = _pin_id(pins, cap_id), Meaning(), ""
    if plan := _membership(invocation, joined, wanted):
        from netmesh.cli.pin_lookup import look_up

        meaning, reason = look_up(invocation, plan, wanted)
    changed = pins.approve(wanted, meaning)
    pin = pins.entries().get(str(wanted))
    if plan and pin and not pin.key:
        log.warning(
            "the pin is not bound yet (%s). It will go to the first tool of that id that "
            "`mcp serve` sees in the mesh of %s; `net-mesh mcp pin list` then shows which",
            reason,
            plan.directory,
        )
    return _outcome(wanted, "approved", changed, store) | (_binding(pin) if pin else {})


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


def list_pins(pin_store: PinStorePath = None, inspect_target: InspectTarget = False) -> object:
    """List the approved and pending pins, and what each is bound to."""
    store = Place.chosen(pin_store, paths.pin_store())
    if inspect_target:
        return LocalPlan(store=store)
    pins = PinStore(store.path).entries()
    return [{"cap_id": key, "state": pin.state, **_binding(pin)} for key, pin in pins.items()]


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
