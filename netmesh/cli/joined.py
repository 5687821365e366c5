"""The plan of a networked command that runs as a member, from a state directory."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from netmesh.base import ids, paths
from netmesh.base.address import HostPort
from netmesh.base.errors import UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import TargetOptions
from netmesh.cli.plan import Place, Plan, Signer, common_report
from netmesh.cli.profiles import parse_bind
from netmesh.cli.service_options import MetricsOptions
from netmesh.cli.target import flag_of
from netmesh.crypto.identity import Identity

_MESH_KEYS = ("node_addr", "node_pubkey", "node_id", "psk_hex")


@dataclass(frozen=True)
class JoinedPlan(Plan):
    hosted: bool
    directory: Path
    issuer: bytes
    identity: Identity
    operator: Mapping[str, object]
    bind: HostPort | None
    provenance: Mapping[str, str]
    metrics: HostPort | None
    delegation: str | None

    def report(self, invocation: Invocation) -> dict[str, object]:
        profile = invocation.profile
        return {
            "joined": str(self.directory),
            **common_report(
                "hosted_service" if self.hosted else "remote",
                Signer("configured", "joined", self.identity.entity_id),
                self.provenance,
                target=self.operator,
                bind=str(self.bind or "[::]:0"),
                ignored_profile=profile.has_remote_defaults or profile.identity is not None,
            ),
        }


def plan_joined(
    invocation: Invocation,
    options: TargetOptions,
    metrics: MetricsOptions | None = None,
    *,
    listen: bool = False,
) -> JoinedPlan | None:
    """None if the command does not run as a member. Only a service has `metrics`."""
    place = _choose_directory(invocation, options, listen)
    if place is None:
        return None
    from netmesh.store.state_dir import StateDir

    state = StateDir(place.path)
    if place.origin == "default" and state.standing.read() is None:
        return None
    standing = state.member()
    assert standing.grant
    door = standing.door
    operator = {
        "address": door.addresses[0] if door.addresses else None,
        "node_id": ids.node_id(door.operator),
        "peer_key_fingerprint": ids.fingerprint(door.noise_key),
    }
    bind = None if options.bind is None else parse_bind(options.bind, "--bind")
    provenance = dict.fromkeys(("node_addr", "node_id", "node_pubkey", "psk"), "joined")
    provenance |= {"mode": place.origin, "bind": "flag" if bind else "default"}
    return JoinedPlan(
        hosted=metrics is not None,
        directory=state.path,
        issuer=standing.grant.issuer,
        identity=state.identity(standing),
        operator=operator,
        bind=bind,
        provenance=provenance,
        metrics=metrics.address() if metrics else None,
        delegation=options.delegation,
    )


def _choose_directory(invocation: Invocation, options: TargetOptions, listen: bool) -> Place | None:
    """Whatever names another mesh or identity rules out the default, and conflicts with a flag."""
    keys = ("identity", *_MESH_KEYS, "psk_from")
    others = [flag_of(key) for key in keys if getattr(options, key) is not None]
    others += ["--listen"] if listen else []
    if options.joined is not None:
        if others:
            raise UsageError(
                "--joined takes the identity, the keys and the peer from its directory, so it "
                f"conflicts with {', '.join(others)}"
            )
        return Place(options.joined, "flag")
    if others or any(getattr(invocation.profile, key) is not None for key in _MESH_KEYS):
        return None
    return Place(str(paths.state_dir(invocation.profile_name)), "default")
