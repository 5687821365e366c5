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

WHO = "an entity_id of `member ls`, an origin hash, org:ID or subnet:AUTHORITY:SCOPE"


@dataclass(frozen=True)
class AccessOptions(OptionGroup):
    allow: Annotated[list[str] | None, option("--allow", "WHO", f"Also admit {WHO}.")] = None
    allow_members: Annotated[
        bool, flag("--allow-members", "Admit every current member of the mesh.")
    ] = False

    def check(self, *, has_state: bool) -> None:
        callers = _callers(self.allow, "--allow")
        if not has_state and not all(isinstance(each, int | bytes) for each in callers):
            raise UsageError(
                "to admit by org or subnet, use --joined: a state directory keeps the revocations"
            )

    def access(self) -> "Access":
        return parse_access(self.allow, self.allow_members, "--allow")

    def report(self) -> dict[str, object]:
        from netmesh.authority.rules import format_rule

        origins, groups = [], []
        for each in _callers(self.allow, "--allow"):
            if isinstance(each, int | bytes):
                origins.append(ids.origin_hash(each) if isinstance(each, bytes) else each)
            else:
                groups.append(format_rule(each))
        return {"allowed_origins": list(dict.fromkeys(origins))} | (
            {"allowed_groups": groups} if groups else {}
        )


def parse_access(allow: Sequence[str] | None, members: bool, flag: str) -> "Access":
    from netmesh.rpc.access import Access

    allowed = _callers(allow, flag)
    return Access.PUBLIC if members else Access.allow(*allowed)


def _callers(allow: Sequence[str] | None, flag: str) -> "list[Callers]":
    from netmesh.authority.rules import parse_callers

    return [parse_callers(text, flag) for text in allow or ()]
