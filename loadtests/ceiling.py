"""How much of the SDK's own rate one locust worker reaches: `python -m loadtests.ceiling`.

Both keep the same number of checked echoes in flight on one connection to the same provider. They
take turns, and each round gives one ratio.
"""

import argparse
import asyncio
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from loadtests import echo, launch
from loadtests.bench.meter import Meter, awaiting
from loadtests.bench.processes import ChildError, output_of
from loadtests.bench.workload import SMALL, Workload
from loadtests.generator import attachment
from loadtests.generator.options import count
from netmesh.base.loops import new_event_loop

_IN_FLIGHT = 64


async def _sdk_rate(target: list[str], seconds: int) -> float:
    parser = argparse.ArgumentParser()
    attachment.add_options(parser)
    async with attachment.resolve(parser.parse_args(target)).connect() as peer:
        meter = Meter(Workload(_IN_FLIGHT), seconds, grace=10)
        await awaiting(partial(peer.call, echo.SERVICE))(meter)
    sample = meter.sample()
    if sample.problem:
        raise ChildError(f"the SDK's calls failed: {sample.problem}")
    return sample.rate


def _worker_rate(target: list[str], seconds: int) -> float:
    with tempfile.TemporaryDirectory() as reports:
        output_of(
            *(*launch.locust(), *target, "--processes=1", f"--reports={reports}"),
            *(f"--users={_IN_FLIGHT}", f"--spawn-rate={_IN_FLIGHT}", f"--run-time={seconds}"),
            *(f"--sizes={SMALL}", "RpcUser"),
        )
        return float(launch.read_report(Path(reports))[0]["Requests/s"])


def main() -> None:
    parser = argparse.ArgumentParser("python -m loadtests.ceiling", description=__doc__)
    parser.add_argument("--rounds", type=count, default=5)
    parser.add_argument("--seconds", type=int, choices=range(1, 31), default=5, metavar="1..30")
    options = parser.parse_args()
    print(f"Calls/s of {SMALL} B, {_IN_FLIGHT} in flight\n{'SDK':>9} {'worker':>9} {'share':>6}")
    shares = []
    with (
        launch.echo_mesh(with_tool=False) as target,
        asyncio.Runner(loop_factory=new_event_loop) as runner,
    ):
        for _ in range(options.rounds):
            sdk = runner.run(_sdk_rate(target, options.seconds))
            worker = _worker_rate(target, options.seconds)
            shares.append(worker / sdk)
            print(f"{sdk:9,.0f} {worker:9,.0f} {shares[-1]:6.0%}", flush=True)
    print(f"One worker reaches {statistics.median(shares):.0%} of the SDK's rate (the median).")


if __name__ == "__main__":
    try:
        main()
    except ChildError as error:
        sys.exit(str(error))
