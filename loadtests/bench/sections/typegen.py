"""How long capture and generation take, each as a whole command."""

import json
import os
import statistics
import sys
from itertools import count, cycle, islice
from pathlib import Path
from time import perf_counter

from loadtests.bench import bridge, keys, report
from loadtests.bench.processes import ChildError, output_of
from loadtests.bench.trials import Bench

_CAPTURED, _CAPTURE_SECONDS, _GENERATE_SECONDS = 300, 2, 5
_MAX_GROWTH = 1.25
# Read now: a run clears the environment and leaves the working directory.
_LISTS = Path(folder).absolute() if (folder := os.environ.get("TOOL_LISTS")) else None

_SERVER = """
import json, sys
tools = json.load(open(sys.argv[1]))
for line in sys.stdin:
    request = json.loads(line)
    reply = {"error": {"code": -32601, "message": "no such method"}}
    if request["method"] == "initialize":
        info = {"name": "many", "version": "1"}
        reply = {"result": {**request["params"], "capabilities": {"tools": {}}, "serverInfo": info}}
    elif request["method"] == "tools/list":
        reply = {"result": {"tools": tools}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""

_folders = count()


def run(bench: Bench) -> None:
    samples, origin = _samples()
    report.heading("Typegen", f"From a command's start to its exit, with copies of {origin}.")
    sizes = (50, 100) if bench.quick else (50, 250, 1000)
    rows = []
    for size in (_CAPTURED, *sizes):
        copies = enumerate(islice(cycle(samples), size))
        tools = [tool | {"name": f"{tool['name']}_{number}"} for number, tool in copies]
        Path("tools.json").write_text(json.dumps(tools))
        server = [sys.executable, "-c", _SERVER, "tools.json"]
        with bridge.wrapping(keys.NET_MESH, server) as (_, connection):
            line = ["snapshot", "--out", f"{size}.json", *bridge.consumer_flags(connection)]
            seconds = _time(size, bench.runs if size == _CAPTURED else 1, *line)
        if size == _CAPTURED:
            rows.append(_row(f"capture {size} tools", seconds, _CAPTURE_SECONDS))
    for language in ("python", "ts"):
        line = ["generate", "--language", language, "--from-snapshot"]
        first = _time(sizes[0], bench.runs, *line, f"{sizes[0]}.json")
        rows.append(_row(f"{language}, {sizes[0]} tools", first, _GENERATE_SECONDS))
        before = first / sizes[0]
        for size in sizes[1:]:
            seconds = _time(size, 1, *line, f"{size}.json")
            rows.append(_row(f"{language}, {size:,} tools", seconds, _MAX_GROWTH * before * size))
            before = seconds / size
    report.table(["Command", "Time", "Target", "Verdict"], rows)
    print(f"Past {sizes[0]} tools, the target is {_MAX_GROWTH}x the row above, per tool.\n")


def _samples() -> tuple[list[dict], str]:
    if _LISTS:
        lists = [json.loads(path.read_text()) for path in sorted(_LISTS.glob("*.json"))]
        tools = [tool for each in lists for tool in each["tools"]]
        return tools, f"{len(tools)} tools of {len(lists)} real servers"
    text = {"type": "string", "description": "Some words about this field."}
    item = {"type": "object", "properties": {"path": text, "size": {"type": "integer"}}}
    properties = {"query": text, "items": {"type": "array", "items": item}}
    schema = {"type": "object", "properties": properties, "required": ["query"]}
    tool = {"name": "made_up", "inputSchema": schema, "outputSchema": schema}
    return [tool], "one made-up tool (TOOL_LISTS=DIR takes real ones)"


def _time(tools: int, runs: int, *line: str | Path) -> float:
    times = []
    for _ in range(runs):
        out = ("--out", f"generated-{next(_folders)}") if line[0] == "generate" else ()
        began = perf_counter()
        done = json.loads(output_of(keys.NET_MESH, "typegen", *line, *out))
        times.append(perf_counter() - began)
        if done["tool_count"] != tools:
            raise ChildError(f"`typegen {line[0]}` had {done['tool_count']} of {tools} tools")
    return statistics.median(times)


def _row(what: str, seconds: float, limit: float) -> list[str]:
    shown = (f"{report.number(each)} s" for each in (seconds, limit))
    return [what, next(shown), f"under {next(shown)}", report.verdict(seconds < limit)]
