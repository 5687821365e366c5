"""`net-mesh enrollment`."""

import re
from typing import Annotated

from netmesh.base import files, secret_files
from netmesh.base.errors import UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.node_plan import IssuerPath, LedgerPath, optional_path
from netmesh.cli.options import flag, option
from netmesh.cli.service_options import StateOptions


def init(
    invocation: Invocation,
    state: StateOptions,
    issuer_identity: IssuerPath = None,
    ledger: LedgerPath = None,
    if_missing: Annotated[
        bool, flag("--if-missing", "Accept a ledger that this issuer has already.")
    ] = False,
    out: Annotated[
        str | None,
        option(
            "--out", "PATH", "Write the issuer's public key here, for a relay's --allow-issuer."
        ),
    ] = None,
) -> object:
    """Create an operator's issuer and ledger before its first start.

    This is optional, since `up --enroll` creates what is missing. The state directory remembers
    the places chosen here.
    """
    from netmesh.authority.invitation import issuer_fingerprint
    from netmesh.node.enrollment import Enrollment
    from netmesh.store.state_dir import StateDir

    directory = StateDir(state.directory(invocation))
    enrollment = Enrollment(directory, optional_path(issuer_identity), optional_path(ledger))
    if enrollment.has_ledger and not if_missing:
        raise UsageError(f"{enrollment.ledger_path} holds a ledger already; --if-missing keeps it")
    if (path := optional_path(out)) and path.exists():
        secret_files.refuse_if_key(path)
        with files.open_regular(path) as file:
            if not re.fullmatch(rb"(\w{64}  # issuer [\w-]+)?\s*", file.read(1024)):
                raise UsageError(
                    f"refusing to overwrite {path}: it is not one issuer's key; "
                    "choose another --out"
                )
    issuer = enrollment.initialise().entity_id
    fingerprint = issuer_fingerprint(issuer)
    if path:
        # Without the comment it would look like a PSK, which no command overwrites.
        line = f"{issuer.hex()}  # issuer {fingerprint}\n"
        secret_files.write_output(path, line.encode(), mode=files.PUBLIC)
    return {
        "issuer": issuer.hex(),
        "issuer_fingerprint": fingerprint,
        "ledger": str(enrollment.ledger_path),
    }


def rotate_psk(invocation: Invocation, state: StateOptions) -> object:
    """Give the mesh a new PSK, which locks out whoever holds the old one.

    Live calls are cut once. Members stay, and fetch new credentials by themselves.
    """
    return state.control(invocation).ask("rotate_psk")
