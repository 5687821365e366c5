"""Sets of rights as text: `attach,route`."""

from enum import IntFlag
from typing import TypeVar

from netmesh.base.errors import UsageError

F = TypeVar("F", bound=IntFlag)

_IMPLIED = "DELEGATE"
"""It comes with a grant to an issuer, and nobody can ask for it."""


def parse_rights(text: str, kind: type[F], what: str = "rights") -> F:
    known = {name.lower(): right for name, right in kind.__members__.items() if name != _IMPLIED}
    named = set(text.lower().replace(",", " ").split())
    if not named or named - known.keys():
        raise UsageError(
            f"{what} must be one or more of {', '.join(known)}, joined by commas, not {text[:60]!r}"
        )
    return kind(sum(known[name] for name in named))


def format_rights(rights: IntFlag) -> str:
    return ",".join(str(each.name).lower() for each in rights if each.name != _IMPLIED)
