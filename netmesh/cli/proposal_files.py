"""The files that operators pass around for a forced action, and the word that confirms one."""

import json
import sys
from typing import TYPE_CHECKING, TypeVar

from netmesh.base import files, paths
from netmesh.base.errors import UsageError
from netmesh.base.limits import MIB
from netmesh.cli.confirmation import NotConfirmed
from netmesh.cli.output import notice, to_json

if TYPE_CHECKING:
    from netmesh.services.operations.proposal import Proposal, Signature

T = TypeVar("T")


def write_proposal(path: str, proposal: "Proposal") -> None:
    import msgspec

    text = to_json(msgspec.to_builtins(proposal), indent=True)
    try:
        files.write(paths.expand(path), text.encode() + b"\n", replace=False)
    except FileExistsError:
        raise UsageError(f"{path} exists; remove it, or propose to another file") from None


def read_proposal(path: str) -> "Proposal":
    from netmesh.services.operations.proposal import VERSION, Proposal
    from netmesh.services.operations.refusals import Refusal

    proposal = _decode(_read(path), Proposal, f"{path} is not a file that --propose wrote")
    if proposal.version != VERSION:
        raise UsageError(f"{path} has format version {proposal.version}; upgrade net-mesh")
    if proposal.blast is None:
        raise Refusal("not_simulated", f"{path} holds no preview")
    return proposal


def read_signature(text: str) -> "Signature":
    from netmesh.services.operations.proposal import Signature

    data = _read(text[1:]) if text.startswith("@") else text
    return _decode(data, Signature, "--sig must be the JSON that `ice sign` prints, or @FILE")


def confirm(proposal: "Proposal", verb: str, *, yes: bool) -> None:
    """Show what is about to be signed, and return only if `--yes` or the user agrees."""
    notice(f"ICE preview: {to_json({'action': proposal.action.envelope, **proposal.preview})}")
    if yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise NotConfirmed(f"there is no terminal to confirm on; pass --yes to {verb} this")
    print(f"Type YES to {verb} this: ", end="", file=sys.stderr, flush=True)
    if sys.stdin.buffer.readline().strip() != b"YES":
        raise NotConfirmed("not confirmed, so nothing was signed")


def _read(name: str) -> bytes:
    path = paths.expand(name)
    try:
        with path.open("rb") as file:
            return files.read_bounded(file, path, 2 * MIB)
    except FileNotFoundError:
        raise UsageError(
            f"there is no file {path}; an `ice` command writes one with --propose"
        ) from None


def _decode(data: bytes | str, kind: type[T], problem: str) -> T:
    import msgspec

    try:
        return msgspec.convert(json.loads(data), kind)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"{problem}: {error}") from None
