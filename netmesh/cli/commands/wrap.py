"""`net-mesh wrap` and `serve`: publish the tools of a stdio MCP server, or Python functions."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from netmesh.base import ids
from netmesh.base.errors import SdkError, UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.joined import plan_joined
from netmesh.cli.options import OptionGroup, TargetOptions, argument, flag, option
from netmesh.cli.output import Output
from netmesh.cli.service_options import MetricsOptions
from netmesh.cli.target import plan_service

if TYPE_CHECKING:
    from netmesh.cli.runner import Session
    from netmesh.contracts.tool import Traits
    from netmesh.mcp.native_publisher import NativePublisher, NativeService
    from netmesh.mcp.publisher import Publisher, Service
    from netmesh.rpc.access import Access


@dataclass(frozen=True)
class ServerOptions(OptionGroup):
    allow: Annotated[
        list[str] | None,
        option("--allow", "ORIGIN", "Also admit this entity_id of `member ls`, or origin hash."),
    ] = None
    allow_members: Annotated[
        bool, flag("--allow-members", "Admit every current member of the mesh.")
    ] = False
    env: Annotated[
        list[str] | None,
        option("--env", "KEY=VALUE", "Set a variable for the server, which inherits only a few."),
    ] = field(default=None, repr=False)
    credentialed: Annotated[
        bool, flag("--credentialed", "Tell consumers that the tools act with credentials.")
    ] = False
    no_credentials: Annotated[
        bool, flag("--no-credentials", "Tell consumers that they do not. Needs --force.")
    ] = False
    force: Annotated[bool, flag("--force", "Confirm --no-credentials.")] = False
    substitutable: Annotated[
        bool, flag("--substitutable", "Declare that any provider of these tools would do.")
    ] = False

    def variables(self) -> dict[str, str]:
        return dict(map(_variable, self.env or ()))


Listen = Annotated[bool, flag("--listen", "Start a first node instead of attaching to a peer.")]


def wrap(
    invocation: Invocation,
    name: Annotated[str, argument("NAME", "The server's name, as in `call NAME/TOOL`.")],
    command: Annotated[list[str], argument("-- COMMAND...", "The server and its arguments.")],
    options: ServerOptions,
    target: TargetOptions,
    metrics: MetricsOptions,
    listen: Listen = False,
) -> object:
    """Publish the tools of a stdio MCP server on the mesh.

    Only this node's own identity, and those admitted by --allow or --allow-members, can find or
    call them. The command runs until it is stopped or the server exits.
    """
    env = options.variables()

    def service(access: "Access", traits: "Traits") -> "Service":
        from netmesh.contracts.names import server_name
        from netmesh.mcp.process import Command
        from netmesh.mcp.publisher import Service

        return Service(server_name(name), Command(command, env), access, traits)

    return _publish(invocation, name, service, options, target, metrics, listen)


def serve(
    invocation: Invocation,
    source: Annotated[
        str, argument("MODULE:OBJECT", "A module or .py file, and what in it holds the tools.")
    ],
    options: ServerOptions,
    target: TargetOptions,
    metrics: MetricsOptions,
    name: Annotated[
        str | None, option("--name", "NAME", "As in `call NAME/TOOL`. Default: the module's name.")
    ] = None,
    listen: Listen = False,
) -> object:
    """Publish Python functions on the mesh as typed tools.

    OBJECT is a function, a list of them, or an object with methods marked @netmesh.tool. Without
    it, the module's marked functions are published. They are owner-only until --allow or
    --allow-members opens them.
    """
    label = name or source.partition(":")[0].strip().rpartition("/")[2].removesuffix(".py")

    def service(access: "Access", traits: "Traits") -> "NativeService":
        from netmesh.contracts.names import server_name
        from netmesh.mcp.native_publisher import NativeService

        os.environ.update(options.variables())
        return NativeService(server_name(label), source, Path.cwd(), access, traits)

    return _publish(invocation, label, service, options, target, metrics, listen)


def _publish(
    invocation: Invocation,
    label: str,
    make_service: Callable[["Access", "Traits"], "Service | NativeService"],
    options: ServerOptions,
    target: TargetOptions,
    metrics: MetricsOptions,
    listen: bool,
) -> object:
    allowed = [ids.parse_principal(text, "--allow") for text in options.allow or ()]
    env = options.variables()
    if options.credentialed and options.no_credentials:
        raise UsageError("give --credentialed or --no-credentials, not both")
    joined = plan_joined(invocation, target, metrics, listen=listen)
    plan = joined or plan_service(invocation, target, metrics, listen=listen)
    if target.inspect_target:
        return plan
    from netmesh.cli.runner import run
    from netmesh.contracts.names import server_name
    from netmesh.rpc.access import Access

    access = Access.PUBLIC if options.allow_members else Access.allow(*allowed)
    wrapped = _Wrapped(label, make_service(access, _traits(options, env)), allowed)
    return run(
        invocation,
        plan,
        lambda session: _serve(session, wrapped, invocation.output),
        endpoint=server_name(f"wrap.{wrapped.service.name}"),
    )


def _variable(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise UsageError("--env must be KEY=VALUE")  # Unquoted: it may be a bare secret.
    return key, value


def _traits(options: ServerOptions, env: dict[str, str]) -> "Traits":
    from netmesh.contracts.tool import Traits
    from netmesh.mcp.definitions import suggests_credentials

    if options.no_credentials and not options.force:
        raise SdkError("--no-credentials is a claim that nothing checks; confirm it with --force")
    credentialed = options.credentialed or suggests_credentials(env)
    return Traits(
        "none" if options.no_credentials else "credentialed" if credentialed else "unknown",
        "provider_equivalent" if options.substitutable else "provider_local",
    )


@dataclass(frozen=True)
class _Wrapped:
    label: str
    service: "Service | NativeService"
    allowed: list[int | bytes]


async def _serve(session: "Session", wrapped: _Wrapped, output: Output) -> None:
    from netmesh.mcp.hosting import publisher_of
    from netmesh.mcp.process import describe_exit
    from netmesh.mcp.publisher import Change

    def report(change: Change) -> None:
        output.event({"event": "tools_changed", **change._asdict()})

    mesh, service = session.mesh, wrapped.service
    publisher = publisher_of(mesh, service)
    if session.peer:
        mesh.attach(session.peer)
    async with publisher.running(report) as server:
        session.started()
        output.event(_wrapped_event(session, wrapped, publisher))
        status = await server.wait()
    output.event({"event": "server_exited", "status": status})
    if status != 0:
        raise SdkError(f"the MCP server {describe_exit(status)}")


def _wrapped_event(
    session: "Session", wrapped: _Wrapped, publisher: "Publisher | NativePublisher"
) -> dict[str, object]:
    mesh, service = session.mesh, wrapped.service
    origins = (ids.origin_hash(one) if isinstance(one, bytes) else one for one in wrapped.allowed)
    return {
        "event": "wrapped",
        "connection": {
            "bind": str(mesh.contact.address),
            "node_id": ids.format_id(mesh.contact.node_id),
            "node_pubkey": mesh.contact.noise_key.hex(),
            "origin_hash": ids.format_id(mesh.identity.origin_hash),
        },
        "name": wrapped.label,
        **({} if service.name == wrapped.label else {"service": service.name}),
        "tools": publisher.tools,
        "skipped": publisher.skipped,
        "visibility": "members" if service.access.public else "owner_only",
        "scope": "mesh" if service.access.public else "same_root_identity",
        "allowed_origins": list(dict.fromkeys(origins)),
    }
