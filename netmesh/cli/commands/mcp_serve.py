"""`net-mesh mcp serve`: the mesh as one stdio MCP server."""

from typing import Annotated

from netmesh.base import paths
from netmesh.base.cap_id import CapId
from netmesh.base.errors import NetMeshError
from netmesh.cli.invocation import Invocation
from netmesh.cli.joined import plan_joined
from netmesh.cli.options import PinStorePath, TargetOptions, option
from netmesh.cli.plan import Place
from netmesh.cli.service_options import MetricsOptions
from netmesh.cli.target import plan_service


def serve(
    invocation: Invocation,
    target: TargetOptions,
    metrics: MetricsOptions,
    allow_capability: Annotated[
        list[str] | None,
        option("--allow-capability", "CAP_ID", "Consent to this capability for this run only."),
    ] = None,
    pin_store: PinStorePath = None,
) -> object:
    """Offer the mesh's capabilities to an MCP host on stdin and stdout.

    A model can search and describe freely. It can call only what is approved with `mcp pin approve`
    or named with --allow-capability, and only if the provider admits this identity.
    """
    allowed = [CapId.parse(text) for text in allow_capability or ()]
    joined = plan_joined(invocation, target, metrics)
    plan = joined or plan_service(invocation, target, metrics, no_target=NetMeshError)
    if target.inspect_target:
        return plan
    from netmesh.cli.consumer import open_client
    from netmesh.cli.runner import Session, run
    from netmesh.mcp.consent import Consent, Home
    from netmesh.mcp.stdio import serve_stdio
    from netmesh.mcp.toolbox import Toolbox
    from netmesh.store.pins import PinStore

    pins = PinStore(Place.chosen(pin_store, paths.pin_store()).path)
    consent = Consent(pins, allowed, Home(joined.issuer, joined.directory) if joined else None)

    async def body(session: Session) -> None:
        async with open_client(session) as client:
            session.started()
            await serve_stdio(Toolbox(client, consent))

    return run(invocation, plan, body)
