"""`net-mesh channel issue-grant`."""

import json
import time
from typing import Annotated

from netmesh.authority.rights import format_rights, parse_rights
from netmesh.base import ids
from netmesh.cli import issuing
from netmesh.cli.options import InsecurePermissions, option
from netmesh.cli.values import parse_seconds
from netmesh.store.root_key_file import IDENTITY, load_key


def issue_grant(
    root_identity: Annotated[
        str, option("--root-identity", "PATH", "The channel's root: an identity file.")
    ],
    issuer: Annotated[
        str, option("--issuer", "ENTITY", "The operator's issuer, from `enrollment init`.")
    ],
    channel: Annotated[str, option("--channel", "CHANNEL", "The channel's name.")],
    out: issuing.Out,
    rights: Annotated[
        str, option("--rights", "RIGHTS", "The most that the issuer may pass on.")
    ] = "publish,subscribe",
    ttl: Annotated[str, option("--ttl", "DURATION", "How long it is valid.")] = "30d",
    force: issuing.Force = False,
    insecure_permissions: InsecurePermissions = False,
) -> object:
    """Let an operator give devices rights on one channel, with `up --channel-grant`."""
    from netmesh.authority.channel import ChannelRights, ChannelToken, channel_hash, parse_channel

    name, granted = parse_channel(channel), parse_rights(rights, ChannelRights, "--rights")
    key, now = load_key(root_identity, IDENTITY, insecure_permissions), int(time.time())
    token = ChannelToken(
        issuer=key.entity_id,
        subject=ids.parse_hex(issuer, "--issuer"),
        rights=granted | ChannelRights.DELEGATE,
        channel=channel_hash(name),
        generation=0,
        not_before=now,
        not_after=now + parse_seconds(ttl, "--ttl"),
        depth=1,
        nonce=issuing.nonce(),
    ).signed_by(key)
    fields = {"channel": name, "grant_hex": token.encode().hex(), "kind": "channel-grant"}
    issuing.write_signed(out, json.dumps(fields, indent=2).encode(), root_identity, force=force)
    return {
        "channel": name,
        "issuer": token.subject.hex(),
        "not_after": token.not_after,
        "path": out,
        "rights": format_rights(granted),
        "root": key.entity_id.hex(),
    }
