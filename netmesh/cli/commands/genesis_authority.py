"""`net-mesh genesis authority`: the Genesis core's Network Authority."""

import os
import signal
import sys
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

from netmesh.base import files, paths
from netmesh.base.address import HostPort
from netmesh.base.errors import UsageError
from netmesh.cli.authority_options import DEFAULT_BIND, AuthorityOptions, SetupOptions, count
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import option
from netmesh.cli.output import Output
from netmesh.cli.plan import STDOUT, LocalPlan, Place
from netmesh.cli.service_options import MetricsOptions
from netmesh.genesis.extra import require_genesis

if TYPE_CHECKING:
    import ssl

    from netmesh.genesis.authority.bootstrap import Setup
    from netmesh.genesis.authority.core import Core


def init(authority: AuthorityOptions, options: SetupOptions) -> object:
    """Do an authority's first boot, without serving. If that is done, only check it.

    The root key and the operator's key go to --bootstrap-out, which `serve` never needs. The
    database is SQLite, or the PostgreSQL of DATABASE_URL.
    """
    options.check(bind := HostPort.parse(DEFAULT_BIND))
    if authority.inspect_target:
        return _plan(authority, options)
    require_genesis()
    return _prepare(authority.core(**options.environment), options.setup(bind), options)


def serve(
    invocation: Invocation,
    authority: AuthorityOptions,
    options: SetupOptions,
    metrics: MetricsOptions,
    bind: Annotated[str, option("--bind", "IP:PORT", "The address to serve.")] = DEFAULT_BIND,
    workers: Annotated[str, option("--workers", "N", "Processes that serve.")] = "1",
) -> object:
    """Run a Network Authority. With --bootstrap-out, first boot is unattended.

    A restart makes no keys, and it refuses to start if the database is lost. The database is
    SQLite, or the PostgreSQL of DATABASE_URL.
    """
    from netmesh.cli.profiles import parse_bind

    options.check(address := parse_bind(bind, "--bind"))
    processes, monitor = count(workers, "--workers", 64), metrics.address()
    if authority.inspect_target:
        return _plan(authority, options, listen=str(address))
    require_genesis()
    with suppress(KeyboardInterrupt):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])  # The images hold it.
        _serve(authority, options, address, monitor, processes, invocation.output)
    return None


def backup(
    authority: AuthorityOptions,
    out: Annotated[str, option("--out", "PATH", "A new file, or - for stdout.")],
) -> object:
    """Copy an authority's keys and database into one file, even while it serves.

    The file holds the signing key, so keep it as you would that key.
    """
    if authority.inspect_target:
        destination = STDOUT if out == "-" else Place(out, "flag")
        return LocalPlan(destination=destination, store=authority.store, details=_kind(authority))
    require_genesis()
    from netmesh.genesis.authority.backup import backed_up

    path = paths.expand(out)
    if out == "-" and sys.stdout.isatty():
        raise UsageError("a backup is binary and holds the signing key; redirect stdout to a file")
    if out != "-" and os.path.lexists(path):
        raise UsageError(f"{path} exists, and a backup replaces nothing; choose a new name")
    with backed_up(authority.core()) as (pieces, summary):
        if out == "-":
            sys.stdout.buffer.writelines(pieces)
            sys.stdout.buffer.flush()
            return None
        files.write(path, pieces, replace=False)
    return {"backup": str(path), **summary}


def restore(
    authority: AuthorityOptions,
    source: Annotated[str, option("--from", "PATH", "A backup, or - for stdin.")],
) -> object:
    """Bring an authority back from a backup, into an empty database.

    Whatever was revoked after the backup is valid again, until you revoke it once more.
    """
    if authority.inspect_target:
        return LocalPlan(Place(source, "flag"), store=authority.store, details=_kind(authority))
    require_genesis()
    from netmesh.genesis.authority import backup

    core = authority.core()
    with sys.stdin.buffer if source == "-" else files.open_regular(paths.expand(source)) as file:
        summary = backup.restore(core, file, "stdin" if source == "-" else source)
    return {"state_dir": str(core.state.path), **summary}


def _kind(authority: AuthorityOptions) -> dict[str, str]:
    return {"database": authority.database}


def _plan(authority: AuthorityOptions, options: SetupOptions, **details: str) -> LocalPlan:
    tls = "none" if options.plain_http else "files" if options.tls_cert else "own"
    return LocalPlan(
        source=Place(options.genesis, "flag") if options.genesis else None,
        destination=Place(options.bootstrap_out, "flag") if options.bootstrap_out else None,
        store=authority.store,
        details={**details, "tls": tls, **_kind(authority)},
    )


def _prepare(core: "Core", setup: "Setup", options: SetupOptions) -> dict[str, object]:
    from netmesh.genesis.authority.bootstrap import prepare, read_genesis
    from netmesh.genesis.authority.tls import check_name

    is_first = prepare(core, setup)
    if options.url and setup.serves_own_certificate:
        check_name(core.state.tls, setup.host)
    block = read_genesis(core.state.genesis)
    return {
        "network": block.network_name,
        "root_public_key": block.root_public_key,
        "authority_public_key": block.network_authority.public_key,
        "state_dir": str(core.state.path),
        "first_boot": is_first,
        "mcp_config": str(setup.out / "mcp.json") if is_first and setup.out else None,
    }


def _serve(
    authority: AuthorityOptions,
    options: SetupOptions,
    address: HostPort,
    monitor: HostPort | None,
    workers: int,
    output: Output,
) -> None:
    from netmesh.base.listener import bind_tcp
    from netmesh.genesis.authority import server, tls

    # Whatever can fail comes before first boot, which writes the address down.
    core = authority.core(**options.environment)
    context: ssl.SSLContext | None = None
    if options.tls_cert and options.tls_key:
        context = tls.server_context(paths.expand(options.tls_cert), paths.expand(options.tls_key))
    public, address = bind_tcp(address, "the address")
    watched, monitor = bind_tcp(monitor, "the metrics address") if monitor else (None, None)
    setup = options.setup(address)
    ready: dict[str, object] = {"event": "ready", "url": setup.url, "bind": str(address)}
    ready |= _prepare(core, setup, options)
    if monitor:
        ready["metrics"] = str(monitor)
    if not (context or options.plain_http):
        context = tls.server_context(core.state.tls, core.state.tls)
    load = partial(core.application, core.state.read())
    on_ready, on_stop = (partial(output.event, each) for each in (ready, {"event": "stopped"}))
    server.run(server.Site(load, public, context, watched, workers, on_ready, on_stop))
