"""`net-mesh mcp serve`: the mesh as one MCP server, on stdio or HTTP."""

from dataclasses import dataclass
from typing import Annotated

from netmesh.base import paths
from netmesh.base.cap_id import CapId
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.joined import plan_joined
from netmesh.cli.options import OptionGroup, PinStorePath, TargetOptions, flag, option
from netmesh.cli.plan import Place
from netmesh.cli.service_options import MetricsOptions
from netmesh.cli.target import plan_service

TokenFile = Annotated[
    str | None,
    option("--token-file", "PATH", "The bearer token for --http. Default: one made for this user."),
]


@dataclass(frozen=True)
class HttpOptions(OptionGroup):
    http: Annotated[
        str | None,
        option("--http", "ADDR", "Serve Streamable HTTP at HOST:PORT, or at a PORT on loopback."),
    ] = None
    token_file: TokenFile = None
    allow_host: Annotated[
        list[str] | None, option("--allow-host", "NAME", "Accept this name in the Host header.")
    ] = None
    allow_origin: Annotated[
        list[str] | None, option("--allow-origin", "ORIGIN", "Accept this Origin header.")
    ] = None


def serve(
    invocation: Invocation,
    target: TargetOptions,
    metrics: MetricsOptions,
    web: HttpOptions,
    allow_capability: Annotated[
        list[str] | None,
        option("--allow-capability", "CAP_ID", "Consent to this capability for this run only."),
    ] = None,
    allow_sampling: Annotated[
        list[str] | None,
        option("--allow-sampling", "SERVER", "Let this server, or `*`, use the host's model."),
    ] = None,
    allow_roots: Annotated[
        list[str] | None,
        option("--allow-roots", "SERVER", "Let this server, or `*`, see the host's roots."),
    ] = None,
    verbatim_schemas: Annotated[
        bool, flag("--verbatim-schemas", "List schemas as servers wrote them, without adapting.")
    ] = False,
    trust_equivalent_providers: Annotated[
        bool,
        flag(
            "--trust-equivalent-providers",
            "Spread calls over approved providers of an equal tool that is --substitutable.",
        ),
    ] = False,
    pin_store: PinStorePath = None,
) -> object:
    """Offer the mesh's capabilities to an MCP host, on stdin and stdout or over HTTP.

    A model can search and describe freely. It can call only what is approved with `mcp pin approve`
    or named with --allow-capability, and only if the provider admits this identity.
    """
    allowed = [CapId.parse(text) for text in allow_capability or ()]
    if web.http is None and web != HttpOptions():
        raise UsageError("--token-file, --allow-host and --allow-origin need --http")
    joined = plan_joined(invocation, target, metrics)
    plan = joined or plan_service(invocation, target, metrics, no_target=NetMeshError)
    if target.inspect_target:
        return plan
    from netmesh.cli.consumer import open_client
    from netmesh.cli.runner import Session, run
    from netmesh.mcp.consent import Consent, Home
    from netmesh.mcp.front.exchange import Trust
    from netmesh.mcp.front.stdio import serve_stdio
    from netmesh.mcp.front.storefront import Storefront
    from netmesh.store.pins import PinStore

    pins = PinStore(Place.chosen(pin_store, paths.pin_store()).path)
    consent = Consent(pins, allowed, Home(joined.issuer, joined.directory) if joined else None)
    trust = Trust(_servers(allow_sampling), _servers(allow_roots))
    if web.http is not None:
        from netmesh.mcp.front import doorman, http_server

        address, file = doorman.parse_address(web.http), doorman.token_file(web.token_file)
        hosts = [address.host, *(web.allow_host or ())]
        guard = doorman.Doorman(doorman.read_token(file), hosts, web.allow_origin or ())

    async def body(session: Session) -> None:
        async with open_client(session) as client:
            storefront = Storefront(
                client,
                consent,
                trust,
                verbatim=verbatim_schemas,
                failover=trust_equivalent_providers,
            )
            if web.http is None:
                session.started()
                await serve_stdio(storefront)
                return
            async with http_server.serve_http(storefront, address, guard) as bound:
                session.started()
                url = f"http://{bound}{doorman.PATH}"
                invocation.output.event({"event": "listening", "url": url, "token_file": str(file)})
                await session.mesh.until_ended()

    return run(invocation, plan, body)


def _servers(names: list[str] | None) -> frozenset[str]:
    return frozenset(
        str(CapId.parse(name.lower())) if "/" in name else name.strip().lower()
        for name in names or ()
    )
