"""What the commands that make, redeem and leave links share."""

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from netmesh.base import files, ids
from netmesh.base.errors import ConnectError, DeadlineError, NetMeshError, UsageError
from netmesh.cli.confirmation import confirm
from netmesh.cli.node_plan import optional_path
from netmesh.cli.options import OptionGroup, flag, option
from netmesh.cli.tokens import read_token, require_replaceable
from netmesh.cli.values import parse_seconds
from netmesh.node.control import NodeControl

if TYPE_CHECKING:
    from netmesh.authority.invitation import Token
    from netmesh.store.relations import RelationStore

log = logging.getLogger(__name__)

Report = dict[str, Any]

RequireApproval = Annotated[
    bool, flag("--require-approval", "Admit a device only after `invite approve`.")
]
Yes = Annotated[bool, flag("--yes", "Trust the token's issuer without asking.")]

_PATIENCE = 30.0
"""For a node that has to ask its operator."""


@dataclass(frozen=True)
class OfferOptions(OptionGroup):
    ttl: Annotated[str, option("--ttl", "DURATION", "How long the token can be used.")] = "24h"
    subject: Annotated[
        str | None, option("--for", "ENTITY", "Admit only the device with this key.")
    ] = None
    out: Annotated[
        str | None, option("--out", "PATH", "Write the token to this file instead of printing it.")
    ] = None

    def create(self, control: NodeControl, **terms: object) -> Report:
        """`terms` are the further arguments of the operator's `invite`."""
        life, subject = parse_seconds(self.ttl, "--ttl"), self.subject
        if life == 0:
            raise NetMeshError("--ttl must be more than zero")
        if path := optional_path(self.out):
            require_replaceable(path)
        subject = None if subject is None else ids.parse_hex(subject, "--for").hex()
        report: Report = control.ask("invite", life=life, subject=subject, **terms)
        if path:
            try:
                files.write(path, f"{report['token']}\n".encode())
            except OSError:
                control.ask("revoke", offer=report["offer_id"])  # Nobody has its token.
                raise
            report |= {"token": None, "token_file": self.out}
        if report["bearer"] and report["approval"] == "preauthorized":
            log.warning("whoever has this token can join; --for or --require-approval narrows that")
        return report


def subnet_terms(scope: str, rights: str | None, what: str) -> tuple[int, int]:
    from netmesh.authority.rights import parse_rights
    from netmesh.authority.subnet import SubnetRights, parse_scope

    wanted = "attach" if rights is None else rights
    return parse_scope(scope), parse_rights(wanted, SubnetRights, what)


def channel_terms(name: str, rights: str, what: str) -> tuple[str, int]:
    from netmesh.authority.channel import ChannelRights, parse_channel
    from netmesh.authority.rights import parse_rights

    return parse_channel(name), parse_rights(rights, ChannelRights, what)


def parse_offer_id(text: str) -> str:
    """A malformed id fails as an unknown one does."""
    try:
        return ids.parse_hex(text, "OFFER_ID", 16).hex()
    except UsageError as error:
        raise NetMeshError(f"{error}; `net-mesh invite status` lists them") from None


def confirm_token(token: "Token", *, yes: bool) -> None:
    from netmesh.authority.invitation import issuer_fingerprint
    from netmesh.authority.subnet import format_scope

    invitation, relations = token.invitation, token.invitation.relations
    parts = (
        relations.mesh and f"the mesh {invitation.domain_name!r}",
        relations.subnet and f"subnet {format_scope(relations.subnet.scope)}",
        relations.channel and f"the channel {relations.channel.name!r}",
        relations.org and f"the org {relations.org.hex()}",
    )
    joined = ", ".join(each for each in parts if isinstance(each, str))
    fingerprint = issuer_fingerprint(token.issuer)
    confirm(f"joining {joined}, whose issuer has the fingerprint {fingerprint}", yes=yes)


def redeem(control: NodeControl, kind: str, source: str, yes: bool, switch: bool = False) -> object:
    token = read_token(source)
    if (first := token.invitation.relations.names[0]) != kind:
        verb = "join" if first == "mesh" else f"{first} join"
        raise UsageError(f"this is no {kind} link; it is for `net-mesh {verb}`")
    confirm_token(token, yes=yes)
    return control.ask("redeem", _PATIENCE, token=token.text, switch=switch)


def relation_store(control: NodeControl) -> "RelationStore":
    from netmesh.store.authority_dir import AuthorityDir
    from netmesh.store.relations import RelationStore

    if not (directory := control.directory / "authority").is_dir():
        raise NetMeshError(
            f"{control.directory} has no org, subnet or channel; "
            "check --state-dir, or redeem a link"
        )
    return RelationStore(AuthorityDir(directory))


def settle(control: NodeControl) -> Report:
    """What the node observes once it has taken up a change, which stands even if none answers."""
    try:
        seen: Report = control.ask("settle", _PATIENCE)
    except (ConnectError, DeadlineError) as error:
        return {"confirmed": False, "detail": str(error)}
    return seen | {"detail": None if seen["confirmed"] else "the operator did not answer"}
