"""A subnet's credentials and control facts as files, which hold their raw bytes."""

from pathlib import Path

from netmesh.authority.facts import decode_fact
from netmesh.authority.subnet import ControlFact, IssuerGrant, SubnetCredential
from netmesh.base import files, paths
from netmesh.base.errors import CredentialError, UsageError
from netmesh.base.limits import KIB

SubnetFile = SubnetCredential | IssuerGrant | ControlFact

_MAX_FILE = 4 * KIB
_NOT_FACTS: dict[tuple[bytes, int], type[IssuerGrant | SubnetCredential]] = {
    (b"\x01", 158): IssuerGrant,
    (b"\x01", 199): SubnetCredential,
    (b"\x02", 357): SubnetCredential,
}
"""The kinds share their first bytes, so it takes the size too to tell them apart."""


def read_subnet_file(path: str | Path) -> SubnetFile:
    """What the file holds, verified. Any fault in it is a UsageError."""
    with files.open_regular(path := paths.expand(path)) as file:
        data = file.read(_MAX_FILE)
    try:
        if kind := _NOT_FACTS.get((data[:1], len(data))):
            return kind.decode(data)
        if data[1:2] == ControlFact.lead and isinstance(fact := decode_fact(data), ControlFact):
            return fact
    except CredentialError as error:
        raise UsageError(f"{path}{'' if kind else ' is damaged or foreign'}: {error}") from None
    raise UsageError(f"{path} is no subnet credential, issuer grant or control fact, or is damaged")
