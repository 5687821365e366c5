"""Calls over a long, narrow or lossy path, and a bottleneck shared with a TCP flow."""

import contextlib
import socket
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path as File

from loadtests.bench import report
from loadtests.bench.meter import Sample
from loadtests.bench.trials import GRPC, NETMESH, Bench, Contender, Trial
from loadtests.bench.wire import FAR, NEAR, Path, Wire
from loadtests.bench.workload import BESIDE_BULK, MB, Workload

_SMALL, _BULK = Workload(16), Workload(4, reply_size=MB)
_NARROW = Path(0.02, 0, 10)
_GRACE = 60
_TCP = File("/proc/sys/net/ipv4")


def run(bench: Bench) -> None:
    report.heading(
        "Over a wide-area path",
        f"One run each. TCP's congestion control is "
        f"{(_TCP / 'tcp_congestion_control').read_text().strip()}, this machine's default. Bulk is "
        "1 MB replies, 4 in flight. Small calls are 64 B, 16 in flight.",
    )
    paths = [Path(trip, loss, 50) for trip in (0.02, 0.1) for loss in (0, 1, 5)]
    header = ["Path", "Bulk, netmesh", "grpc", "Ratio", "Small p99, netmesh", "grpc", "Ratio"]
    rows = (
        [str(path), *_pair(bench, path, _BULK, "rate"), *_pair(bench, path, _SMALL, "p99")]
        for path in (*paths, _NARROW)
    )
    report.table(header, rows)
    beside = _pair(bench, _NARROW, _BULK, "p50", BESIDE_BULK)
    report.table(["", "netmesh", "grpc", "Ratio"], [[f"A call beside bulk, {_NARROW}", *beside]])
    kinds = (_TCP / "tcp_available_congestion_control").read_text().split()
    shares = ([kind, *(_share(bench, each, kind) for each in (NETMESH, GRPC))] for kind in kinds)
    report.table([f"Share of {_NARROW}, beside one TCP flow", "netmesh", "grpc"], shares)


def _measure(
    bench: Bench, wire: Wire, who: Contender, workload: Workload, seconds: float, *options: str
) -> Sample:
    trial = Trial(replace(who, options=(f"ip={NEAR}", f"via={FAR}", *options)), workload)
    return bench.once(trial, seconds, _GRACE, wire.counting())


def _pair(bench: Bench, path: Path, workload: Workload, field: str, *options: str) -> list[str]:
    values = []
    for contender in (NETMESH, GRPC):
        with Wire(path).laid() as wire:
            seconds = 4 if workload is _BULK else 100 * path.round_trip
            sample = _measure(bench, wire, contender, workload, seconds, *options)
        values.append(None if sample.problem else getattr(sample, field))
    unit, scale = ("MB/s", 1) if field == "rate" else ("ms", 1000)
    cells = [f"{report.number(value * scale)} {unit}" if value else "fails" for value in values]
    return [*cells, f"{values[0] / values[1]:.2f}x" if all(values) else ""]


def _share(bench: Bench, contender: Contender, kind: str) -> str:
    with Wire(_NARROW).laid() as wire, _tcp_flow(kind) as port:
        sample = _measure(bench, wire, contender, _BULK, 6)
    theirs = wire.counted.pop(port, 0)
    ours = max(wire.counted.values(), default=0)
    return "fails" if sample.problem else f"{ours / (ours + theirs):.0%}"


@contextlib.contextmanager
def _tcp_flow(kind: str) -> Iterator[int]:
    """From a server to its client, as replies go. Yields the sender's port."""

    def repeat(step) -> None:
        with contextlib.suppress(OSError):
            while step():
                pass

    with socket.create_server((NEAR, 0)) as server:
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, kind.encode())
        port = server.getsockname()[1]
        with socket.create_connection((FAR, port)) as reader, server.accept()[0] as writer:
            for step in (lambda: writer.send(bytes(65536)), lambda: reader.recv(65536)):
                threading.Thread(target=repeat, args=[step], daemon=True).start()
            yield port
            for end in (writer, reader):
                end.shutdown(socket.SHUT_RDWR)
