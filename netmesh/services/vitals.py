"""What any endpoint tells a member about how it is doing. It is measured only when asked for."""

import asyncio
import contextlib
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated

import msgspec

from netmesh.base.limits import KIB
from netmesh.rpc.access import Access
from netmesh.rpc.errors import RpcError
from netmesh.rpc.handlers import Handlers
from netmesh.rpc.link import Link
from netmesh.rpc.switchboard import Switchboard

SERVICE = "netmesh.vitals"
ACTIVE = "Active"

_Word = Annotated[str, msgspec.Meta(pattern=r"\A[\w.+!-]{1,64}\Z")]
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class Vitals(msgspec.Struct, frozen=True):
    """Load and memory are those of the machine, which several endpoints may share."""

    maintenance: _Word
    cordoned: bool
    failing_daemons: _Count
    calls_running: _Count
    cpu_load_1m: Annotated[float, msgspec.Meta(ge=0, le=1e6)]
    mem_used_bytes: _Count | None
    mem_total_bytes: _Count | None
    software_version: _Word


class VitalsService:
    """Whatever supervises the node replaces the three functions."""

    def __init__(self, switchboard: Switchboard) -> None:
        self.maintenance: Callable[[], str] = lambda: ACTIVE
        self.is_cordoned: Callable[[], bool] = lambda: False
        self.failing: Callable[[], int] = lambda: 0
        self._switchboard = switchboard
        switchboard.gate.serve(SERVICE, self._answer, access=Access.PUBLIC)

    def measure(self) -> Vitals:
        handlers = handlers_at_work(self._switchboard)
        asking = any(asyncio.current_task() in each.running.values() for each in handlers)
        return Vitals(
            self.maintenance(),
            self.is_cordoned(),
            self.failing(),
            max(sum(each.calls_running for each in handlers) - asking, 0),
            round(os.getloadavg()[0], 2),
            *_memory(),
            _version(),
        )

    async def _answer(self, _: bytes) -> bytes:
        return msgspec.msgpack.encode(self.measure())


async def ask_vitals(link: Link, patience: float) -> Vitals | None:
    """None if the peer does not say, in time or in a form that makes sense."""
    unusable = (RpcError, TimeoutError, msgspec.DecodeError, UnicodeError, RecursionError)
    with contextlib.suppress(*unusable):
        reply = await link.calls.call(SERVICE, b"", patience)[1]
        return msgspec.msgpack.decode(reply, type=Vitals)
    return None


def handlers_at_work(switchboard: Switchboard) -> list[Handlers]:
    """Those that answer members and browsers, and not strangers at the door."""
    links = switchboard.links.values()
    return [link.handlers for link in links if link.is_member or link.caller.guest]


def _memory() -> tuple[int | None, int | None]:
    """Used and total bytes, which only Linux tells."""
    try:
        sizes = dict(re.findall(r"Mem(\w+): +(\d+)", Path("/proc/meminfo").read_text()))
        total, available = int(sizes["Total"]) * KIB, int(sizes["Available"]) * KIB
    except (OSError, KeyError):
        return None, None
    return total - available, total


@cache
def _version() -> str:
    from importlib.metadata import version

    return version("netmesh")
