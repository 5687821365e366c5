"""One seeded schedule of faults, or many days of a mesh's life. Each returns its counts."""

import asyncio
import gc
import logging
import random
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import psutil

from netmesh.protocol import session
from tests.stress.schedule import Schedule
from tests.support.managed import Site
from tests.support.sim import simulate

DAY = 86_400
_LONG_EVERY = 50


class _Errors(logging.Handler):
    def __init__(self):
        super().__init__(logging.ERROR)
        self.seen = []

    def emit(self, record):
        self.seen.append(self.format(record))


@contextmanager
def no_error_logged():
    logging.root.addHandler(errors := _Errors())
    try:
        yield errors.seen
    finally:
        logging.root.removeHandler(errors)
    assert not errors.seen, errors.seen


def _play(scenario, seed, devices, stops_nodes):
    """Run `scenario(schedule)`, and check that the mesh leaves nothing open when it stops."""

    async def main(world):
        schedule = Schedule(Site(world, Path(root)), seed, devices, stops_nodes)
        await scenario(schedule)
        gc.collect()  # A task that died unseen is reported when it is collected.
        return schedule

    descriptors = psutil.Process().num_fds()
    with tempfile.TemporaryDirectory() as root, no_error_logged():
        schedule = simulate(main, seed, delay=0.01)
    for host in [schedule.relay.host, *schedule.hosts.values()]:
        assert not [*host.sockets, *host.listeners], "a socket is left open"
        assert all(stream.is_dead for stream in host.streams), "a TCP connection is left open"
    assert psutil.Process().num_fds() <= descriptors, "a file is left open"
    schedule.counts["datagrams"] = schedule.site.net.counts["sent"]
    return schedule.counts


def run_schedule(seed):
    """Most are short, since a fault seldom needs more than a few steps to show."""
    devices, steps = (5, 25) if seed % _LONG_EVERY == 0 else (2 + seed % 2, 6)

    async def scenario(schedule):
        await schedule.begin()
        await schedule.suffer(steps)
        await schedule.mend()
        await schedule.check()

    with mock.patch.object(session, "REKEY_AFTER", random.Random(-seed).choice([10, 120, 120])):
        return _play(scenario, seed, devices, stops_nodes=True)


def run_days(days, day=DAY):
    """No node ever stops, and a membership lasts a day. Each day has faults, then hourly calls."""

    async def scenario(schedule):
        site, schedule.life = schedule.site, day
        await schedule.begin(kinds=("public", "preserving"))
        steady = schedule.running[schedule.members[0]]
        sizes = []
        for number in range(1, days + 1):
            expiry = steady.grant.membership.claim.not_after
            await schedule.suffer(3)
            await schedule.mend()
            while (left := number * day - site.now()) > 1:
                for name in schedule.members[1:]:
                    assert await schedule.call(steady, name), "a call failed on a quiet day"
                await asyncio.sleep(min(left, day / 24))
            await schedule.check()
            assert steady.grant.membership.claim.not_after > expiry, "a day had no renewal"
            sizes.append(size := _footprint(schedule))
            print(f"day {number}: {size}", flush=True)
        for name, slack in {"objects": 1000, "tasks": 5, "bytes on disk": 2**20}.items():
            early = max(size[name] for size in sizes[: max(days // 3, 1)])
            assert sizes[-1][name] <= early + slack, f"{name} grew from {early}"
        schedule.counts["handshakes of one device"] = steady.stats.handshakes

    return _play(scenario, 0, devices=2, stops_nodes=False)


def _footprint(schedule):
    gc.collect()
    files = [path for path in schedule.site.root.rglob("*") if path.is_file()]
    return {
        "objects": len(gc.get_objects()),
        "tasks": len(asyncio.all_tasks()),
        "bytes on disk": sum(path.stat().st_size for path in files),
    }
