"""The one definition of each option that several commands share.

A dataclass here is an option group: a command gets all of its flags by taking one parameter of
that type. Values stay text until a plan parses them, so the parser never quotes a secret.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

import typer

from netmesh.base.errors import UsageError

FORMATS = ("json", "ndjson", "yaml", "table", "text")
LOG_FORMATS = ("text", "json")


def flag(name: str, help: str, *aliases: str) -> Any:
    """For `Annotated[bool, ...]`."""
    return typer.Option(name, *aliases, help=help)


def option(name: str, metavar: str, help: str, **settings: Any) -> Any:
    """An option with a value. On a list it repeats; `METAVAR...` also takes `--name a b c`."""
    return typer.Option(name, metavar=metavar, help=help, **settings)


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help)


def refused(name: str, reason: str, metavar: str | None = None) -> Any:
    """A flag of the Rust `net-mesh` that would do nothing here."""

    def refuse(ctx: typer.Context, value: object) -> object:
        if value not in (None, False) and not ctx.resilient_parsing:
            raise UsageError(f"{name} would have no effect, since {reason}; remove it")
        return value

    return typer.Option(name, metavar=metavar, help=f"Refused, since {reason}.", callback=refuse)


def _completing(names: tuple[str, ...]) -> Callable[[str], list[str]]:
    def complete(incomplete: str) -> list[str]:
        return [name for name in names if name.startswith(incomplete)]

    return complete


InspectTarget = Annotated[
    bool, flag("--inspect-target", "Print what the command would act on, and do nothing.")
]
InsecurePermissions = Annotated[
    bool, flag("--insecure-permissions", "Read the key file even if other users can.")
]
RefusedNode = Annotated[
    str | None, refused("--node", "this command starts no temporary supervisor", "ID")
]
PinStorePath = Annotated[
    str | None, option("--pin-store", "PATH", "The pin file. Default: this user's mcp-pins.json.")
]
RevocationStorePath = Annotated[
    str | None,
    option(
        "--revocation-store",
        "PATH",
        "The file of revocation floors. Default: this user's delegation-revocations.json.",
    ),
]


class OptionGroup:
    takes_timeout: ClassVar[bool] = False
    """Whether a command with this group runs under `--timeout`. Every other one refuses it."""


@dataclass(frozen=True)
class GlobalOptions(OptionGroup):
    """Every command has these, before or after its name."""

    config: Annotated[
        str | None, option("--config", "PATH", "The file of profiles. [env: NET_MESH_CONFIG]")
    ] = None
    profile: Annotated[
        str | None, option("--profile", "NAME", "The profile to use. [env: NET_MESH_PROFILE]")
    ] = None
    insecure_config_permissions: Annotated[
        bool,
        flag(
            "--insecure-config-permissions",
            "Read the config file even if other users can. "
            "[env: NET_MESH_INSECURE_CONFIG_PERMISSIONS]",
        ),
    ] = False
    output: Annotated[
        str | None,
        option(
            "--output",
            "FORMAT",
            f"One of {', '.join(FORMATS)}. Default: table on a terminal, else json.",
            autocompletion=_completing(FORMATS),
        ),
    ] = None
    quiet: Annotated[bool, flag("--quiet", "Log only errors.", "-q")] = False
    verbose: Annotated[
        int,
        typer.Option(
            "--verbose",
            "-v",
            count=True,
            show_default=False,
            help="Log more: -v info, -vv debug, -vvv trace. [env: NET_MESH_LOG]",
        ),
    ] = 0
    log_format: Annotated[
        str | None,
        option(
            "--log-format",
            "FORMAT",
            "Log as text (the default) or as json lines. [env: NET_MESH_LOG_FORMAT]",
            autocompletion=_completing(LOG_FORMATS),
        ),
    ] = None
    no_color: Annotated[bool, flag("--no-color", "Use no colour or style. [env: NO_COLOR]")] = False
    timeout: Annotated[
        str | None,
        option(
            "--timeout",
            "DURATION",
            "One deadline for a networked command, or for a service's start-up: 500ms, 1m30s.",
        ),
    ] = None


@dataclass(frozen=True)
class TargetOptions(OptionGroup):
    """Who this node is and which peer it attaches to. `netmesh.cli.target` resolves them."""

    takes_timeout: ClassVar[bool] = True

    joined: Annotated[
        str | None,
        option(
            "--joined",
            "DIR",
            "Run as the member whose state directory this is. "
            "Default, if no peer or PSK is given: the profile's own.",
        ),
    ] = None
    identity: Annotated[str | None, option("--identity", "PATH", "This node's identity file.")] = (
        None
    )
    node_addr: Annotated[
        str | None, option("--node-addr", "HOST:PORT", "The peer's address or host name, and port.")
    ] = None
    node_pubkey: Annotated[
        str | None, option("--node-pubkey", "HEX", "The peer's public Noise key.")
    ] = None
    node_id: Annotated[
        str | None, option("--node-id", "ID", "The peer's node id, in decimal or as 0x hex.")
    ] = None
    psk_hex: Annotated[
        str | None,
        option(
            "--psk-hex", "HEX", "The mesh's pre-shared key. Other users see it in the process list."
        ),
    ] = field(default=None, repr=False)
    psk_from: Annotated[
        str | None,
        option("--psk-from", "SOURCE", "Read the pre-shared key from file:PATH or from stdin."),
    ] = None
    bind: Annotated[
        str | None, option("--bind", "IP:PORT", "The local UDP address. Port 0 picks a free one.")
    ] = None
    delegation: Annotated[
        str | None, option("--delegation", "PATH", "Show providers this `identity delegate` file.")
    ] = None
    inspect_target: InspectTarget = False
