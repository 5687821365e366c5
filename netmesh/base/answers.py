"""An operation's result or refusal as JSON data, so that an exit code survives any relaying."""

from collections.abc import Awaitable, Mapping
from typing import Any

from netmesh.base.errors import ExitCode, NetMeshError, explain


async def answer_of(work: Awaitable[object]) -> dict[str, object]:
    try:
        return {"result": await work}
    except NetMeshError as error:
        return {"error": str(error), "code": error.exit_code}
    except OSError as error:
        return {"error": f"{error.filename}: {explain(error)}", "code": ExitCode.GENERIC}


def result_of(answer: Mapping[str, Any]) -> Any:
    """Raises the refusal, if that is what the answer holds."""
    if "error" in answer:
        refusal = NetMeshError(answer["error"])
        refusal.exit_code = ExitCode(answer["code"]) or ExitCode.GENERIC
        raise refusal
    return answer["result"]
