"""`net-mesh genesis enroll`, `status` and `evidence`: a node's standing at a Genesis authority."""

import sys
from typing import Annotated

from netmesh.base import paths, secret_files
from netmesh.base.durations import parse_duration
from netmesh.base.errors import ConnectError, CredentialError, ExitCode, NetMeshError, UsageError
from netmesh.base.limits import KIB
from netmesh.cli.genesis_plan import plan_node
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import InspectTarget, argument, flag, option
from netmesh.cli.service_options import StateOptions
from netmesh.genesis.extra import require_genesis

KeyFile = Annotated[
    str | None, option("--identity", "PATH", "The node's key, if it is not the directory's own.")
]

_SHORTEST_POLL = 0.1


class _NotVerified(NetMeshError):
    exit_code = ExitCode.BAD_SIGNATURE


def enroll(
    invocation: Invocation,
    state: StateOptions,
    url: Annotated[str, argument("URL", "The authority, as https://HOST[:PORT].")],
    root_key: Annotated[
        str, option("--root-key", "KEY|file:PATH", "The network's root public key, in base64.")
    ],
    token: Annotated[
        str | None, option("--token", "file:PATH|-", "An edge invitation; - reads stdin.")
    ] = None,
    ca_file: Annotated[
        str | None, option("--ca-file", "PATH", "Trust only this CA for the authority's TLS.")
    ] = None,
    poll_interval: Annotated[
        str | None,
        option("--poll-interval", "DURATION", "How often to fetch revocations. Default: 10s."),
    ] = None,
    stale_after: Annotated[
        str | None,
        option("--stale-after", "DURATION", "Admit nobody on an older list. Default: 5m."),
    ] = None,
    wait: Annotated[
        str, option("--wait", "DURATION", "How long to keep trying a busy or absent authority.")
    ] = "15s",
    adopt: Annotated[
        str | None,
        option("--adopt", "CERT_ID", "Take over a certificate that this key already has."),
    ] = None,
    executor_key: Annotated[
        str | None,
        option("--executor-key", "PATH", "Sign evidence with this key. Default: a derived one."),
    ] = None,
    identity: KeyFile = None,
    inspect_target: InspectTarget = False,
) -> object:
    """Enroll a state directory at a Genesis authority, with its mesh identity.

    Every node on the directory then shows the certificate and renews it. It is safe to repeat:
    on an enrolled directory, it changes only the URL, the CA and the intervals.
    """
    plan = plan_node(invocation, state, identity, url=url)
    if inspect_target:
        return plan
    require_genesis()
    from netmesh.genesis import key_files
    from netmesh.genesis.mesh import enrollment, reports
    from netmesh.genesis.mesh.home import Home
    from netmesh.genesis.mesh.signer import Signer

    assert plan.authority
    home = Home(plan.directory.authority)
    kind, _, name = root_key.strip().partition(":")
    root = (
        key_files.read_public(paths.expand(name))
        if kind.lower() == "file"
        else key_files.decode(root_key, "--root-key, unless it is file:PATH,")
    )
    terms = enrollment.Terms(
        plan.authority,
        key_files.encode(root),
        None if ca_file is None else paths.expand(ca_file),
        None if token is None or plan.is_enrolled else _read_token(token),
        adopt and adopt.strip(),
        _interval(poll_interval, "--poll-interval"),
        _interval(stale_after, "--stale-after"),
    )
    patience, key = parse_duration(wait, "--wait"), plan.ensure_key()
    executor = executor_key and key_files.read_private(paths.expand(executor_key))
    signer = Signer(key, executor) if executor else home.signer(key)
    is_new = enrollment.enroll(home, signer, terms, patience)
    return {"state": "enrolled", "newly_enrolled": is_new, **reports.describe(home.enrolled())}


def status(
    invocation: Invocation,
    state: StateOptions,
    identity: KeyFile = None,
    inspect_target: InspectTarget = False,
) -> object:
    """Show a node's public key, and ask the authority about its certificate and attestations.

    A directory without a key gets one, so that an invitation can name it. The exit code is 5 if
    the certificate is revoked or expired, and 6 if the authority does not answer.
    """
    plan = plan_node(invocation, state, identity)
    if inspect_target:
        return plan
    require_genesis()
    from netmesh.genesis import key_files

    key = plan.ensure_key()
    if not plan.is_enrolled:
        return {"state": "not_enrolled", "node_public_key": key_files.encode(key.entity_id)}
    from netmesh.genesis.mesh import reports
    from netmesh.genesis.mesh.home import Home

    home = Home(plan.directory.authority)
    report = reports.status(home, home.signer(key))
    invocation.output.show(report)
    if "problem" in report:
        raise ConnectError(report["problem"])
    if report["state"] != "enrolled":
        raise CredentialError(
            f"the certificate is not in force ({report['state']}); an authority enrolls a key "
            "only once, so a node that is revoked or expired needs a new identity"
        )
    return None


def evidence(
    invocation: Invocation,
    state: StateOptions,
    upload: Annotated[
        bool, flag("--upload", "First send what is queued to the authority.")
    ] = False,
    limit: Annotated[str, option("--limit", "N", "List the newest N records.")] = "20",
    identity: KeyFile = None,
    inspect_target: InspectTarget = False,
) -> object:
    """Verify, offline, the evidence of the governed calls that this node has served.

    The exit code is 13 if a record does not verify.
    """
    if not (limit := limit.strip()).isdecimal() or len(limit) > 9:
        raise UsageError("--limit must be a whole number below a billion")
    plan = plan_node(invocation, state, identity, is_offline=not upload)
    if inspect_target:
        return plan
    require_genesis()
    from netmesh.genesis.mesh import reports
    from netmesh.genesis.mesh.home import Home

    home = Home(plan.directory.authority)
    home.enrolled()
    if upload:
        reports.upload(home)
    report = reports.verify(home, home.signer(plan.ensure_key()), int(limit))
    invocation.output.show(report)
    if not report["verified"]:
        raise _NotVerified(f"{len(report['failures'])} record(s) of evidence do not verify")
    return None


def _read_token(source: str) -> str:
    kind, _, name = source.strip().partition(":")
    if kind == "-":
        data = sys.stdin.buffer.read(4 * KIB) if sys.stdin else b""
    elif kind.lower() == "file":
        data = secret_files.read_secret(paths.expand(name), insecure_permissions=True)
    else:
        raise UsageError("--token takes file:PATH, or - for stdin: other users can see an argument")
    if not (token := "".join(data.decode("utf-8-sig", "replace").split()).strip('"')):
        raise UsageError("the token is empty")
    return token


def _interval(text: str | None, what: str) -> float | None:
    if text is None:
        return None
    if (seconds := parse_duration(text, what)) < _SHORTEST_POLL:
        raise UsageError(f"{what} must be at least {_SHORTEST_POLL:g} s")
    return seconds
