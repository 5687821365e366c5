"""The error family and the exit code of each member.

A message names the cause and, where there is one, the remedy. It never holds a secret.
"""

import errno
from enum import IntEnum

_REMEDIES: dict[int | None, str] = {
    errno.ENOENT: "check the path",
    errno.ENOTDIR: "check the path",
    errno.EISDIR: "name a file",
    errno.EACCES: "check its owner and mode, or run as another user",
    errno.EROFS: "choose a writable place",
    errno.ENOSPC: "free some space, and try again",
    errno.EDQUOT: "free some space, and try again",
    errno.EMFILE: "raise `ulimit -n`",
    errno.EADDRINUSE: "stop what holds that port, or choose another",
    errno.EADDRNOTAVAIL: "use an address of this machine, or 0.0.0.0",
}


def explain(error: OSError) -> str:
    """The system's reason, and the usual remedy."""
    reason = error.strerror or str(error) or type(error).__name__
    return f"{reason}; {_REMEDIES[error.errno]}" if error.errno in _REMEDIES else reason


class ExitCode(IntEnum):
    OK = 0
    GENERIC = 1
    USAGE = 2
    SDK = 3
    SIMULATION_BLOCKED = 4
    POLICY_REJECTED = 5
    CONNECTION = 6
    TIMEOUT = 7
    CONFIRMATION_REFUSED = 8
    DAEMON_FACTORY = 10
    QUERY_PARSE = 11
    PREDICATE_PARSE = 12
    BAD_SIGNATURE = 13
    BREAKING_CHANGE = 14


class NetMeshError(Exception):
    """Any failure that netmesh reports on purpose."""

    exit_code = ExitCode.GENERIC


class UsageError(NetMeshError, ValueError):
    """An argument, or a file that an argument names, is not acceptable."""

    exit_code = ExitCode.USAGE


class SdkError(NetMeshError):
    """The request was well formed and could not be carried out."""

    exit_code = ExitCode.SDK


class ConnectError(NetMeshError):
    """A socket could not be opened or a handshake did not complete."""

    exit_code = ExitCode.CONNECTION


class NotAMember(ConnectError):
    """A peer, or the operator, no longer counts this node as a member."""

    exit_code = ExitCode.POLICY_REJECTED


class DeadlineError(NetMeshError):
    """A command's time budget ran out."""

    exit_code = ExitCode.TIMEOUT


class CredentialError(NetMeshError):
    """A signed record is malformed, wrongly signed or about someone else."""

    exit_code = ExitCode.POLICY_REJECTED


class ProtocolError(NetMeshError):
    """An authenticated peer broke the protocol. Its connection ends."""

    exit_code = ExitCode.CONNECTION
