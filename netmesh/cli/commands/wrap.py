"""`net-mesh wrap` and `serve`: publish the tools of a stdio MCP server, or Python functions."""

import os
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from netmesh.base import ids, paths
from netmesh.base.errors import SdkError, UsageError
from netmesh.cli.access_options import AccessOptions
from netmesh.cli.invocation import Invocation
from netmesh.cli.joined import plan_joined
from netmesh.cli.options import RevocationStorePath, TargetOptions, argument, flag, option
from netmesh.cli.output import Output
from netmesh.cli.service_options import MetricsOptions
from netmesh.cli.target import plan_service

if TYPE_CHECKING:
    from netmesh.cli.runner import Session
    from netmesh.contracts.tool import Traits
    from netmesh.mcp.provider.service import NativeService, Rules, Service
    from netmesh.mcp.provider.shelf import Shelf
    from netmesh.node.mesh import Mesh
    from netmesh.rpc.access import Access


@dataclass(frozen=True)
class ServerOptions(AccessOptions):
    owner_root: Annotated[
        str | None,
        option("--owner-root", "ENTITY", "Also admit whoever holds a delegation from this root."),
    ] = None
    revocation_store: RevocationStorePath = None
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
    env_file: Annotated[
        list[str] | None, option("--env-file", "PATH", "Set the variables of this private file.")
    ] = None
    include: Annotated[
        list[str] | None, option("--include", "PATTERN", "Publish only the tools that match.")
    ] = None
    exclude: Annotated[
        list[str] | None, option("--exclude", "PATTERN", "Do not publish the tools that match.")
    ] = None
    call_timeout: Annotated[
        list[str] | None,
        option("--call-timeout", "[PATTERN=]DURATION", "Cancel a call that takes longer."),
    ] = None
    governed: Annotated[
        list[str] | None,
        option("--governed", "PATTERN", "Each call to these tools needs a Genesis decision."),
    ] = None
    disclose: Annotated[
        list[str] | None,
        option("--disclose", "ARGUMENT", "Show this argument of governed tools to the authority."),
    ] = None
    call_log: Annotated[
        str | None,
        option(
            "--call-log", "PATH", "Record calls here, or `off`. Default: where `mcp calls` looks."
        ),
    ] = None

    def root(self) -> bytes | None:
        if self.revocation_store is not None and self.owner_root is None:
            raise UsageError("--revocation-store applies to delegations, so it needs --owner-root")
        return None if self.owner_root is None else ids.parse_hex(self.owner_root, "--owner-root")

    def rules(self) -> "Rules":
        from netmesh.mcp.provider.service import Rules
        from netmesh.mcp.services_file import parse_timeout

        parts = [text.rpartition("=") for text in self.call_timeout or ()]
        limits = {pattern: parse_timeout(text, "--call-timeout") for pattern, _, text in parts}
        include, exclude = tuple(self.include or ["*"]), tuple(self.exclude or ())
        timeout = limits.pop("", None)
        governed, disclosed = tuple(self.governed or ()), tuple(self.disclose or ())
        return Rules(include, exclude, (), timeout, tuple(limits.items()), governed, disclosed)

    def variables(self) -> dict[str, str]:
        variables: dict[str, str] = {}
        for path in self.env_file or ():
            from netmesh.mcp.host_file import read_env_file

            variables |= read_env_file(paths.expand(path))
        return variables | dict(map(_variable, self.env or ()))


Listen = Annotated[bool, flag("--listen", "Start a first node instead of attaching to a peer.")]


def wrap(
    invocation: Invocation,
    name: Annotated[str, argument("NAME", "The server's name, as in `call NAME/TOOL`.")],
    command: Annotated[list[str], argument("-- COMMAND...", "The server and its arguments.")],
    options: ServerOptions,
    target: TargetOptions,
    metrics: MetricsOptions,
    listen: Listen = False,
    isolate: Annotated[bool, flag("--isolate", "Run a server of its own for each caller.")] = False,
    no_restart: Annotated[bool, flag("--no-restart", "Exit if the server fails.")] = False,
) -> object:
    """Publish the tools of a stdio MCP server on the mesh.

    Only this node's own identity, and those admitted by --allow or --allow-members, can find or
    call them. The command runs until it is stopped or the server exits cleanly. A server that
    fails is started again.
    """
    env = options.variables()

    def service(access: "Access", traits: "Traits") -> "Service":
        from netmesh.contracts.names import server_name
        from netmesh.mcp.provider.service import Service
        from netmesh.mcp.upstream.process import Command

        server, rules = Command(command, env), options.rules()
        return Service(server_name(name), server, access, traits, rules, isolate, not no_restart)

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
        from netmesh.mcp.provider.service import NativeService

        os.environ.update(options.variables())
        return NativeService(
            server_name(label), source, Path.cwd(), access, traits, options.rules()
        )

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
    env = options.variables()
    if options.credentialed and options.no_credentials:
        raise UsageError("give --credentialed or --no-credentials, not both")
    joined = plan_joined(invocation, target, metrics, listen=listen)
    plan = joined or plan_service(invocation, target, metrics, listen=listen)
    options.root()
    options.check(has_state=joined is not None)
    if options.governed and not joined:
        raise UsageError("--governed needs --joined, with a state directory that is enrolled")
    if target.inspect_target:
        return plan
    from netmesh.cli.runner import run
    from netmesh.contracts.names import server_name
    from netmesh.mcp.call_log import default_path

    call_log: Path | None = default_path(joined.directory if joined else None)
    if options.call_log is not None:
        call_log = None if options.call_log.lower() == "off" else paths.expand(options.call_log)
    wrapped = _Wrapped(
        label, make_service(options.access(), _traits(options, env)), options, call_log
    )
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
    admitted: ServerOptions
    call_log: Path | None


async def _serve(session: "Session", wrapped: _Wrapped, output: Output) -> None:
    from netmesh.mcp.hosting import observed, publisher_of
    from netmesh.mcp.upstream.process import describe_exit

    def started() -> None:
        session.started()
        output.event(_wrapped_event(session, wrapped, publisher.shelf.summary()))

    def report() -> list[dict[str, object]]:
        return [{"name": service.name} | publisher.health()]

    mesh, service = session.mesh, wrapped.service
    if root := wrapped.admitted.root():
        delegates = mesh.delegates_of(root, wrapped.admitted.revocation_store)
        service = service._replace(access=service.access | delegates)
    with observed(mesh, report, wrapped.call_log) as calls:
        publisher = publisher_of(mesh, service, calls, output.event)
        if session.peer:
            mesh.attach(session.peer)
        async with _drainable(mesh, service.name, publisher.shelf):
            status = await publisher.run(started)
    output.event({"event": "server_exited", "status": status})
    if status != 0:
        raise SdkError(f"the MCP server {describe_exit(status)}")


def _drainable(mesh: "Mesh", name: str, shelf: "Shelf") -> AbstractAsyncContextManager[None]:
    from netmesh.node.managed import ManagedMesh
    from netmesh.services.operations.lodging import Lodger

    if not isinstance(mesh, ManagedMesh):
        return nullcontext()
    hub = mesh.require_discovery().directory
    lodger = Lodger(name, shelf, hub, mesh.attachment, mesh.state.lodging_path)
    mesh.vitals.maintenance = lodger.maintenance
    return lodger.obeying()


def _wrapped_event(
    session: "Session", wrapped: _Wrapped, summary: dict[str, object]
) -> dict[str, object]:
    service = wrapped.service
    return {
        "event": "wrapped",
        "connection": session.connection,
        "name": wrapped.label,
        **({} if service.name == wrapped.label else {"service": service.name}),
        **summary,
        "visibility": "members" if service.access.public else "owner_only",
        "scope": "mesh" if service.access.public else "same_root_identity",
        **wrapped.admitted.report(),
        **({"delegation_root": root.hex()} if (root := wrapped.admitted.root()) else {}),
    }
