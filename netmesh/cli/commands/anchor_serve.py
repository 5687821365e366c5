"""`net-mesh anchor serve`: a gateway for browsers."""

from dataclasses import replace
from typing import Annotated

from netmesh.base.errors import UsageError
from netmesh.base.extras import require_extra
from netmesh.cli.anchor_plan import DoorOptions, SocketOptions, plan_anchor
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import TargetOptions, option
from netmesh.cli.service_options import MetricsOptions, StateOptions
from netmesh.cli.tls_options import TlsOptions


def serve(
    invocation: Invocation,
    sockets: SocketOptions,
    tls: TlsOptions,
    door: DoorOptions,
    target: TargetOptions,
    state: StateOptions,
    metrics: MetricsOptions,
    psk_file: Annotated[
        str | None, option("--psk-file", "PATH", "Short for --psk-from file:PATH.")
    ] = None,
) -> object:
    """Let web pages find and call the tools that their credentials name.

    Providers admit them with --allow-anchor and the entity id that this prints. Spent credentials
    are kept in --state-dir, or else in the directory of --joined. With neither, the anchor has a
    new identity at each start, so no credential outlives it.
    """
    if psk_file is not None:
        if target.psk_from is not None:
            raise UsageError("give --psk-file or --psk-from, not both")
        target = replace(target, psk_from=f"file:{psk_file}")
    state_dir = None if state.state_dir is None else state.directory(invocation)
    plan = plan_anchor(invocation, target, metrics, sockets, door, tls, state_dir)
    if target.inspect_target:
        return plan
    require_extra("anchor", "aiohttp", "aiortc", "acme")
    from netmesh.cli.anchor_run import run_anchor

    run_anchor(invocation, plan)
    return None
