"""The Genesis MCP server: its start, what it adds to a call, and a call beside slow ones."""

import http.client
import json
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

from loadtests.bench import report
from loadtests.bench.keys import NET_MESH
from loadtests.bench.mcp_server import REVISION
from loadtests.bench.processes import Child, ChildError, Command, free_port, started
from loadtests.bench.trials import Bench

_SERVER = Path(sys.executable).with_name("genesismesh-mcp")
_MINIMAL = [sys.executable, "-P", Path(__file__).parents[1] / "minimal_mcp.py"]
_MAX_START, _MAX_ADDED = 1.3, 0.002
_STALLED = 8


def run(bench: Bench) -> None:
    if not find_spec("genesis_mesh"):
        report.heading("Genesis MCP server", "Not measured: the `genesis` extra is absent.")
        return
    report.heading(
        "Genesis MCP server",
        "A raw host on stdio, with every profile enabled, and a real authority on loopback. Each "
        "figure is a median, and the two sides of a row take turns.",
    )
    port = free_port()
    serve = ["--state-dir", "authority", "--bootstrap-out", "out", "--bind", f"127.0.0.1:{port}"]
    with (
        started([NET_MESH, "genesis", "authority", "serve", *serve, "--plain-http"]) as authority,
        # It takes connections and never answers.
        socket.create_server(("127.0.0.1", 0)) as silent,
    ):
        authority.receive()
        config = json.loads(Path("out/mcp.json").read_text()) | {
            "profiles": ["read", "verify", "operator", "node", "write", "sign", "local"],
            "authorities": {"silent": {"url": f"http://127.0.0.1:{silent.getsockname()[1]}"}},
            "timeout_seconds": 120,
        }
        Path("out/mcp.json").write_text(json.dumps(config))
        ours = [_SERVER, "--config", "out/mcp.json"]
        _starts(ours, 3 * bench.runs)
        with _ready(ours) as server, _ready(_MINIMAL) as minimal:
            _calls(server, minimal, port, 100 * bench.runs)


def _starts(ours: Command, rounds: int) -> None:
    def start(command: Command) -> float:
        began = perf_counter()
        with _ready(command):
            return perf_counter() - began

    times = [(start(ours), start(_MINIMAL)) for _ in range(rounds)]
    mine, least = map(median, zip(*times, strict=True))
    row = [_ms(mine), _ms(least), f"{mine / least:.2f}x", f"within {_MAX_START}x"]
    report.table(
        ["From launch", "Ours", "Minimal SDK server", "Ratio", "Target", "Verdict"],
        [["to the first tool list", *row, report.verdict(mine <= _MAX_START * least)]],
    )


def _calls(server: Child, minimal: Child, port: int, rounds: int) -> None:
    from genesis_mesh.models import RecognitionTreaty
    from genesis_mesh.trust.treaty import verify_recognition_treaty

    key = json.loads(Path("out/mcp.json").read_text())["authority_public_key"]
    terms = {"subject_sovereign_id": "peer", "subject_public_keys": [key]}
    issued = _call(server, "gm_write", "na_treaties_issue_treaty", body=terms)
    treaty = RecognitionTreaty.model_validate(issued["result"])

    def verify(record: Any) -> Callable[[], object]:
        tool = "gm_offline_treaty_verify_recognition_treaty"
        return partial(_call, server, "gm_read", tool, treaty=record, issuer_public_keys=[key])

    def row(label: str, tool: Callable[[], object], wrapped: Callable[[], object]) -> list[str]:
        times = [(_time(tool), _time(wrapped)) for _ in range(rounds)]
        whole, direct = map(median, zip(*times, strict=True))
        added = whole - direct
        cells = [_ms(whole), _ms(direct), _ms(added), f"under {_ms(_MAX_ADDED)}"]
        return [label, *cells, report.verdict(added < _MAX_ADDED)]

    core = partial(verify_recognition_treaty, treaty, [key])
    crl = partial(_call, server, "gm_read", "na_crl_get_crl")
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection:

        def get() -> None:
            connection.request("GET", "/crl")
            json.load(connection.getresponse())

        rows = [
            row("Verify a treaty offline", verify(issued["result"]), core),
            row("The same, by its handle", verify(issued["handle"]), core),
            row("`GET /crl`", crl, get),
        ]
        stalled = {"name": "na_crl_get_crl", "arguments": {"authority": "silent"}}
        for number in range(_STALLED):
            server.send(_request("tools/call", stalled) | {"id": f"stalled {number}"})
        rows.append(row(f"The same, beside {_STALLED} stalled calls", crl, get))
    report.table(["Call", "As a tool", "Directly", "Added", "Target", "Verdict"], rows)
    nothing = partial(_ask, minimal, "tools/call", {"name": "nothing"})
    floor = median(_time(nothing) for _ in range(rounds))
    print(f"The added time includes stdio and the SDK. An empty tool takes {_ms(floor)}.\n")


@contextmanager
def _ready(command: Command) -> Iterator[Child]:
    with started(command) as server:
        about = {"capabilities": {}, "clientInfo": {"name": "raw", "version": "1"}}
        _ask(server, "initialize", {"protocolVersion": REVISION, **about})
        server.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        _ask(server, "tools/list", {})
        yield server


def _request(method: str, params: dict[str, Any]) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def _ask(server: Child, method: str, params: dict[str, Any]) -> Any:
    server.send(_request(method, params))
    answer = server.receive()
    if answer["id"] != 1 or "result" not in answer:
        raise ChildError(f"{method} failed: {answer}")
    return answer["result"]


def _call(server: Child, dispatch: str, tool: str, **arguments: Any) -> Any:
    params = {"name": dispatch, "arguments": {"name": tool, "arguments": arguments}}
    body = _ask(server, "tools/call", params)["structuredContent"]
    if body["outcome"] != "ok":
        raise ChildError(f"{tool} failed: {body}")
    return body


def _time(work: Callable[[], object]) -> float:
    began = perf_counter()
    work()
    return perf_counter() - began


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.2f} ms"
