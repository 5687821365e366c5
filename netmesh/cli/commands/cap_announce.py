"""`net-mesh cap announce`: a signed statement of tags, made offline."""

import json
import logging
import time
from collections.abc import Callable
from typing import Annotated

from netmesh.base import ids, paths
from netmesh.base.errors import UsageError
from netmesh.base.secret_files import write_output
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import InspectTarget, option
from netmesh.cli.output import to_json
from netmesh.cli.plan import STDOUT, LocalPlan, Place, Signer
from netmesh.cli.values import parse_unsigned
from netmesh.store.identity_file import load_identity

log = logging.getLogger(__name__)

MAX_ALLOWED = 64
RESERVED_PREFIXES = ("causal:", "dataforts:", "fork-of:", "heat:", "scope:")


def announce(
    invocation: Invocation,
    tags: Annotated[list[str], option("--tag", "TAG...", "The tags to announce.")],
    key: Annotated[str, option("--key", "PATH", "The identity file that signs.")],
    nodes: Annotated[
        list[str] | None, option("--allow-node", "ID...", "Node ids that may call. Default: any.")
    ] = None,
    subnets: Annotated[
        list[str] | None, option("--allow-subnet", "HEX...", "Subnet ids, as a routing hint.")
    ] = None,
    groups: Annotated[
        list[str] | None, option("--allow-group", "HEX...", "Group ids, as a routing hint.")
    ] = None,
    version: Annotated[str, option("--version", "N", "Raise it with every change.")] = "1",
    ttl_secs: Annotated[str, option("--ttl-secs", "N", "Its lifetime in seconds.")] = "300",
    node_id: Annotated[
        str | None, option("--node-id", "ID", "Fail unless the key has this node id.")
    ] = None,
    out: Annotated[str | None, option("--out", "PATH", "Write it here, not to stdout.")] = None,
    inspect_target: InspectTarget = False,
) -> object:
    """Sign a capability announcement, without sending it anywhere.

    The result is always compact JSON, because the signature covers that form.
    """
    identity = load_identity(key)
    if node_id is not None and ids.parse_id(node_id, "--node-id") != identity.node_id:
        raise UsageError(f"--node-id is not the key's own, {ids.format_id(identity.node_id)}")
    destination = STDOUT if out is None else Place(out, "flag")
    if inspect_target:
        signer = Signer("configured", "flag", identity.entity_id)
        return LocalPlan(source=Place(key, "flag"), destination=destination, signer=signer)
    head = {
        "node_id": identity.node_id,
        "entity_id": identity.entity_id.hex(),
        "version": parse_unsigned(version, "--version"),
        "timestamp_ns": time.time_ns(),
        "ttl_secs": parse_unsigned(ttl_secs, "--ttl-secs", bits=32),
        "capabilities": {"tags": sorted(set(map(_tag, tags))), "metadata": {}},
    }
    allowed = {
        **_allowed("allowed_nodes", nodes, "--allow-node", ids.parse_id),
        **_allowed("allowed_subnets", subnets, "--allow-subnet", _octets("subnet:", 16)),
        **_allowed("allowed_groups", groups, "--allow-group", _octets("group:", 32)),
    }
    if subnets or groups:
        log.warning("subnets and groups are self-declared and admit nobody; use --allow-node")
    signature = identity.sign(_compact(head | allowed))
    announcement = head | {"signature": signature.hex()} | allowed
    if destination is STDOUT:
        invocation.output.write(to_json(announcement))
    else:
        write_output(paths.expand(destination.path), _compact(announcement))
    return None


def _compact(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def _tag(text: str) -> str:
    if not text.strip():
        raise UsageError("a --tag is empty")
    if text.startswith(RESERVED_PREFIXES):
        raise UsageError(f"--tag {text!r} has a reserved prefix: {' '.join(RESERVED_PREFIXES)}")
    return text


def _allowed(
    key: str, texts: list[str] | None, flag: str, parse: Callable[[str, str], object]
) -> dict[str, object]:
    if texts and len(texts) > MAX_ALLOWED:
        raise UsageError(f"{flag} takes at most {MAX_ALLOWED} values, not {len(texts)}")
    return {key: [parse(text, flag) for text in texts]} if texts else {}


def _octets(prefix: str, size: int) -> Callable[[str, str], list[int]]:
    return lambda text, flag: list(
        ids.parse_hex(text.strip().lower().removeprefix(prefix), flag, size)
    )
