"""A uvloop inside a gevent process.

The loop runs in one greenlet and does its own waiting, so a call costs no greenlet switch. It
hands over to gevent at intervals, which is enough for locust's heartbeats, reports and spawning.
Both are on one thread, so other greenlets may create tasks on the loop without locks.
"""

from collections.abc import Coroutine
from typing import Any

import gevent
from gevent.resolver.blocking import Resolver

from netmesh.base.loops import new_event_loop

_GEVENT_INTERVAL = 0.01


def start(main: Coroutine[Any, Any, None]) -> gevent.Greenlet:
    """Run `main` on a new loop. The greenlet ends when it does."""
    # The SDK parses numeric addresses with getaddrinfo, for which gevent's own resolver would
    # stall the loop on a thread pool. Names go through uvloop's resolver either way.
    gevent.get_hub().resolver = Resolver()
    return gevent.spawn(_run, main)


def _run(main: Coroutine[Any, Any, None]) -> None:
    loop = new_event_loop()

    def let_gevent_run() -> None:
        gevent.idle()
        loop.call_later(_GEVENT_INTERVAL, let_gevent_run)

    loop.call_soon(let_gevent_run)
    try:
        loop.run_until_complete(main)
    finally:
        loop.close()
