"""Plans: what a command will act on, resolved once from flags, environment and profile.

A command returns its plan for `--inspect-target` and otherwise executes it, so that the two
cannot disagree. This module has the report and the plan of commands that use no network.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from netmesh.base.ids import fingerprint
from netmesh.cli.invocation import Invocation

_ALWAYS_REPORTED = ("bind", "identity", "node_addr", "node_id", "node_pubkey", "psk")


class Signer(NamedTuple):
    """The identity that a command acts as, and where it came from."""

    state: str
    origin: str
    public_key: bytes | None = None
    reason: str | None = None


NO_SIGNER = Signer("unused", "unused", reason="this command signs nothing")


class Place(NamedTuple):
    """A file as the user named it, and where that name came from."""

    path: str
    origin: str

    @classmethod
    def chosen(cls, flag: str | None, default: Path) -> "Place":
        return cls(str(default), "default") if flag is None else cls(flag, "flag")


STDOUT = Place("", "stdout")
NAMED_AT_RUNTIME = Place("", "runtime")


class Plan(ABC):
    @abstractmethod
    def report(self, invocation: Invocation) -> dict[str, object]:
        """What `--inspect-target` prints. It holds no secret."""


@dataclass(frozen=True)
class LocalPlan(Plan):
    source: Place | None = None
    destination: Place | None = None
    store: Place | None = None
    signer: Signer = NO_SIGNER
    details: Mapping[str, object] = field(default_factory=dict)
    """Keys of the command's own, which lead the report."""

    def report(self, invocation: Invocation) -> dict[str, object]:
        named = {"source": self.source, "destination": self.destination, "store": self.store}
        places = {name: place for name, place in named.items() if place}
        return {
            **self.details,
            **{name: place.path for name, place in places.items() if place.path},
            **common_report(
                "persistent_store" if self.store else "offline",
                self.signer,
                {"mode": "command"} | {name: place.origin for name, place in places.items()},
                ignored_profile=invocation.profile.has_remote_defaults,
            ),
        }


def common_report(
    mode: str,
    signer: Signer,
    provenance: Mapping[str, str],
    *,
    target: Mapping[str, object] | None = None,
    bind: str | None = None,
    ignored_profile: bool = False,
) -> dict[str, object]:
    origins = {**dict.fromkeys(_ALWAYS_REPORTED, "unused"), "identity": signer.origin, **provenance}
    return {
        "mode": mode,
        "target": target,
        "bind": bind,
        "identity": {
            "state": signer.state,
            "fingerprint": fingerprint(signer.public_key) if signer.public_key else None,
            "reason": signer.reason,
        },
        "provenance": dict(sorted(origins.items())),
        "ignored_profile_remote_defaults": ignored_profile,
        "authorization": "not_checked",
    }
