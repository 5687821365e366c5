"""What the figures were measured on."""

import os
import platform
import re
import shutil
from importlib.metadata import distributions, version
from pathlib import Path

import psutil

from loadtests.bench import network, report
from loadtests.bench.processes import output_of
from loadtests.bench.trials import Bench

_PEERS = ("net-mesh", "net-mesh-cli", "nats-py", "eclipse-zenoh", "grpcio", "mcp-proxy", "uvloop")


def describe(bench: Bench) -> None:
    runs = "a quick run, not fit to quote" if bench.quick else f"the median of {bench.runs} runs"
    report.heading(
        "Machine",
        f"Client and server are separate processes, on loopback at MTU {network.MTU}, with uvloop. "
        f"Runs are warmed up and interleaved, and every reply is compared whole. Each figure is "
        f"{runs}.",
    )
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    site = [str(path) for path in bench.peers.parent.glob("lib/*/site-packages")]
    installed = {each.name.replace("_", "-"): each.version for each in distributions(path=site)}
    peers = [f"{name} {installed[name]}" for name in _PEERS]
    if shutil.which("nats-server"):
        peers.append(output_of("nats-server", "--version").strip().replace(": v", " "))
    ours = [f"{name} {version(name)}" for name in ("netmesh", "cryptography", "msgspec", "uvloop")]
    rows = {
        "CPU": model[1] if model else platform.machine(),
        "Cores": str(len(os.sched_getaffinity(0))),
        "Load average at the start": f"{os.getloadavg()[0]:.2f}",
        "Memory": f"{psutil.virtual_memory().total / 2**30:.1f} GiB",
        "Kernel": f"{platform.system()} {platform.release()}",
        "Python": platform.python_version(),
        "Ours": ", ".join(ours),
        "Peers": ", ".join(peers),
    }
    report.table(["", ""], rows.items())
