"""Who may call what a command publishes: the same flags, and the same report, for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from netmesh.base import ids
from netmesh.base.errors import UsageError
from netmesh.cli.options import OptionGroup, flag, option

if TYPE_CHECKING:
    from netmesh.authority.rules import Callers
    from netmesh.rpc.access import Access

WHO = "an entity_id of `member ls`, an origin hash, org:ID, subnet:AUTHORITY:SCOPE or genesis:ROLE"


@dataclass(frozen=True)
class AccessOptions(OptionGroup):
    allow: Annotated[list[str] | None, option("--allow", "WHO", f"Also admit {WHO}.")] = None
    allow_members: Annotated[
        bool, flag("--allow-members", "Admit every current member of the mesh.")
    ] = False
    allow_anchor: Annotated[
        list[str] | None,
        option("--allow-anchor", "ID", "Admit the browsers that this anchor vouches for."),
    ] = None

    def check(self, *, has_state: bool) -> None:
        from netmesh.authority.rules import ViaAnchor

        if not has_state and not all(isinstance(e, int | bytes | ViaAnchor) for e in self._named):
            raise UsageError(
                "to admit by org, subnet or Genesis role, use --joined: a state directory keeps "
                "the revocations"
            )

    def access(self) -> "Access":
        return _access(self._named, self.allow_members)

    @property
    def _named(self) -> "list[Callers]":
        anchors = [f"anchor:{each}" for each in self.allow_anchor or ()]
        return _callers(self.allow, "--allow") + _callers(anchors, "--allow-anchor")

    def report(self) -> dict[str, object]:
        from netmesh.authority.rules import format_rule

        origins, groups = [], []
        for each in self._named:
            if isinstance(each, int | bytes):
                origins.append(ids.origin_hash(each) if isinstance(each, bytes) else each)
            else:
                groups.append(format_rule(each))
        return {"allowed_origins": list(dict.fromkeys(origins))} | (
            {"allowed_groups": groups} if groups else {}
        )


def parse_access(allow: Sequence[str] | None, members: bool, flag: str) -> "Access":
    return _access(_callers(allow, flag), members)


def _access(named: "list[Callers]", members: bool) -> "Access":
    from netmesh.rpc.access import Access

    return Access.allow(*named) | (Access.PUBLIC if members else Access.OWNER)


def _callers(allow: Sequence[str] | None, flag: str) -> "list[Callers]":
    from netmesh.authority.rules import parse_callers

    return [parse_callers(text, flag) for text in allow or ()]
