"""`net-mesh call`: run one capability once."""

import codecs
import os
import sys
from typing import TYPE_CHECKING, Annotated, Any

from netmesh.base import paths
from netmesh.base.cap_id import CapId
from netmesh.base.errors import NetMeshError, SdkError, UsageError
from netmesh.base.limits import MAX_MESSAGE, MIB
from netmesh.cli.invocation import Invocation
from netmesh.cli.joined import plan_joined
from netmesh.cli.options import TargetOptions, argument, option
from netmesh.cli.output import to_json
from netmesh.cli.target import MeshPlan, plan_client

if TYPE_CHECKING:
    from netmesh.mcp.jsonrpc import Fields


def call(
    invocation: Invocation,
    cap_id: Annotated[str, argument("CAP_ID", "An id that a search shows, or SERVICE/TOOL.")],
    target: TargetOptions,
    args: Annotated[
        str, option("--args", "JSON|@FILE|-", "A JSON object of arguments; - reads stdin.")
    ] = "{}",
) -> object:
    """Call a capability once and print its result.

    Typing the command is the consent, so no pin is needed. The provider's policy still applies.
    If the tool reports an error, its result is printed and the exit code is 1.
    """
    capability = str(CapId.parse(cap_id))
    plan = plan_joined(invocation, target) or plan_client(invocation, target)
    if target.inspect_target:
        return plan
    if isinstance(plan, MeshPlan):
        plan.psk.read()  # On stdin, the PSK's line comes before the arguments.
    arguments = _parse_arguments(_read_arguments(args))
    from netmesh.cli.consumer import open_client
    from netmesh.cli.runner import Session, run

    async def body(session: Session) -> "Fields":
        async with open_client(session) as client:
            return await client.call(capability, arguments, require_consent=lambda _: None)

    result = _plain(run(invocation, plan, body))
    invocation.output.show(result, human=_readable(result))
    if result["isError"]:
        raise NetMeshError(f"{capability} ran and reported an error")
    return None


def _read_arguments(source: str) -> bytes:
    if source == "-":
        data = sys.stdin.buffer.read(MAX_MESSAGE + 1) if sys.stdin else b""
    elif source.startswith("@"):
        with paths.expand(source[1:]).open("rb") as file:
            data = file.read(MAX_MESSAGE + 1)
    else:
        data = os.fsencode(source)
    if len(data) > MAX_MESSAGE:
        raise UsageError(f"--args is larger than {MAX_MESSAGE // MIB} MiB")
    return data.removeprefix(codecs.BOM_UTF8)


def _parse_arguments(data: bytes) -> "Fields":
    from netmesh.mcp import jsonrpc

    try:
        return jsonrpc.decode(data, jsonrpc.FIELDS)
    except jsonrpc.Malformed as error:
        raise UsageError(f"--args must be a JSON object: {error}") from None


def _plain(result: "Fields | None") -> dict[str, Any]:
    import msgspec

    try:
        plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(result))
    except (msgspec.DecodeError, RecursionError) as error:
        raise SdkError(f"the tool ran, but its result cannot be printed: {error}") from None
    return plain


def _readable(result: dict[str, Any]) -> str:
    """The text blocks, a note for each other block, or else the structured content."""
    if not result["content"]:
        return (
            to_json(result["structuredContent"], indent=True)
            if "structuredContent" in result
            else ""
        )
    return "\n".join(map(_block, result["content"]))


def _block(block: object) -> str:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": str(kind)}:
            return f"[{kind}: shown by --output json]"
    return to_json(block)
