"""`net-mesh subnet issue-control-fact`."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from netmesh.authority.rights import parse_rights
from netmesh.base import ids
from netmesh.base.errors import UsageError
from netmesh.cli import issuing
from netmesh.cli.issuing import OutputOptions, RootKeyOptions, Subject, WindowOptions
from netmesh.cli.options import OptionGroup, option
from netmesh.cli.values import parse_unsigned
from netmesh.crypto.identity import Identity

if TYPE_CHECKING:
    from netmesh.authority.facts import Fact
    from netmesh.authority.subnet import SubjectFloor

Minimum = Annotated[str, option("--minimum-generation", "N", "Revoke the generations below this.")]


@dataclass(frozen=True, kw_only=True)
class FactOptions(RootKeyOptions):
    scope: issuing.Scope
    topology_epoch: issuing.Epoch
    revision: Annotated[str, option("--revision", "N", "A later statement needs a higher one.")]

    def fields(self, key: Identity) -> dict[str, Any]:
        from netmesh.authority.subnet import parse_scope

        return {
            "authority": key.entity_id,
            "signer": key.entity_id,
            "scope": parse_scope(self.scope),
            "epoch": parse_unsigned(self.topology_epoch, "--topology-epoch", bits=32),
            "revision": parse_unsigned(self.revision, "--revision"),
        }


@dataclass(frozen=True)
class RemovalOptions(OptionGroup):
    subject: Subject
    minimum_generation: Minimum
    rights: Annotated[str, option("--rights", "RIGHTS", "The rights to take away.")] = "attach"

    def floor(self, **fields: Any) -> "SubjectFloor":
        from netmesh.authority.subnet import SubjectFloor, SubnetRights

        return SubjectFloor(
            subject=ids.parse_hex(self.subject, "--subject"),
            rights=parse_rights(self.rights, SubnetRights, "--rights"),
            minimum_generation=issuing.parse_floor(self.minimum_generation),
            issued_at=int(time.time()),
            **fields,
        )


def descriptor(about: FactOptions, output: OutputOptions) -> object:
    """Declare a subnet. Credentials of an earlier epoch stop counting inside it."""
    from netmesh.authority.subnet import Descriptor

    return _issue(about, output, lambda **fields: Descriptor(issued_at=int(time.time()), **fields))


def gateway_advertisement(
    about: FactOptions,
    gateway: Annotated[str, option("--gateway", "ENTITY", "The gateway's entity id.")],
    gateway_node: Annotated[str, option("--gateway-node", "ID", "The gateway's node id.")],
    window: WindowOptions,
    output: OutputOptions,
) -> object:
    """Name a gateway of a subnet."""
    from netmesh.authority.subnet import GatewayAdvertisement

    def make(**fields: Any) -> "Fact":
        return GatewayAdvertisement(
            gateway=ids.parse_hex(gateway, "--gateway"),
            gateway_node=ids.parse_id(gateway_node, "--gateway-node"),
            **window.times() | fields,
        )

    return _issue(about, output, make)


def export_policy(
    about: FactOptions,
    channel: Annotated[
        list[str], option("--channel", "CHANNEL", "A name, or a hash as 0x and 16 hex digits.")
    ],
    window: WindowOptions,
    output: OutputOptions,
) -> object:
    """List the channels that may leave a subnet."""
    from netmesh.authority.subnet import ExportPolicy

    def make(**fields: Any) -> "Fact":
        hashes = dict.fromkeys((_channel_hash(each),) for each in channel)
        return ExportPolicy(channels=tuple(hashes), **window.times() | fields)

    return _issue(about, output, make)


def revocation_floor(
    about: FactOptions, minimum_generation: Minimum, output: OutputOptions
) -> object:
    """Revoke everyone's credentials below a generation, in a scope and its subtree."""
    from netmesh.authority.subnet import SubnetFloor

    def make(**fields: Any) -> "Fact":
        floor = parse_unsigned(minimum_generation, "--minimum-generation", bits=32)
        return SubnetFloor(minimum_generation=floor, issued_at=int(time.time()), **fields)

    return _issue(about, output, make)


def subject_floor(about: FactOptions, removal: RemovalOptions, output: OutputOptions) -> object:
    """Take rights from one node. Only a direct grant at or above the floor gives them back."""
    enforcement = "pending: signed only; it takes effect once `subnet load` hands it to a node"
    return _issue(about, output, removal.floor, enforcement=enforcement)


def _issue(
    about: FactOptions, output: OutputOptions, make: Callable[..., Any], **remarks: str
) -> object:
    from netmesh.authority.facts import encode_fact
    from netmesh.cli.credential_reports import describe_subnet

    key = about.load(inspecting=output.inspect_target)
    if output.inspect_target:
        return output.plan(about.root_key, key)
    fact = make(**about.fields(key)).signed_by(key)
    return output.write(encode_fact(fact), about.root_key) | describe_subnet(fact) | remarks


def _channel_hash(text: str) -> int:
    from netmesh.authority.channel import channel_hash, parse_channel

    if not re.fullmatch(r"0x[0-9a-f]+|[0-9]+", spelled := text.strip().lower()):
        return channel_hash(parse_channel(text))
    if not re.fullmatch(r"0x.{16}", spelled):
        raise UsageError(f"a channel's hash is 0x and 16 hex digits, which {text[:60]!r} is not")
    return int(spelled, 16)
