"""`net-mesh forwarding`: which of this user's secrets go to which providers, as HTTP headers."""

import logging
import sys
from typing import Annotated

from netmesh.base.errors import UsageError
from netmesh.cli.options import InspectTarget, argument, flag, option
from netmesh.cli.plan import LocalPlan, Place
from netmesh.store.forwarding import COOKIES, ForwardingStore, Grant, default_path, parse_ref

log = logging.getLogger(__name__)

Ref = Annotated[str, argument("REF_NAME", "A label for the secret, such as github-token.")]
StorePath = Annotated[
    str | None,
    option(
        "--store",
        "PATH",
        "The policy file. Default: this user's forwarding.json. [env: NET_MESH_FORWARDING_STORE]",
    ),
]


def enable(store: StorePath = None, inspect_target: InspectTarget = False) -> object:
    """Put the grants in force."""
    return _switch(True, Place.chosen(store, default_path()), inspect_target)


def disable(store: StorePath = None, inspect_target: InspectTarget = False) -> object:
    """Forward nothing from the next call on. The grants are kept."""
    return _switch(False, Place.chosen(store, default_path()), inspect_target)


def allow(
    ref_name: Ref,
    header: Annotated[str, option("--header", "HEADER", "The header that carries the secret.")],
    provider: Annotated[
        list[str] | None,
        option("--provider", "ID", "A node id, an entity id or org:ID that may receive it."),
    ] = None,
    any_provider: Annotated[
        bool, flag("--any-provider", "Always refused: a secret goes only to named providers.")
    ] = False,
    capability: Annotated[
        list[str] | None,
        option("--capability", "GLOB", "A pattern of TOOL or SERVER/TOOL that it may go with."),
    ] = None,
    purpose: Annotated[str | None, option("--purpose", "PURPOSE", "A note for the audit.")] = None,
    force: Annotated[bool, flag("--force", "Confirm that a cookie is to be forwarded.")] = False,
    store: StorePath = None,
    inspect_target: InspectTarget = False,
) -> object:
    """Say where a secret may go, in place of what was said before. `set-value` gives its value."""
    place = Place.chosen(store, default_path())
    if inspect_target:
        return LocalPlan(store=place)
    from netmesh.contracts.forwarding import forwardable_name
    from netmesh.mcp.forwarder import parse_provider

    grant = Grant(
        parse_ref(ref_name), forwardable_name(header), provider or [], capability or [], purpose
    )
    if any_provider:
        raise UsageError("a secret cannot go to any provider; name each one with --provider")
    if grant.header in COOKIES and not force:
        raise UsageError("a cookie can act as you in every way; pass --force to forward one")
    ForwardingStore(place.path).allow(grant)
    for each in grant.providers:
        if parse_provider(each) is None:
            log.warning("%r matches no provider: give a node id, an entity id or org:ID", each)
    if not (provider and capability):
        log.warning("%s goes nowhere without both a --provider and a --capability", ref_name)
    return {"action": "allowed", "ref_name": ref_name, "changed": True, "store": place.path}


def remove(
    ref_name: Ref,
    with_value: Annotated[bool, flag("--with-value", "Also delete the stored value.")] = False,
    store: StorePath = None,
    inspect_target: InspectTarget = False,
) -> object:
    """Remove a secret's grant."""
    place = Place.chosen(store, default_path())
    if inspect_target:
        return LocalPlan(store=place)
    changed = ForwardingStore(place.path).remove(parse_ref(ref_name) if with_value else ref_name)
    if with_value:
        from netmesh.store import forwarded_values

        changed |= forwarded_values.delete(ref_name)
    return {"action": "removed", "ref_name": ref_name, "changed": changed, "store": place.path}


def audit(store: StorePath = None, inspect_target: InspectTarget = False) -> object:
    """List the grants, and whether they are in force. No value is read."""
    place = Place.chosen(store, default_path())
    if inspect_target:
        return LocalPlan(store=place)
    policy = ForwardingStore(place.path).read()
    return {
        "enabled": policy.enabled,
        "secret_grants": [_row("secret", each) for each in policy.secrets],
        "plain_grants": [_row("plain", each) for each in policy.plain],
    }


def set_value(
    ref_name: Ref,
    file: Annotated[
        bool, flag("--file", "Keep it in a file of mode 600, where there is no keyring.")
    ] = False,
    inspect_target: InspectTarget = False,
) -> object:
    """Read a header's whole value from stdin, and keep it in the OS keyring."""
    from netmesh.contracts.forwarding import MAX_VALUE
    from netmesh.store import forwarded_values as values

    path = str(values.own_file(parse_ref(ref_name)))
    entry = {"keychain_service": values.KEYRING_SERVICE, "keychain_account": ref_name}
    if inspect_target:
        source = Place("", "stdin")
        return LocalPlan(source, Place(path, "flag")) if file else LocalPlan(source, details=entry)
    if sys.stdin and sys.stdin.isatty():
        from getpass import getpass

        typed = getpass(f"Value of {ref_name}: ").encode(errors="replace")
    else:
        typed = sys.stdin.buffer.read(2 * MAX_VALUE) if sys.stdin else b""
    values.save(ref_name, values.parse_value(typed), in_file=file)
    return {"action": "value_set", "ref_name": ref_name} | ({"path": path} if file else entry)


def _switch(enabled: bool, place: Place, inspect_target: bool) -> object:
    if inspect_target:
        return LocalPlan(store=place)
    changed = ForwardingStore(place.path).switch(enabled)
    return {"action": "enabled" if enabled else "disabled", "changed": changed, "store": place.path}


def _row(kind: str, grant: Grant) -> dict[str, object]:
    named = grant.providers
    return {
        "kind": kind,
        "ref_name": grant.ref,
        "header": grant.header,
        "providers": named if isinstance(named, str) else ",".join(named or ["(none)"]),
        "capabilities": grant.capabilities,
        "purpose": grant.purpose,
    }
