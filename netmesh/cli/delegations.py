"""The flags of `up` that hand it authority: grants to issue from, and the freshness it demands."""

import logging
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from netmesh.base import ids
from netmesh.base.errors import UsageError
from netmesh.cli.options import OptionGroup, option
from netmesh.cli.values import parse_seconds, parse_unsigned

if TYPE_CHECKING:
    from netmesh.authority.channel import ChannelToken
    from netmesh.authority.relations import Delegations, SubnetIssuer

log = logging.getLogger(__name__)

_FRESH = "--require-fresh-revocations"
_SHORTEST_LEAF = 3


@dataclass(frozen=True)
class AuthorityOptions(OptionGroup):
    subnet_issuer_grant: Annotated[
        str | None,
        option("--subnet-issuer-grant", "PATH", "Issue subnet credentials within this grant."),
    ] = None
    subnet_issuer_key: Annotated[
        str | None, option("--subnet-issuer-key", "PATH", "The key that the grant is to.")
    ] = None
    subnet_leaf_ttl: Annotated[
        str | None,
        option("--subnet-leaf-ttl", "DURATION", "How long a subnet credential lasts. Default: 1d."),
    ] = None
    subnet_generation: Annotated[
        str | None,
        option("--subnet-generation", "N", "The generation of subnet credentials. Default: 1."),
    ] = None
    channel_grant: Annotated[
        list[str] | None,
        option("--channel-grant", "PATH", "Issue channel credentials from this grant; repeatable."),
    ] = None
    fresh_revocations: Annotated[
        list[str] | None,
        option(
            _FRESH,
            "ORG_HEX=DURATION",
            "Refuse an org's members unless its revocations are this recent; repeatable. "
            "The directory remembers it until ORG_HEX=off.",
        ),
    ] = None

    def delegations(self, is_operator: bool) -> "Delegations":
        from netmesh.authority.relations import Delegations
        from netmesh.store.channel_grant import read_channel_grant

        for key, value in vars(self).items():
            if value not in (None, []) and key != "fresh_revocations" and not is_operator:
                raise UsageError(f"--{key.replace('_', '-')} is for an operator: `up --enroll`")
        channels: dict[str, ChannelToken] = {}
        for path in self.channel_grant or ():
            name, grant = read_channel_grant(path)
            if channels.setdefault(name, grant) != grant:
                raise UsageError(f"--channel-grant names two grants for the channel {name}")
            _warn_if_expired(path, grant.not_after)
        return Delegations(self._subnet_issuer(), channels)

    def freshness(self) -> dict[str, int | None]:
        """Seconds by org, or None to demand nothing any more."""
        ages: dict[str, int | None] = {}
        for text in self.fresh_revocations or ():
            org, sign, duration = text.partition("=")
            if not sign:
                raise UsageError(f"{_FRESH} takes ORG_HEX=DURATION, or ORG_HEX=off")
            age = None if duration.strip().lower() == "off" else parse_seconds(duration, _FRESH)
            if age == 0:
                raise UsageError(f"{_FRESH} needs more than zero; ORG_HEX=off ends the demand")
            if ages.setdefault(ids.parse_hex(org, f"the org of {_FRESH}").hex(), age) != age:
                raise UsageError(f"{_FRESH} gives one org two durations")
        return ages

    def _subnet_issuer(self) -> "SubnetIssuer | None":
        from netmesh.authority.relations import LEAF_LIFE, SubnetIssuer
        from netmesh.authority.subnet import IssuerGrant

        source, key_file = self.subnet_issuer_grant, self.subnet_issuer_key
        ttl, generation = self.subnet_leaf_ttl, self.subnet_generation
        if {source, key_file, ttl, generation} == {None}:
            return None
        if source is None or key_file is None:
            raise UsageError("issuing subnets takes --subnet-issuer-grant and --subnet-issuer-key")
        from netmesh.cli.authority_keys import load_subnet_key
        from netmesh.store.subnet_files import read_subnet_file

        life = LEAF_LIFE if ttl is None else parse_seconds(ttl, "--subnet-leaf-ttl")
        if life < _SHORTEST_LEAF:
            raise UsageError(f"--subnet-leaf-ttl must be at least {_SHORTEST_LEAF}s")
        number = parse_unsigned(generation or "1", "--subnet-generation", bits=32)
        if not isinstance(grant := read_subnet_file(source), IssuerGrant):
            raise UsageError(f"{source} is no issuer grant; `subnet issue-issuer` makes one")
        if (key := load_subnet_key(key_file)).entity_id != grant.issuer:
            raise UsageError(
                f"the grant in {source} is to {grant.issuer.hex()}, but the key in {key_file} is "
                f"{key.entity_id.hex()}"
            )
        _warn_if_expired(source, grant.not_after)
        return SubnetIssuer(grant, key, life, number)


def _warn_if_expired(path: str, not_after: int) -> None:
    """The rest of the mesh must not wait for a root to be fetched from its safe."""
    if time.time() >= not_after:
        log.warning("the grant in %s has expired, so nothing is issued from it", path)
