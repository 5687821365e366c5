"""The checks that need no network."""

import os
import shlex
import shutil
import stat
from collections.abc import Iterator

from netmesh.base.errors import NetMeshError
from netmesh.base.limits import MIB
from netmesh.node.control import NodeControl
from netmesh.node.doctor.finding import Finding
from netmesh.store.state_dir import StateDir

_LITTLE_SPACE = 16 * MIB


def check_state(state: StateDir) -> Finding:
    try:
        standing = state.member()
        state.identity(standing)
        state.removals.read()
        state.names.get("")
    except (NetMeshError, OSError) as error:
        finding, _, remedy = str(error).partition("; ")
        return Finding("state", "problem", finding, remedy or "restore that file from a backup")
    assert standing.grant
    role = "the operator" if standing.state == "operator" else "a member"
    name = standing.grant.membership.claim.name
    return Finding("state", "ok", f"{name}, {role} of {standing.grant.domain_name!r}")


def check_storage(state: StateDir) -> Iterator[Finding]:
    if not state.path.is_dir():
        return
    yield _permissions(state)
    free = shutil.disk_usage(state.path).free
    if free < _LITTLE_SPACE:
        remedy = "free some space, or renewals and removals cannot be saved"
        yield Finding("disk", "problem", f"only {free:,} bytes are free", remedy)
    else:
        yield Finding("disk", "ok", f"{free // MIB:,} MiB free")
    control = NodeControl(state.path)
    if control.is_running():
        yield Finding("node", "ok", "`up` is running")
    else:
        finding = "`up` did not stop cleanly" if control.has_crashed() else "`up` is not running"
        remedy = "run `net-mesh up`; on a device, the other commands also work without it"
        yield Finding("node", "warning", finding, remedy)


def _permissions(state: StateDir) -> Finding:
    where = shlex.quote(str(state.path))
    secrets = (state.identity_path, state.issuer_path, state.psk_path, state.standing.path)
    for path in (state.path, *secrets):
        try:
            status = path.stat()
        except OSError:  # absent, or beneath a directory that has been reported
            continue
        if status.st_uid != os.geteuid():
            finding = f"{path} belongs to user {status.st_uid}, and this is user {os.geteuid()}"
            remedy = f"run as that user, or: chown -R {os.geteuid()} {where}"
            return Finding("permissions", "problem", finding, remedy)
        # Others may list the directory, but not replace what is in it.
        if status.st_mode & (0o022 if path == state.path else 0o077):
            finding = f"{path} has mode {stat.S_IMODE(status.st_mode):04o}, open to other users"
            return Finding("permissions", "problem", finding, f"run: chmod -R go-rwx {where}")
    if not os.access(state.path, os.W_OK):
        return Finding("permissions", "problem", f"{state.path} is read-only", "make it writable")
    return Finding("permissions", "ok", "private to this user")
