"""The file in which a channel's root grants rights to an operator."""

from pathlib import Path
from typing import Literal

import msgspec

from netmesh.authority.channel import ChannelRights, ChannelToken, channel_hash, parse_channel
from netmesh.base import files, paths
from netmesh.base.errors import CredentialError, UsageError
from netmesh.base.limits import KIB
from netmesh.store.documents import Document


class _File(msgspec.Struct):
    kind: Literal["channel-grant"]
    channel: str
    grant_hex: str


def read_channel_grant(path: str | Path) -> tuple[str, ChannelToken]:
    """The channel's name and the verified grant. Any fault in the file is a UsageError."""
    with files.open_regular(path := paths.expand(path)) as file:
        document = Document(path, files.read_bounded(file, path, 64 * KIB), UsageError)
    try:
        fields = msgspec.json.decode(document.text, type=_File)
        name = parse_channel(fields.channel)
        grant = ChannelToken.decode(bytes.fromhex("".join(fields.grant_hex.split())))
    except CredentialError as error:
        raise UsageError(f"{path}: {error}") from None
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise UsageError(f"{path} is no channel grant, or it is damaged") from None
    if grant.channel != channel_hash(name):
        raise UsageError(f"{path} names the channel {name}, but its grant is for another")
    if not (grant.rights & ChannelRights.DELEGATE and grant.depth):
        raise UsageError(f"the grant in {path} cannot be passed on to devices")
    return name, grant
