"""Which provider a service's name means.

Any member can announce any name. So the first provider that a name is used for keeps it, and
another cannot step in while that one is down.
"""

from collections.abc import Mapping
from typing import Protocol

from netmesh.base import ids
from netmesh.base.errors import SdkError, UsageError


class UnknownService(SdkError):
    """No provider that admits this node announces the name, or the one that owns it does not."""


class Bindings(Protocol):
    def get(self, name: str, /) -> bytes | None: ...

    def setdefault(self, name: str, entity_id: bytes, /) -> bytes: ...


def choose(name: str, offering: Mapping[bytes, str], bindings: Bindings) -> bytes:
    """The entity that `name` means, out of those `offering` it, each with its member name."""
    bound = bindings.get(name)
    if bound is None and len(offering) == 1:
        bound = bindings.setdefault(name, next(iter(offering)))
    if bound is not None and bound in offering:
        return bound
    candidates = ", ".join(sorted(_label(*each) for each in offering.items()))
    if bound is not None:
        others = (
            f". Now {candidates} offers that name; to trust it, run `net-mesh cap forget {name}`"
            if offering
            else ""
        )
        raise UnknownService(
            f"{name!r} belongs to the provider {_label(bound, '')}, which is down, was "
            f"removed, or no longer admits this identity{others}"
        )
    if offering:
        raise UsageError(f"several providers offer {name!r}; use one's id instead: {candidates}")
    raise UnknownService(f"no provider that admits this identity offers {name!r}")


def _label(entity_id: bytes, member: str) -> str:
    return f"{ids.node_id(entity_id)} ({member})" if member else str(ids.node_id(entity_id))
