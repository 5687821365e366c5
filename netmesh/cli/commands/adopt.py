"""`net-mesh node adopt`."""

import logging
import time
from typing import Annotated

from netmesh.base import ids
from netmesh.base.errors import SdkError, UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.issuing import FilesPlan
from netmesh.cli.options import InsecurePermissions, InspectTarget, option
from netmesh.cli.plan import Place
from netmesh.cli.service_options import StateOptions
from netmesh.cli.values import parse_unsigned
from netmesh.store.root_key_file import IDENTITY, load_key

log = logging.getLogger(__name__)


def adopt(
    invocation: Invocation,
    cert: Annotated[str, option("--cert", "PATH", "The certificate, from `org issue-cert`.")],
    state: StateOptions,
    identity: Annotated[
        str | None, option("--identity", "PATH", "The node's key. Default: the state directory's.")
    ] = None,
    entity: Annotated[str | None, option("--entity", "HEX", "Or else its entity id.")] = None,
    authority_dir: Annotated[
        str | None, option("--authority-dir", "DIR", "Default: authority/ in the state directory.")
    ] = None,
    floors: Annotated[str | None, option("--floors", "PATH", "A bundle of floors to keep.")] = None,
    audience: Annotated[
        str | None, option("--audience", "PATH", "The org's secret, from `org audience-keygen`.")
    ] = None,
    skew_secs: Annotated[
        str, option("--skew-secs", "SECONDS", "Leeway for others' clocks, at most 300.")
    ] = "0",
    insecure_permissions: InsecurePermissions = False,
    inspect_target: InspectTarget = False,
) -> object:
    """Make a node a member of an org, or renew its certificate. It may be running."""
    from netmesh.authority.org import Floors, OrgCertificate
    from netmesh.cli.node_identity import settled_entity, usual_entity
    from netmesh.store import adoption
    from netmesh.store.authority_dir import AuthorityDir
    from netmesh.store.org_files import read_audience, read_org_file
    from netmesh.store.state_dir import StateDir

    if identity is not None and entity is not None:
        raise UsageError("give --identity or --entity, not both")
    skew = parse_unsigned(skew_secs, "--skew-secs")
    node = StateDir(state.directory(invocation))
    store = Place.chosen(authority_dir, node.authority.path)
    directory = AuthorityDir(store.path)
    is_nodes_own = directory.path == node.authority.path
    member, origin = None, "state_dir"
    if identity is not None:
        member, origin = (
            load_key(identity, IDENTITY, insecure_permissions).entity_id,
            "identity_file",
        )
    elif entity is not None:
        member, origin = ids.parse_hex(entity, "--entity"), "flag"
    elif is_nodes_own or state.state_dir is not None:
        member = usual_entity(invocation, node)
    names = [
        p.name for p in (directory.ownership.path, directory.audience_path, directory.state_path)
    ]
    if inspect_target:
        sources = {"identity_source": identity, "floors_source": floors}
        details = {name: path for name, path in sources.items() if path is not None}
        return FilesPlan(
            source=Place(cert, "flag"),
            store=store if state.state_dir is None else store._replace(origin="flag"),
            details={"subject_fingerprint": member and ids.fingerprint(member), "files": names}
            | details,
            origins={"subject": origin},
        )
    if member is None:
        raise UsageError(
            "name the node: pass --identity PATH, --entity HEX, or the --state-dir of a node that "
            "has joined or run" + (f"; none has on {node.path}" if is_nodes_own else "")
        )
    if is_nodes_own and settled_entity(node) not in (None, member):
        raise SdkError(f"the node of {node.path} has another identity; leave out the one given")
    certificate = read_org_file(cert, OrgCertificate)
    bundle = None if floors is None else read_org_file(floors, Floors)
    secret = None
    if audience is not None:
        secret = read_audience(audience, insecure_permissions=insecure_permissions)
    adoption.adopt(directory, member, certificate, secret, bundle, skew, now=time.time())
    if is_nodes_own and usual_entity(invocation, node) != member:
        log.warning("give `net-mesh up` this member's key with --identity, or it will not start")
    return {
        "authority_dir": store.path,
        "owner_org_hex": certificate.org.hex(),
        "member_hex": member.hex(),
        "generation": certificate.generation,
        "not_after": certificate.not_after,
        "files": names,
        **({"floors_applied": len(bundle.floors)} if bundle else {}),
    }
