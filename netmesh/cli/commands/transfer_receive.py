"""`net-mesh transfer recv-blob` and `recv-dir`."""

import re
import time
from dataclasses import dataclass
from typing import Annotated

from netmesh.base import ids
from netmesh.base.errors import UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.joined import plan_joined
from netmesh.cli.options import OptionGroup, RefusedNode, TargetOptions, flag, option
from netmesh.cli.target import MeshPlan, plan_client
from netmesh.cli.transfer_options import Extended, read_ref
from netmesh.cli.values import parse_unsigned

_REF_HELP = "The ref that {} printed, or the hash of a single chunk. @FILE and - read it."


@dataclass(frozen=True)
class ReceiveOptions(OptionGroup):
    holder: Annotated[
        str | None, option("--from", "ID", "Use only this holder. Default: any that has it.")
    ] = None
    force: Annotated[bool, flag("--force", "Replace what is at --out.")] = False
    max_size: Annotated[
        str, option("--max-size", "SIZE", "Refuse content larger than this: 500M, 20G.")
    ] = "1T"
    concurrency: Annotated[
        str, option("--concurrency", "N", "Requests of 4 MiB in flight, up to 16. 0 means 4.")
    ] = "0"
    node: RefusedNode = None


def recv_blob(
    invocation: Invocation,
    ref: Annotated[str, option("--blob-ref", "REF", _REF_HELP.format("send-blob"))],
    out: Annotated[str, option("--out", "PATH", "The file to create.")],
    options: ReceiveOptions,
    target: TargetOptions,
) -> object:
    """Receive a file. It appears whole or not at all, and a second run resumes the first."""
    return _receive(invocation, ref, out, options, target, is_tree=False)


def recv_dir(
    invocation: Invocation,
    ref: Annotated[str, option("--remote-ref", "REF", _REF_HELP.format("send-dir"))],
    out: Annotated[str, option("--out", "DIR", "The directory to create.")],
    options: ReceiveOptions,
    target: TargetOptions,
) -> object:
    """Receive a directory. It appears whole or not at all, and a second run resumes the first."""
    return _receive(invocation, ref, out, options, target, is_tree=True)


def _receive(
    invocation: Invocation,
    text: str,
    out: str,
    options: ReceiveOptions,
    target: TargetOptions,
    *,
    is_tree: bool,
) -> object:
    only = None if options.holder is None else ids.parse_id(options.holder, "--from")
    max_size = _parse_size(options.max_size)
    concurrency = parse_unsigned(options.concurrency, "--concurrency")
    plan = plan_joined(invocation, target) or plan_client(invocation, target)
    attached_to = plan.target.node_id if isinstance(plan, MeshPlan) and plan.target else None
    if target.inspect_target:
        provider = attached_to if only is None else only
        return Extended({"destination": out, "provider_node_id": provider}, plan)
    if out == "-":
        raise UsageError("content cannot be received to stdout; --out ./- names a file called -")
    import asyncio

    from netmesh.cli.progress import progress_bar
    from netmesh.cli.runner import Session, run
    from netmesh.contracts.content_ref import parse_ref_or_hash
    from netmesh.node import transfer
    from netmesh.store.destination import Destination

    if isinstance(plan, MeshPlan):
        plan.psk.read()  # On stdin, the PSK's line comes before the ref.
    what = "--remote-ref" if is_tree else "--blob-ref"
    named = parse_ref_or_hash(read_ref(text, what), what)
    ref = named.hex() if isinstance(named, bytes) else named
    Destination(out, is_tree=is_tree, force=options.force)  # Refuses before any handshake.

    async def body(session: Session) -> dict[str, object]:
        session.started()  # The runner would speak of a request that may have run.
        try:
            async with asyncio.timeout(invocation.time_left()) as deadline:
                return await receive(session, deadline)
        except TimeoutError:
            if deadline.expired():
                raise invocation.timed_out(f"before all had arrived; {out} is as it was") from None
            raise

    async def receive(session: Session, deadline: asyncio.Timeout) -> dict[str, object]:
        def progress(done: int, total: int) -> None:
            show(done, total)
            if done == total and not deadline.expired():
                deadline.reschedule(None)  # It must not report a failure once the rename is near.

        began = time.monotonic()
        if session.peer:
            session.mesh.attach(session.peer)
        with progress_bar(invocation.output.color) as show:
            received = await (transfer.recv_dir if is_tree else transfer.recv_blob)(
                session.mesh,
                ref,
                out,
                holders=[session.peer] if session.peer else [],
                only=only,
                force=options.force,
                max_size=max_size,
                concurrency=concurrency,
                progress=progress,
            )
        seconds = time.monotonic() - began
        counts = {"files": received.files, "dirs": received.dirs, "symlinks": received.symlinks}
        return {
            "peer": received.holders[-1] if received.holders else only or attached_to,
            "out": out,
            **(counts if is_tree else {}),
            "bytes": received.size,
            "duration_secs": seconds,
            "throughput_mib_s": received.size / 2**20 / seconds,
            **({"atomic": True} if is_tree else {}),
            "fetched_bytes": received.fetched,
            "holders": received.holders,
        }

    return run(invocation, plan, body)


def _parse_size(text: str) -> int:
    size = re.fullmatch(r"([0-9]{1,20}) ?(?:([kmgt])i?)?b?", text.strip().lower())
    if not size:
        raise UsageError(f"--max-size must be bytes, or a number with K, M, G or T, not {text!r}")
    return int(size[1]) << 10 * " kmgt".index(size[2] or " ")
