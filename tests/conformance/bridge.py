"""`wrap` and `mcp serve` of one implementation, with a raw MCP host on the consumer."""

import itertools
import json
import queue
import sys
import threading
import time
from contextlib import contextmanager

from tests.conformance.sides import CONSUMER, PROVIDER, ROOT
from tests.support.cli import PSK

SERVER = ROOT / "tests" / "support" / "mcp_server.py"
ALLOW_CONSUMER = ("--allow", CONSUMER.origin_hash)


def cap(tool_id):
    return f"{PROVIDER.node_id}/{tool_id}"


class Running:
    """A process whose stdout is lines of JSON."""

    def __init__(self, process):
        self.process = process
        self._lines = queue.Queue()
        self.reader = threading.Thread(target=self._read)
        self.reader.start()

    def _read(self):
        for line in self.process.stdout:
            self._lines.put(json.loads(line))
        self._lines.put(None)

    def next(self, timeout=30):
        """The next message, or None at the end of the output."""
        return self._lines.get(timeout=timeout)


class Host(Running):
    _ids = itertools.count(1)

    def _write(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def send(self, method, **params):
        request_id = next(self._ids)
        self._write(id=request_id, method=method, params=params)
        return request_id

    def reply(self, timeout=30):
        while "id" not in (message := self.next(timeout)):
            pass
        return message

    def request(self, method, **params):
        self.send(method, **params)
        return self.reply()

    def initialize(self, version="2025-06-18"):
        client = {"name": "conformance", "version": "1"}
        reply = self.request(
            "initialize", protocolVersion=version, capabilities={}, clientInfo=client
        )
        self._write(method="notifications/initialized")
        return reply["result"]

    def tools(self):
        return self.request("tools/list")["result"]["tools"]

    def call(self, name, /, **arguments):
        return self.request("tools/call", name=name, arguments=arguments)["result"]

    def invoke(self, tool_id, **arguments):
        return self.call("net_invoke_capability", cap_id=cap(tool_id), arguments=arguments)

    def search_until_found(self, query):
        """The original finds nothing until its provider's first announcement, 10 s in."""
        deadline = time.monotonic() + 40
        while "structuredContent" not in (
            found := self.call("net_search_capabilities", query=query)
        ):
            assert time.monotonic() < deadline, found
            time.sleep(0.2)
        return found


@contextmanager
def _running(kind, cli, *line, env=None):
    with cli.start(*line, env=env, stderr=None) as process:
        running = kind(process)
        try:
            yield running
        finally:
            process.terminate()
            running.reader.join()


@contextmanager
def wrap(cli, *flags, server=("--only", "echo"), env=None):
    """Yields the listening provider, with its first event as `wrapped`."""
    line = ["wrap", "sample", "--listen", "--identity", "provider.toml", "--psk-hex", PSK, *flags]
    with _running(Running, cli, *line, "--", sys.executable, SERVER, *server, env=env) as provider:
        provider.wrapped = provider.next()
        yield provider


def attach(provider, identity="consumer.toml", psk=PSK):
    connection = provider.wrapped["connection"]
    return [
        *("--identity", identity, "--psk-hex", psk, "--node-addr", connection["bind"]),
        *("--node-id", connection["node_id"], "--node-pubkey", connection["node_pubkey"]),
    ]


def serve(cli, provider, *flags, identity="consumer.toml"):
    return _running(Host, cli, "mcp", "serve", *attach(provider, identity), *flags)


@contextmanager
def bridged(cli, *tools, server=(), env=None):
    """An initialised host that may call `tools` of a provider that admits it."""
    consent = [word for tool in tools for word in ("--allow-capability", cap(tool))]
    with (
        wrap(cli, *ALLOW_CONSUMER, server=("--only", *tools, *server), env=env) as provider,
        serve(cli, provider, *consent) as host,
    ):
        host.initialize()
        host.provider = provider
        yield host
