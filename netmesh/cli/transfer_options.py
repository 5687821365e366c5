"""What the transfer commands and `up` share: which store, who may read it, and which content."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from netmesh.base import files, paths
from netmesh.base.errors import UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.plan import Plan


@dataclass(frozen=True)
class Extended(Plan):
    """A networked plan, led by keys of the command's own."""

    details: Mapping[str, object]
    plan: Plan

    def report(self, invocation: Invocation) -> dict[str, object]:
        return {**self.details, **self.plan.report(invocation)}


def node_store(state_directory: Path) -> Path:
    """The store that `up` serves."""
    return state_directory / "store"


def read_ref(text: str, what: str) -> str:
    """A ref as it is, or from `@FILE` or `-`: that of 7 GiB no longer fits in an argument."""
    from netmesh.contracts.content_ref import MAX_REF_TEXT

    if text == "-":
        if sys.stdin is None:
            raise UsageError(f"{what} is to be read from stdin, which is closed")
        data = files.read_bounded(sys.stdin.buffer, Path("stdin"), MAX_REF_TEXT)
    elif text.startswith("@"):
        with (path := paths.expand(text[1:])).open("rb") as file:
            data = files.read_bounded(file, path, MAX_REF_TEXT)
    else:
        return text
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8", "replace")
