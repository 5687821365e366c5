"""The providers' tools, which record each run before they answer.

`store` publishes them as functions. `provider` runs this module as a stdio MCP server.
"""

import json
import os
import random
import sys
import time

from loadtests.soak import VAULT, WRITE, records

_LONGEST_WORK = 0.03


def _run(tool: str, id: str) -> dict[str, str]:
    records.append(records.Execution(id, os.environ["SOAK_PROVIDER"], tool, time.time()))
    time.sleep(random.uniform(0, _LONGEST_WORK))  # So that faults meet calls that have run.
    return {"id": id}


def write(id: str, padding: str = "") -> dict[str, str]:
    """Record a write."""
    return _run(WRITE, id)


def vault(id: str, padding: str = "") -> dict[str, str]:
    """Record a call that only the owner may make."""
    return _run(VAULT, id)


FUNCTIONS = [write, vault]


def _result(method: str, params: dict) -> dict[str, object]:
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "soak", "version": "1"}}
        return about | {"protocolVersion": "2025-06-18"}
    if method == "tools/list":
        return {"tools": [{"name": n, "inputSchema": {"type": "object"}} for n in (WRITE, VAULT)]}
    if method == "tools/call":
        done = _run(params["name"], params["arguments"]["id"])
        return {"content": [{"type": "text", "text": json.dumps(done)}], "structuredContent": done}
    return {}


def main() -> None:
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = _result(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


if __name__ == "__main__":
    main()
