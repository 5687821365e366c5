"""The plan of a networked command: its identity, its socket, and the peer that it attaches to.

Each setting comes from its flag, else from the profile, else from a default.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from netmesh.base import ids
from netmesh.base.address import HostPort
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import TargetOptions
from netmesh.cli.plan import Plan, Signer, common_report
from netmesh.cli.profiles import parse_bind, parse_peer_address
from netmesh.cli.psk import PskSource, choose_psk
from netmesh.cli.service_options import MetricsOptions
from netmesh.crypto.identity import Identity
from netmesh.store.identity_file import load_identity

T = TypeVar("T")

_PEER_KEYS = ("node_addr", "node_pubkey", "node_id")
_PSK_SOURCES = "--psk-from, --psk-hex or psk_hex in the profile"


class Target(NamedTuple):
    address: HostPort
    node_id: int
    noise_key: bytes


@dataclass(frozen=True)
class MeshPlan(Plan):
    hosted: bool
    """A service runs until it is stopped and needs a lasting identity. A client does neither."""
    identity: Identity | None
    psk: PskSource
    target: Target | None
    """None: listen, and attach to nobody."""
    bind: HostPort | None
    """None: a wildcard socket for both address families, since a name may resolve to either."""
    provenance: Mapping[str, str]
    delegation: str | None
    metrics: HostPort | None = None

    def report(self, invocation: Invocation) -> dict[str, object]:
        origin = self.provenance["identity"]
        if self.identity:
            signer = Signer("configured", origin, self.identity.entity_id)
        else:
            reason = "execution needs one" if self.hosted else "execution uses a temporary one"
            signer = Signer("unavailable", origin, reason=f"no identity is configured; {reason}")
        target = self.target and {
            "address": str(self.target.address),
            "node_id": self.target.node_id,
            "peer_key_fingerprint": ids.fingerprint(self.target.noise_key),
        }
        mode = "hosted_service" if self.hosted else "remote"
        bind = str(self.bind or "[::]:0")
        return common_report(mode, signer, self.provenance, target=target, bind=bind)


def plan_client(invocation: Invocation, options: TargetOptions) -> MeshPlan:
    """For a command that attaches, does one thing and exits."""
    return _plan(invocation, options, hosted=False, listen=False, no_target=UsageError)


def plan_service(
    invocation: Invocation,
    options: TargetOptions,
    metrics: MetricsOptions,
    *,
    listen: bool = False,
    no_target: type[NetMeshError] = UsageError,
) -> MeshPlan:
    """For a command that runs until stopped. `no_target` is raised if nothing names a mesh."""
    plan = _plan(invocation, options, hosted=True, listen=listen, no_target=no_target)
    return replace(plan, metrics=metrics.address())


def _plan(
    invocation: Invocation,
    options: TargetOptions,
    *,
    hosted: bool,
    listen: bool,
    no_target: type[NetMeshError],
) -> MeshPlan:
    origins = {"bind": "default", "identity": "default"}

    def setting(key: str, parse: Callable[[str, str], T]) -> T | None:
        if (text := getattr(options, key)) is not None:
            origins[key] = "flag"
            return parse(text, flag_of(key))
        stored: T | None = getattr(invocation.profile, key)
        if stored is not None:
            origins[key] = "profile"
        return stored

    address = setting("node_addr", parse_peer_address)
    node_id = setting("node_id", ids.parse_id)
    noise_key = setting("node_pubkey", ids.parse_hex)
    bind = setting("bind", parse_bind)
    psk = choose_psk(invocation, options.psk_hex, options.psk_from)
    target = None
    if listen:
        _refuse_peer_settings(origins)
    elif address is None or node_id is None or noise_key is None:
        missing = ", ".join(flag_of(key) for key in _PEER_KEYS if key not in origins)
        error = UsageError if psk or origins.keys() & _PEER_KEYS else no_target
        raise error(
            f"no peer to attach to: pass {missing}, or set them in the profile; "
            "`net-mesh wrap --listen` starts a first node and prints these values. "
            "On a managed mesh, run `net-mesh join` first or pass --joined DIR"
        )
    else:
        target = Target(address, node_id, noise_key)
    if psk is None:
        raise UsageError(f"the mesh's pre-shared key is needed: give {_PSK_SOURCES}")
    if bind is None:
        bind = _default_bind(target, hosted)
    elif target:
        _require_reachable(bind, target.address)
    identity_path = setting("identity", lambda text, _: text)
    identity = None if identity_path is None else load_identity(identity_path)
    by_flag = listen or psk.origin != "profile" or "flag" in (origins[key] for key in _PEER_KEYS)
    origins |= {"psk": psk.origin, "mode": "flag" if by_flag else "profile"}
    return MeshPlan(hosted, identity, psk, target, bind, origins, options.delegation)


def flag_of(key: str) -> str:
    return "--" + key.replace("_", "-")


def _refuse_peer_settings(origins: Mapping[str, str]) -> None:
    for key in _PEER_KEYS:
        if origins.get(key) == "flag":
            raise UsageError(f"--listen attaches to no peer, so it conflicts with {flag_of(key)}")
        if key in origins:
            raise UsageError(
                f"--listen attaches to no peer, so it conflicts with {key} in the profile; "
                "select another one with --profile"
            )


def _default_bind(target: Target | None, hosted: bool) -> HostPort | None:
    if target is None:
        return HostPort("127.0.0.1", 0)
    ip = target.address.ip
    ipv6 = ip is not None and ip.version == 6
    if target.address.is_loopback and not hosted:
        return HostPort("::1" if ipv6 else "127.0.0.1", 0)
    return None if ip is None else HostPort("::" if ipv6 else "0.0.0.0", 0)


def _require_reachable(bind: HostPort, peer: HostPort) -> None:
    if bind.is_loopback and not peer.is_loopback:
        problem = "is a loopback address"
    elif bind.ip and peer.ip and bind.ip.version != peer.ip.version and bind.host != "::":
        problem = f"is an IPv{bind.ip.version} address"
    else:
        return
    raise UsageError(
        f"the bind {bind} {problem} and cannot reach the peer {peer}; "
        "leave the bind out, or choose an address that can"
    )
