"""`net-mesh identity delegate`."""

import time
from typing import Annotated

from netmesh.base import ids
from netmesh.base.errors import UsageError
from netmesh.cli import issuing
from netmesh.cli.options import InsecurePermissions, argument, option
from netmesh.cli.values import parse_seconds, parse_unsigned
from netmesh.store.root_key_file import IDENTITY, load_key

_BACKDATING = 60
"""Seconds, for a provider whose clock is a little behind."""


def delegate(
    subject: Annotated[str, argument("SUBJECT", "The entity id that may act for the issuer.")],
    issuer_identity: Annotated[
        str, option("--issuer-identity", "PATH", "The root, or the subject of --parent.")
    ],
    out: issuing.Out,
    parent: Annotated[
        str | None, option("--parent", "PATH", "The issuer's own delegation, to pass on.")
    ] = None,
    ttl: Annotated[
        str, option("--ttl", "DURATION", "How long it is valid; never past its parent's end.")
    ] = "30d",
    depth: Annotated[str, option("--depth", "N", "How many times it may be passed on.")] = "0",
    generation: Annotated[
        str, option("--generation", "N", "Dead once the issuer's floor is above this.")
    ] = "0",
    force: issuing.Force = False,
    insecure_permissions: InsecurePermissions = False,
) -> object:
    """Let an identity call the providers that run with `--owner-root` and this chain's root."""
    from netmesh.authority.delegation import LONGEST_DELEGATION, Delegation, DelegationChain
    from netmesh.store.org_files import org_file, read_org_file

    key, now = load_key(issuer_identity, IDENTITY, insecure_permissions), int(time.time())
    above = read_org_file(parent, DelegationChain).links if parent else ()
    if not 0 < (life := parse_seconds(ttl, "--ttl")) <= LONGEST_DELEGATION:
        raise UsageError(f"--ttl is from 1 second to {LONGEST_DELEGATION // 86_400} days")
    start = now - min(_BACKDATING, LONGEST_DELEGATION - life)
    link = Delegation(
        issuer=key.entity_id,
        subject=ids.parse_hex(subject, "SUBJECT"),
        generation=parse_unsigned(generation, "--generation", bits=32),
        not_before=max([start, *(each.not_before for each in above)]),
        not_after=min([now + life, *(each.not_after for each in above)]),
        depth=parse_unsigned(depth, "--depth", bits=8),
    )
    if link.not_after <= now:
        raise UsageError(f"the delegation in {parent} has expired; ask its issuer for a new one")
    chain = DelegationChain((*above, link.signed_by(key)))
    if flaw := chain.flaw():
        raise UsageError(f"cannot issue this delegation: {flaw}")
    inputs = filter(None, (issuer_identity, parent))
    issuing.write_signed(out, org_file(chain), *inputs, force=force)
    return {
        "path": out,
        "root_hex": chain.root.hex(),
        "issuer_hex": link.issuer.hex(),
        "subject_hex": link.subject.hex(),
        "generation": link.generation,
        "depth": link.depth,
        "not_after": link.not_after,
    }
