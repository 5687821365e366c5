"""A process that holds many nodes, and does what its parent asks: a line of JSON each way."""

import asyncio
import json
import os
import resource
import sys
import traceback
from typing import Any

import uvloop

from loadtests.bench.processes import Child, ChildError

PATIENCE = 300.0
"""Seconds for one order. Only a collapse takes this long."""


def ask(crowd: Child, order: str, *arguments: object) -> Any:
    """Have it call its method of this name, and return the result."""
    crowd.send([order, *arguments])
    answer = crowd.receive(PATIENCE + 30)
    if "problem" in answer:
        raise ChildError(f"`{order}` failed: {answer['problem']}")
    return answer["result"]


def obey(crowd: object) -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    uvloop.run(_obey(crowd))


async def _obey(crowd: object) -> None:
    surprises = []

    def note(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        surprises.append(f"{context['message']}: {context.get('exception')!r}")
        loop.default_exception_handler(context)

    asyncio.get_running_loop().set_exception_handler(note)
    while line := await asyncio.to_thread(sys.stdin.readline):
        order, *arguments = json.loads(line)
        try:
            async with asyncio.timeout(PATIENCE):
                answer = {"result": await getattr(crowd, order)(*arguments)}
        except Exception as error:
            traceback.print_exc()
            answer = {"problem": repr(error)[:300]}
        print(json.dumps({"problem": surprises[0]} if surprises else answer), flush=True)
    os._exit(0)
