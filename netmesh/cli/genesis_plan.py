"""The plan of `genesis enroll`, `status` and `evidence`: a directory, its key and its authority."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from netmesh.base.errors import UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.plan import Plan, Signer, common_report
from netmesh.cli.service_options import StateOptions

if TYPE_CHECKING:
    from netmesh.crypto.identity import Identity
    from netmesh.store.state_dir import StateDir


@dataclass(frozen=True)
class NodePlan(Plan):
    directory: "StateDir"
    is_enrolled: bool
    authority: str | None
    """None if the command asks nobody."""
    key: "Identity | None"
    """The one that a node on this directory runs as, if there is one yet."""
    provenance: dict[str, str]

    def ensure_key(self) -> "Identity":
        from netmesh.store.state_dir import ensure_identity

        if self.key:
            return self.key
        self.directory.make()
        return ensure_identity(self.directory.identity_path)

    def report(self, invocation: Invocation) -> dict[str, object]:
        origin = self.provenance["identity"]
        signer = (
            Signer("configured", origin, self.key.entity_id)
            if self.key
            else Signer("unavailable", origin, reason="the directory has no key yet")
        )
        common = common_report(
            "remote" if self.authority else "persistent_store",
            signer,
            {"mode": "command", **self.provenance},
            ignored_profile=invocation.profile.has_remote_defaults,
        )
        return {"authority": self.authority, "store": str(self.directory.path), **common}


def plan_node(
    invocation: Invocation,
    state: StateOptions,
    identity: str | None,
    *,
    url: str | None = None,
    is_offline: bool = False,
) -> NodePlan:
    from netmesh.genesis.client import check_origin
    from netmesh.store.identity_file import load_identity
    from netmesh.store.state_dir import StateDir

    directory = StateDir(state.directory(invocation))
    standing, enrollment = directory.standing.read(), directory.authority.genesis.read()
    own = directory.identity(standing) if standing else None
    provenance = {"store": "flag" if state.state_dir else "default", "identity": "file"}
    key: Identity | None
    if path := identity or (not own and invocation.profile.identity):
        key, provenance["identity"] = load_identity(path), "flag" if identity else "profile"
    else:
        key = own or directory.own_key()
    for owner in filter(None, (own and own.entity_id, enrollment and enrollment.node)):
        if key is None or key.entity_id != owner:
            raise UsageError(f"{directory.path} belongs to another key; check --identity")
    authority = None
    if url is not None:
        authority, provenance["authority"] = check_origin(url, allow_http_loopback=True), "flag"
    elif enrollment and not is_offline:
        authority, provenance["authority"] = enrollment.url, "file"
    return NodePlan(directory, enrollment is not None, authority, key, provenance)
