"""Asking the person at the terminal before an act that needs their word."""

import sys

from netmesh.base.errors import ExitCode, NetMeshError
from netmesh.cli.output import notice


class NotConfirmed(NetMeshError):
    exit_code = ExitCode.CONFIRMATION_REFUSED


def confirm(act: str, *, yes: bool) -> None:
    """Say what is about to be done, and return only if `--yes` or the user agrees."""
    if not (yes or (sys.stdin and sys.stdin.isatty())):
        raise NotConfirmed(f"there is no terminal to confirm on; pass --yes to go on {act}")
    notice(act)
    if not yes:
        print("Continue? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.buffer.readline().strip().lower() not in (b"y", b"yes"):
            raise NotConfirmed("not confirmed, so nothing was done")
