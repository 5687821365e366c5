"""Chromium's calls through an anchor, beside the SDK's calls to the same tool."""

import contextlib
import json
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import uvloop

from loadtests.bench import browser_tools, report, usage
from loadtests.bench.devtools import chromium
from loadtests.bench.keys import NET_MESH
from loadtests.bench.processes import output_of, started
from loadtests.bench.trials import Bench
from netmesh import Mesh

PACKAGES = {"chromium": "chromium"}

_PSK = b"b" * 32
_SMALL, _LARGE, _PEERS = 64, 1_000_000, 200
_MAX_FIRST_MS, _MAX_ADDED_MS, _MAX_MIB = 1000, 3, 500
_CARRIERS = {"WebRTC alone": "webrtc", "WebSocket alone": "websocket", "Both (the default)": None}
_TOOL = "bench/pad"

_CONNECT = """async (credential, carrier) => {
  const { connect } = await import("/netmesh.js");
  const mesh = await connect(credential, carrier ? { carrier } : {});
  await mesh.call("bench/pad", { text: "", size: 64 });
  const answeredAt = performance.now();
  while (mesh.carrier !== (carrier ?? "webrtc")) {
    await new Promise((resolve) => mesh.addEventListener("statechange", resolve, { once: true }));
  }
  (globalThis.kept ??= []).push((globalThis.mesh = mesh));
  return answeredAt;
}"""
_CROWD = f"""async (count) => {{
  const {{ requestCredential }} = await import("/netmesh.js");
  while (count--) await ({_CONNECT})(await requestCredential(origin, "bench"));
  if (kept.some((each) => each.carrier !== "webrtc")) throw Error("a peer was lost");
}}"""
_RATE = """async (size, inFlight, seconds) => {
  const began = performance.now(), text = "x".repeat(64);
  let calls = 0;
  await Promise.all(Array.from({ length: inFlight }, async () => {
    for (; performance.now() - began < seconds * 1000; calls++) {
      if ((await mesh.call("bench/pad", { text, size })).length !== size) throw Error("wrong");
    }
  }));
  return (calls * 1000) / (performance.now() - began);
}"""


def run(bench: Bench) -> None:
    seconds = 0.3 if bench.quick else 0.7
    report.heading(
        "Browser",
        "Headless Chromium calls a native tool through an anchor, over TLS. A round trip is the "
        f"mean of calls made one at a time. Each figure is the median of {bench.runs} runs.",
    )

    def median(measure: Callable[[], float]) -> float:
        return statistics.median(measure() for _ in range(bench.runs))

    with contextlib.ExitStack() as stack:
        pid, ready = stack.enter_context(_mesh())
        native = median(lambda: uvloop.run(_native_round_trip(ready["connection"], seconds)))
        browser, url = stack.enter_context(chromium()), ready["bootstrap_url"]

        def visit(carrier: str | None = None) -> float:
            credential = _credential()
            browser.open(url)
            return browser.evaluate(_CONNECT, credential, carrier)

        first, rows, trips = median(visit), [], {}
        for label, carrier in _CARRIERS.items():
            visit(carrier)
            one, many, bulk = (
                median(partial(browser.evaluate, _RATE, size, in_flight, seconds))
                for size, in_flight in [(_SMALL, 1), (_SMALL, 64), (_LARGE, 4)]
            )
            trips[carrier] = 1e3 / one
            rates = report.CALL_RATE.show(many), report.bandwidth(_LARGE).show(bulk)
            rows.append([label, _ms(1e3 / one), *rates])
        browser.evaluate(_CROWD, _PEERS - 1)
        mib = usage.rss_mib(pid)
    added = trips[None] - native
    report.table(["Carrier", "Round trip", "64 B, 64 in flight", "1 MB replies, 4 in flight"], rows)
    report.table(
        ["", "Measured", "Required", "Verdict"],
        [
            _judged("Page load to first result, in a new profile", first, _MAX_FIRST_MS, "ms"),
            _judged(f"Added to the SDK's round trip of {_ms(native)}", added, _MAX_ADDED_MS, "ms"),
            _judged(
                f"The anchor's RSS with {_PEERS} peers, on both carriers", mib, _MAX_MIB, "MiB"
            ),
        ],
    )


@contextlib.contextmanager
def _mesh() -> Iterator[tuple[int, dict[str, Any]]]:
    """An anchor, which is the directory too, and a provider."""
    from tests.anchor.certificates import self_signed

    certificate, key = self_signed()
    for name, content in {"psk": _PSK.hex().encode(), "cert": certificate, "key": key}.items():
        Path(f"anchor.{name}").touch(0o600)
        Path(f"anchor.{name}").write_bytes(content)
    output_of(NET_MESH, "identity", "generate", "--out", "anchor.provider")
    common = ["--psk-from", "file:anchor.psk", "--bind", "127.0.0.1:0"]
    serve = [NET_MESH, "anchor", "serve", *common, "--state-dir", "anchor", "--game", "bench"]
    serve += ["--url", "https://127.0.0.1:0", "--listen", "127.0.0.1:0"]
    serve += ["--tls-cert", "anchor.cert", "--tls-key", "anchor.key"]
    with started([*serve, "--offers-per-minute=999", "--credentials-per-minute=999"]) as anchor:
        ready = anchor.receive()
        at = ready["connection"]
        provide = [NET_MESH, "serve", browser_tools.__file__, "--name", "bench", *common]
        provide += ["--node-addr", at["bind"], "--node-id", at["node_id"]]
        provide += ["--node-pubkey", at["node_pubkey"], "--identity", "anchor.provider"]
        with started([*provide, "--allow-members", "--allow-anchor", ready["entity_id"]]) as tools:
            tools.receive()
            yield anchor.pid, ready


def _credential() -> str:
    mint = ("anchor", "credential", "mint", "--state-dir", "anchor", "--allow-capability", _TOOL)
    return json.loads(output_of(NET_MESH, *mint))["credential"]


async def _native_round_trip(directory: dict[str, str], seconds: float) -> float:
    async with Mesh(psk=_PSK, bind="127.0.0.1:0") as mesh:
        mesh.attach(await mesh.connect("{node_id}@{bind}#{node_pubkey}".format(**directory)))
        arguments = {"text": "x" * _SMALL, "size": _SMALL}
        await mesh.call(_TOOL, arguments)
        began, calls = perf_counter(), 0
        while perf_counter() - began < seconds:
            await mesh.call(_TOOL, arguments)
            calls += 1
        return 1e3 * (perf_counter() - began) / calls


def _ms(value: float) -> str:
    return f"{report.number(value)} ms"


def _judged(label: str, value: float, limit: float, unit: str) -> list[str]:
    shown = f"{report.number(max(value, 0))} {unit}"
    return [label, shown, f"under {limit:,} {unit}", report.verdict(value < limit)]
