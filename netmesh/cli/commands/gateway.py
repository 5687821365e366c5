"""`net-mesh gateway`: what a node forwards between subnets."""

from typing import Annotated

from netmesh.base.errors import UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import argument, flag, option
from netmesh.cli.output import notice
from netmesh.cli.reads import ReadOptions, read
from netmesh.cli.service_options import StateOptions

_UNUSED = "Refused: the rule is set on the node that runs on the state directory."


def export(
    invocation: Invocation,
    channel: Annotated[str, argument("CHANNEL", "The channel's name or canonical hash.")],
    state: StateOptions,
    targets: Annotated[
        list[str] | None, argument("TARGETS...", "Subnets, such as 3.7, each with its subtree.")
    ] = None,
    remove: Annotated[bool, flag("--remove", "Remove the channel's rule.")] = False,
    identity: Annotated[str | None, option("--identity", "PATH", _UNUSED)] = None,
    node: Annotated[str | None, option("--node", "ID", _UNUSED)] = None,
) -> object:
    """Set the subnets that an exported channel reaches, in place of those set before."""
    from netmesh.authority.channel import parse_channel
    from netmesh.authority.subnet import format_scope, parse_scope

    channel, scopes = parse_channel(channel), [format_scope(parse_scope(t)) for t in targets or ()]
    if remove == bool(scopes):
        raise UsageError("give either the subnets to export to, or --remove")
    if identity is not None or node is not None:
        raise UsageError(
            "--identity and --node describe a temporary node, which forwards nothing; "
            "name a running one with --state-dir"
        )
    rule = state.control(invocation).ask("gateway_export", channel=channel, targets=scopes)
    if scopes and not rule["exports_from"]:
        notice("The rule is stored, but forwards nothing until this node holds the export right.")
    return rule


def exports(invocation: Invocation, source: ReadOptions) -> object:
    """List a node's export rules."""
    return read(invocation, source, lambda control: control.ask("gateway_exports"), lambda _: [])


def stats(invocation: Invocation, source: ReadOptions) -> object:
    """Count the messages that a node has forwarded between subnets, and those it held back."""
    none: dict[str, object] = {
        "gateway_installed": False,
        "local_subnet": None,
        "forwarded": 0,
        "dropped": 0,
        "peer_subnet_count": 0,
        "peer_subnets": [],
        "export_rules": 0,
    }
    return read(invocation, source, lambda control: control.ask("gateway_stats"), lambda _: none)
