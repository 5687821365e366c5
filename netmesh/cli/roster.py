"""Whom the running node knows in an org or a subnet: those that it enrolled, and those it sees."""

from typing import Any, NamedTuple, Self

import msgspec

from netmesh.authority.attestation import Attestation
from netmesh.authority.subnet import covers, format_scope, parse_scope
from netmesh.node.control import NodeControl


class Roster(NamedTuple):
    responder: str
    observed_at: int
    is_operator: bool
    seen: Attestation
    issued: list[dict[str, Any]]

    @classmethod
    def read(cls, control: NodeControl, root: str | None, scope: int | None) -> Self:
        """`scope` is None for an org. A subnet with no `root` is that of any authority."""
        local, issued = control.ask("observe", root=root, scope=scope), []
        if local["is_operator"] and scope is None:
            issued = control.ask("issued", kind="org", target=root)
        elif local["is_operator"] and scope is not None:
            issued = control.ask("issued", kind="subnet", target=format_scope(scope))
            issued = [row for row in issued if root in (None, row["subnet"]["authority"])]
        seen = msgspec.convert(local["seen"], Attestation)
        return cls(local["responder"], local["observed_at"], local["is_operator"], seen, issued)

    def misses(self, subject: bytes, scope: int | None = None) -> bool:
        """Whether removing the subject looks like a slip. Only an operator sees enough to say."""
        issued = [row for row in self.issued if row["subject"] == subject.hex()]
        if scope is None:
            is_known = bool(issued) or any(each.subject == subject for each in self.seen.members)
        else:
            held = [each.scope for each in self.seen.admitted if each.subject == subject]
            held += [parse_scope(row["subnet"]["scope"]) for row in issued]
            is_known = any(covers(scope, each) or covers(each, scope) for each in held)
        return self.is_operator and not is_known
