"""Chromium, driven with nothing watching its network.

Playwright has every WebSocket frame copied to itself, which costs more than the frame does.
"""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from typing import Any

from loadtests.bench.processes import Child, ChildError, started

_PATIENCE = 120.0
_FLAGS = (
    "--headless --no-sandbox --no-first-run --remote-debugging-pipe --ignore-certificate-errors "
    "--allow-loopback-in-peer-connection --disable-features=WebRtcHideLocalIpsWithMdns "
    "--disable-background-networking --disable-component-update --disable-renderer-backgrounding"
)


class Browser:
    def __init__(self, child: Child) -> None:
        self._child = child
        self._page: dict[str, str] = {}
        self._context: dict[str, str] = {}

    def open(self, url: str) -> None:
        """Load a page in a new profile, in place of the one before."""
        self._page = {}
        if self._context:
            self._ask("Target.disposeBrowserContext", **self._context)
        self._context = self._ask("Target.createBrowserContext")
        target = self._ask("Target.createTarget", url="about:blank", **self._context)
        self._page = self._ask("Target.attachToTarget", flatten=True, **target)
        self._ask("Page.navigate", url=url)

    def evaluate(self, function: str, *arguments: object) -> Any:
        call = f"({function})(...{json.dumps(arguments)})"
        done = self._ask("Runtime.evaluate", expression=call, awaitPromise=True, returnByValue=True)
        if "exceptionDetails" in done:
            raise ChildError(f"the page failed: {done['result'].get('description')}")
        return done["result"].get("value")

    def _ask(self, method: str, **params: object) -> Any:
        message = {"id": 1, "method": method, "params": params, **self._page}
        os.write(self._child.input, json.dumps(message).encode() + b"\0")
        while "id" not in (answer := self._child.receive(_PATIENCE, end=b"\0")):
            pass
        if "error" in answer:
            raise ChildError(f"{method} failed: {answer['error']}")
        return answer["result"]


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    """Only for the benchmarks' network namespace: nothing else keeps it from the internet."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        script = f'exec chromium {_FLAGS} --user-data-dir="$0" 3<&0 4>&1 >/dev/null 2>&1'
        with started(["sh", "-c", script, profile], group=True) as child:
            yield Browser(child)
