"""One side of one run: `worker JOB` serves, and `worker JOB ADDRESS` calls and measures.

It runs in our environment or in the peers', so it imports only uvloop and the job's adapter.
"""

import asyncio
import json
import os
import signal
import sys
import traceback
from dataclasses import asdict
from importlib import import_module
from types import ModuleType

import uvloop

from loadtests.bench.job import Job
from loadtests.bench.meter import Meter
from loadtests.bench.workload import BESIDE_BULK, Workload


async def report(message: object) -> bool:
    """Tell the parent, and wait for its word. False means that it has finished or died."""
    print(json.dumps(message), flush=True)
    return bool(await asyncio.to_thread(sys.stdin.readline))


async def serve(adapter: ModuleType, job: Job) -> None:
    async with adapter.serve(job) as address:
        await report(address)


async def measure(adapter: ModuleType, job: Job, address: str) -> None:
    async with adapter.connect(job, job.dialed(address)) as drive:
        for seconds in (job.warm_up, job.seconds):
            meter = Meter(job.workload, seconds, job.grace)
            if BESIDE_BULK in job.options:
                bulk, meter = meter, Meter(Workload(1, 32, 32), seconds, job.grace)
                await asyncio.gather(drive(bulk), drive(meter))
            else:
                await drive(meter)
            if not await report(asdict(meter.sample())):
                return


async def main(encoded: str, address: str | None = None) -> None:
    job = Job.decode(encoded)
    adapter = import_module(f"loadtests.bench.adapters.{job.adapter}")
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    try:
        await (serve(adapter, job) if address is None else measure(adapter, job, address))
    except Exception:
        traceback.print_exc()
    finally:
        # A library's threads may be stuck in a call that is never answered.
        os._exit(0)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
