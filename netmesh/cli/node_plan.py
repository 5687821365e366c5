"""The plan of `net-mesh up`: its flags and the state directory, resolved before any effect."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from netmesh.base import ids, paths
from netmesh.base.address import HostPort
from netmesh.base.errors import UsageError
from netmesh.cli.access_options import parse_access
from netmesh.cli.delegations import AuthorityOptions
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import OptionGroup, flag, option
from netmesh.cli.service_options import MetricsOptions
from netmesh.cli.tokens import token_path
from netmesh.cli.transfer_options import node_store
from netmesh.cli.values import parse_seconds, parse_unsigned

if TYPE_CHECKING:
    from netmesh.authority.relations import Delegations
    from netmesh.cli.psk import PskSource
    from netmesh.rpc.access import Access
    from netmesh.services.operations.model import Settings
    from netmesh.store.state_dir import StateDir

Role = Literal["operator", "device", "plain"]

IssuerPath = Annotated[
    str | None,
    option("--issuer-identity", "PATH", "The key that signs invitations. Default: the node's own."),
]
LedgerPath = Annotated[
    str | None,
    option("--ledger", "DIR", "Where members are recorded. Default: in the state directory."),
]
MemberName = Annotated[
    str | None,
    option("--name", "NAME", "The name to join under, unique on the mesh. Default: the host's."),
]

_ROLES_OF_FLAG: dict[str, tuple[Role, ...]] = {
    **dict.fromkeys(
        ("psk_from", "operator", "ice_threshold", "ice_cooldown"), ("operator", "plain")
    ),
    "public_addr": ("operator", "device"),
    "relay": ("operator", "device"),
    **dict.fromkeys(
        ("issuer_identity", "ledger", "domain_name", "membership_ttl", "no_relay"), ("operator",)
    ),
}
_MAX_RELAYS = 8
_SHORTEST_MEMBERSHIP = 3


@dataclass(frozen=True)
class UpOptions(OptionGroup):
    bind: Annotated[
        str | None,
        option("--bind", "IP:PORT", "The local address. Default: 0.0.0.0, on the last port used."),
    ] = None
    psk_from: Annotated[
        str | None,
        option("--psk-from", "SOURCE", "For this run, take the PSK from file:PATH or from stdin."),
    ] = None
    identity: Annotated[
        str | None, option("--identity", "PATH", "The node's key. Default: the directory's own.")
    ] = None
    enroll: Annotated[bool, flag("--enroll", "Be the operator, and admit devices.")] = False
    public_addr: Annotated[
        str | None,
        option("--public-addr", "HOST:PORT", "Where others reach this node, if not at its bind."),
    ] = None
    relay: Annotated[
        list[str] | None,
        option("--relay", "HOST:PORT", "A relay; repeatable. Members get their operator's."),
    ] = None
    no_relay: Annotated[bool, flag("--no-relay", "Name no relay. This is the default.")] = False
    port_mapping: Annotated[
        bool, flag("--port-mapping", "Ask the router to forward this node's port.")
    ] = False
    no_port_mapping: Annotated[
        bool, flag("--no-port-mapping", "Ask nothing of the router. This is the default.")
    ] = False
    issuer_identity: IssuerPath = None
    ledger: LedgerPath = None
    domain_name: Annotated[
        str | None,
        option("--domain-name", "NAME", "The mesh's name in invitations. Default: the profile's."),
    ] = None
    membership_ttl: Annotated[
        str | None,
        option("--membership-ttl", "DURATION", "How long a membership lasts. Default: 1d."),
    ] = None
    join_from: Annotated[
        str | None,
        option("--join-from", "file:PATH", "Join with this token, unless joined already."),
    ] = None
    name: MemberName = None
    services: Annotated[
        str | None, option("--services", "FILE", "Publish the servers of this mcpServers JSON.")
    ] = None
    operator: Annotated[
        list[str] | None,
        option("--operator", "ENTITY", "Another operator's entity_id, or `none`. Remembered."),
    ] = None
    ice_threshold: Annotated[
        str | None,
        option("--ice-threshold", "N", "How many sign an `ice` commit. Remembered; at first 1."),
    ] = None
    ice_cooldown: Annotated[
        str | None,
        option("--ice-cooldown", "DURATION", "The pause after `ice`. Remembered; at first 5m."),
    ] = None
    aggregators: Annotated[
        str | None,
        option("--aggregators", "FILE", "Host the aggregator groups and templates of this TOML."),
    ] = None
    store_allow: Annotated[
        list[str] | None,
        option("--store-allow", "ORIGIN", "Let this entity_id receive from the node's store."),
    ] = None
    store_allow_members: Annotated[
        bool, flag("--store-allow-members", "Let every member receive from the node's store.")
    ] = False


@dataclass(frozen=True)
class NodePlan:
    state: "StateDir"
    role: Role
    enrolling: bool
    bind: HostPort | None
    psk: "PskSource | None"
    identity: Path | None
    issuer: Path | None
    ledger: Path | None
    domain_name: str
    membership_life: int
    public_addr: HostPort | None
    relays: tuple[HostPort, ...]
    port_mapping: bool
    token: Path | None
    name: str | None
    services: Path | None
    aggregators: Path | None
    metrics: HostPort | None
    store: Path
    store_access: "Access"
    delegations: "Delegations"
    freshness: dict[str, int | None]
    settings: "Settings"


def plan_node(
    invocation: Invocation,
    directory: Path,
    options: UpOptions,
    authority: AuthorityOptions,
    metrics: MetricsOptions,
) -> NodePlan:
    from netmesh.authority.invitation import parse_member_name
    from netmesh.cli.profiles import parse_bind, parse_peer_address
    from netmesh.cli.psk import choose_psk
    from netmesh.store.state_dir import StateDir

    _refuse_conflicts(options)
    state = StateDir(directory)
    role = _role(state, options)
    for key, roles in _ROLES_OF_FLAG.items():
        if role not in roles and getattr(options, key) not in (None, False, []):
            kind = "a joined device" if role == "device" else "a node without --enroll"
            raise UsageError(f"--{key.replace('_', '-')} does not apply to {kind}")
    relays = [parse_peer_address(each, "--relay") for each in options.relay or ()]
    if len(relays) > _MAX_RELAYS:
        raise UsageError(f"a node can have at most {_MAX_RELAYS} relays")
    bind, public, psk, name = options.bind, options.public_addr, options.psk_from, options.name
    identity = options.identity
    if identity is None and role != "device" and state.standing.read() is None:
        identity = invocation.profile.identity
    return NodePlan(
        state,
        role,
        options.enroll,
        invocation.profile.bind if bind is None else parse_bind(bind, "--bind"),
        None if psk is None else choose_psk(invocation, None, psk),
        optional_path(identity),
        optional_path(options.issuer_identity),
        optional_path(options.ledger),
        _domain_name(options.domain_name) or invocation.profile_name,
        _membership_life(options.membership_ttl),
        None if public is None else parse_peer_address(public, "--public-addr"),
        tuple(dict.fromkeys(relays)),
        options.port_mapping,
        _token_file(options.join_from),
        None if name is None else parse_member_name(name),
        optional_path(options.services),
        optional_path(options.aggregators),
        metrics.address(),
        node_store(state.path),
        parse_access(options.store_allow, options.store_allow_members, "--store-allow"),
        authority.delegations(role == "operator"),
        authority.freshness(),
        _settings(options),
    )


def optional_path(text: str | None) -> Path | None:
    return None if text is None else paths.expand(text)


def _refuse_conflicts(options: UpOptions) -> None:
    joins = options.join_from is not None
    for conflict, flags in (
        (options.enroll and joins, "--enroll or --join-from"),
        (options.relay and options.no_relay, "--relay or --no-relay"),
        (options.port_mapping and options.no_port_mapping, "--port-mapping or --no-port-mapping"),
    ):
        if conflict:
            raise UsageError(f"give {flags}, not both")
    if options.name is not None and not joins:
        raise UsageError("--name needs --join-from: a device is named when it joins")


def _role(state: "StateDir", options: UpOptions) -> Role:
    from netmesh.node.enrollment import is_operators

    if options.enroll or is_operators(state):
        if options.join_from is not None:
            raise UsageError(f"{state.path} is an operator's; join with another --state-dir")
        return "operator"
    return "device" if options.join_from is not None or state.standing.read() else "plain"


def _settings(options: UpOptions) -> "Settings":
    from netmesh.services.operations.model import Settings
    from netmesh.services.operations.proposal import MAX_OPERATORS

    named = [each for text in options.operator or () for each in text.split(",")]
    keys = [] if [each.strip().lower() for each in named] == ["none"] else named
    operators = frozenset(ids.parse_hex(each, "--operator, an entity_id,") for each in keys)
    if len(operators) >= MAX_OPERATORS:
        raise UsageError(f"a mesh can have at most {MAX_OPERATORS} operators")
    count, pause = options.ice_threshold, options.ice_cooldown
    threshold = None if count is None else parse_unsigned(count, "--ice-threshold")
    if threshold == 0:
        raise UsageError("--ice-threshold must be at least 1")
    cooldown = None if pause is None else 1000 * parse_seconds(pause, "--ice-cooldown")
    return Settings(operators if named else None, threshold, cooldown)


def _token_file(source: str | None) -> Path | None:
    if source is None:
        return None
    if path := token_path(source):
        return path
    raise UsageError("--join-from must be file:PATH, a file that holds the token")


def _domain_name(text: str | None) -> str | None:
    if text is not None and not re.fullmatch(r"\w[\w .:@/-]{0,62}", text.strip()):
        raise UsageError("--domain-name must be 1 to 63 letters, digits, spaces or any of ._:@/-")
    return text and text.strip()


def _membership_life(text: str | None) -> int:
    from netmesh.node.operator import MEMBERSHIP_LIFE

    life = MEMBERSHIP_LIFE if text is None else parse_seconds(text, "--membership-ttl")
    if life < _SHORTEST_MEMBERSHIP:
        raise UsageError(f"--membership-ttl must be at least {_SHORTEST_MEMBERSHIP}s")
    return life
