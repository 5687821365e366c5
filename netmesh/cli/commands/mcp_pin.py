"""`net-mesh mcp pin`: the consent that a model cannot give itself."""

from collections.abc import Callable
from typing import Annotated

from netmesh.base import paths
from netmesh.base.cap_id import CapId
from netmesh.cli.options import InspectTarget, PinStorePath, argument
from netmesh.cli.plan import LocalPlan, Place
from netmesh.store.pins import PinStore

Capability = Annotated[str, argument("CAP_ID", "An id that a search shows, or SERVICE/TOOL.")]


def approve(
    cap_id: Capability, pin_store: PinStorePath = None, inspect_target: InspectTarget = False
) -> object:
    """Let MCP hosts call a capability.

    A running `mcp serve` follows the change. The provider's own policy still applies.
    """
    return _change(PinStore.approve, "approved", cap_id, pin_store, inspect_target)


def reject(
    cap_id: Capability, pin_store: PinStorePath = None, inspect_target: InspectTarget = False
) -> object:
    """Remove a pin, whether approved or pending."""
    return _change(PinStore.reject, "rejected", cap_id, pin_store, inspect_target)


def list_pins(pin_store: PinStorePath = None, inspect_target: InspectTarget = False) -> object:
    """List the approved and pending pins."""
    store = Place.chosen(pin_store, paths.pin_store())
    if inspect_target:
        return LocalPlan(store=store)
    return [{"cap_id": key, "state": state} for key, state in PinStore(store.path).read().items()]


def _change(
    change: Callable[[PinStore, CapId], bool],
    action: str,
    text: str,
    pin_store: str | None,
    inspect_target: bool,
) -> object:
    store = Place.chosen(pin_store, paths.pin_store())
    if inspect_target:
        return LocalPlan(store=store)
    from netmesh.contracts.names import published_id

    pins, cap_id = PinStore(store.path), CapId.parse(text)
    if str(cap_id) not in pins.read():
        cap_id = published_id(cap_id)
    changed = change(pins, cap_id)
    return {"cap_id": str(cap_id), "action": action, "changed": changed, "store": store.path}
