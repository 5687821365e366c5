"""Whole commands that move a large file and a tree of small ones, beside rsync over ssh."""

import asyncio
import contextlib
import json
import os
import random
import select
import statistics
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter

from loadtests.bench import bridge, deployment, keys, network, report, ssh, usage
from loadtests.bench.processes import ChildError, Command, output_of, started
from loadtests.bench.trials import Bench

PACKAGES = {"rsync": "rsync", "sshd": "openssh-server", "nft": "nftables", "ethtool": "ethtool"}

_MIB = 2**20
_MAX_MIB = 200
_PATIENCE = 120
_TRANSFER = (keys.NET_MESH, "transfer")
_RELAY, _OPERATOR, _SUBNET = "127.0.0.2", "127.0.0.3", "127.0.2"


@dataclass
class _Source:
    title: str
    path: Path
    size: int
    ref: str = ""
    staging: "_Timing | None" = None


@dataclass
class _Timing:
    name: str
    command: Command
    seconds: list[float] = field(default_factory=list)
    peak_mib: float = 0

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def run(self) -> str:
        os.sync()  # No run pays for the writes of the one before.
        began = perf_counter()
        with subprocess.Popen(self.command, stdout=subprocess.PIPE, text=True) as process:
            while not select.select([process.stdout], [], [], 0.05)[0]:
                with contextlib.suppress(TypeError):  # One that is ending has no memory to show.
                    self.peak_mib = max(self.peak_mib, usage.peak_mib(process.pid))
                if perf_counter() - began > _PATIENCE:
                    process.kill()
            output = process.stdout.read()
        self.seconds.append(perf_counter() - began)
        if process.returncode:
            raise ChildError(f"{self.name} exited {process.returncode}")
        return output


def run(bench: Bench) -> None:
    report.heading(
        "Transfer",
        "Whole commands, from start to exit, with warm sources; every copy is compared with its "
        "source. A receive ends with its data flushed to the disk, and `rsync -a` does not. "
        "Staging is done once, however many receive, so it has a row of its own. That and the "
        "relay are single runs.",
    )
    large = _file("large", 256 if bench.quick else 1024)
    tree = _tree(2000 if bench.quick else 10_000)
    lossy = _file("lossy", 16 if bench.quick else 64)
    for source in (large, tree, lossy):
        _stage(source)
    with ssh.server() as shell, _holder() as (pid, flags):
        rows = []
        for source, required in ((large, 2), (tree, 1)):
            theirs = [_rsync(source, shell)]
            if source is large:
                theirs.append(_rsync(source, f"{shell} -c aes128-gcm@openssh.com", ", AES-GCM"))
            rows += _compare(bench, source, theirs, _receive(source, flags), required)
            rows.append(_row(source, source.staging))
        with network.single_packets(), (loss := network.Loss(1)).applied():
            lossy.title += ", 1% loss"
            rows += _compare(bench, lossy, [_rsync(lossy, shell)], _receive(lossy, flags))
        holder_mib = usage.peak_mib(pid)
    with _relayed_holder() as flags:
        relayed = _receive(large, flags, "receive through a UDP relay")
        _measure(1, large, [relayed])
        rows.append(_row(large, relayed))
    header = ["Content", "Command", "Time", "Rate", "Peak RSS", "Against `rsync -a`"]
    report.table(header, rows)
    print(
        f"The holder's peak RSS is {holder_mib:.0f} MiB. Under {_MAX_MIB} MiB: "
        f"{report.verdict(holder_mib < _MAX_MIB)}. Under loss, with offloads off, the kernel "
        f"dropped {loss.dropped:,} of {loss.seen:,} packets.\n"
    )
    output_of("rm", "-rf", "store", "copies", large.path, tree.path, lossy.path)


def _file(name: str, mib: int) -> _Source:
    noise = random.Random(name).randbytes(_MIB - 8)
    with Path(name).open("wb") as file:
        for number in range(mib):  # Every chunk differs, so that none is spared as a duplicate.
            file.write(number.to_bytes(8) + noise)
    return _Source(f"{mib:,} MiB file", Path(name), mib * _MIB)


def _tree(files: int) -> _Source:
    chance, size = random.Random(0), 0
    for number in range(files):
        (directory := Path("tree", str(number // 100))).mkdir(parents=True, exist_ok=True)
        size += (directory / str(number)).write_bytes(chance.randbytes(chance.randint(100, 8000)))
    return _Source(f"{files:,} files of up to 8 kB", Path("tree"), size)


def _stage(source: _Source) -> None:
    verb, key = ("send-dir", "remote_ref") if source.path.is_dir() else ("send-blob", "blob_ref")
    source.staging = _Timing("stage", [*_TRANSFER, verb, source.path, "--store", "store"])
    source.ref = json.loads(source.staging.run())[key]


@contextlib.contextmanager
def _holder() -> Iterator[tuple[int, Command]]:
    own = ["--identity", keys.PROVIDER, "--psk-hex", keys.PSK.hex()]
    allow = ["--allow", keys.CONSUMER_ORIGIN.read_text()]
    with started([*_TRANSFER, "serve", "--store", "store", *own, *allow]) as child:
        yield child.pid, bridge.consumer_flags(child.receive()["connection"])


@contextlib.contextmanager
def _relayed_holder() -> Iterator[Command]:
    """Two members that nftables lets reach nothing but the relay."""
    walls = [
        f"ip daddr {_OPERATOR} ip saddr != {{ {_RELAY}, {_OPERATOR} }}",
        f"ip saddr {_SUBNET}.0/24 ip daddr != {_RELAY}",
    ]
    with network.dropping(walls), deployment.relay(_RELAY) as (_, relay):
        operator = deployment.Operator(_OPERATOR, "--relay", relay)

        def member(host: str) -> Command:
            directory = asyncio.run(deployment.joined_directory(operator.invite(1), host, Path()))
            return ["--joined", directory, "--bind", f"{host}:0"]

        with operator.running():
            serve = [*_TRANSFER, "serve", "--store", "store", "--allow-members"]
            with started([*serve, *member(f"{_SUBNET}.1")]) as child:
                child.receive()
                yield member(f"{_SUBNET}.2")


def _rsync(source: _Source, shell: str, note: str = "") -> _Timing:
    remote = f"127.0.0.1:{source.path.absolute()}{'/' * source.path.is_dir()}"
    return _Timing(f"`rsync -a`{note}", ["rsync", "-a", "-e", shell, remote, "copy"])


def _receive(source: _Source, flags: Command, name: str = "receive") -> _Timing:
    verb = ("recv-dir", "--remote-ref") if source.path.is_dir() else ("recv-blob", "--blob-ref")
    return _Timing(name, [*_TRANSFER, *verb, source.ref, "--out", "copy", *flags])


def _measure(runs: int, source: _Source, timings: list[_Timing]) -> None:
    for _ in range(runs):
        for timing in timings:
            timing.run()
            output_of("diff", "-rq", source.path, "copy")
            if source.path.is_dir():
                # ext4 creates files slowly for a while after many have been deleted.
                Path("copies").mkdir(exist_ok=True)
                Path("copy").rename(f"copies/{os.urandom(4).hex()}")
            else:
                Path("copy").unlink()


def _compare(
    bench: Bench, source: _Source, theirs: list[_Timing], ours: _Timing, required: int = 0
) -> list[list[str]]:
    _measure(bench.runs, source, [*theirs, ours])
    ratio = theirs[0].median / ours.median
    judged = f"; at least {required}x: {report.verdict(ratio >= required)}" if required else ""
    rows = [_row(source, each, is_ours=False) for each in theirs]
    return [*rows, _row(source, ours, f"{ratio:.2f}x{judged}")]


def _row(source: _Source, timing: _Timing, against: str = "", *, is_ours: bool = True) -> list[str]:
    memory = f"{timing.peak_mib:.0f} MiB"
    memory += "" if timing.peak_mib < _MAX_MIB else f" {report.verdict(False)}"
    rate = f"{report.number(source.size / 1e6 / timing.median)} MB/s"
    return [source.title, timing.name, f"{timing.median:.2f} s", rate, memory * is_ours, against]
