"""Starting `wrap` and `mcp serve` as real processes, and talking to them.

    with Bridge(tmp_path) as bridge:
        provider = bridge.wrap()
        host = bridge.serve(provider, "--allow-capability", provider.cap("echo"))
        host.invoke(provider.cap("echo"), message="hello")

`prefix=["ip", "netns", "exec", "x"]` runs either one under another command.
"""

import contextlib
import itertools
import json
import queue
import subprocess
import sys
import threading
from pathlib import Path

import psutil

from netmesh.base.ids import format_id
from netmesh.store.identity_file import IdentityFile
from netmesh.store.pins import PinStore
from netmesh_harness import until as until
from tests.support.cli import PSK, Cli

SERVER = [sys.executable, "-S", str(Path(__file__).with_name("mcp_server.py"))]
MODERN_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
PATIENCE = 30


def read_lines(path):
    """The complete JSON lines of a file that another process may be writing."""
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def text_of(result):
    return "".join(block["text"] for block in result["content"])


class Running:
    """A process whose stdout is JSON lines."""

    def __init__(self, cli, argv, log):
        self._log = log
        with log.open("wb") as stderr:
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(
                argv, stdin=pipe, stdout=pipe, stderr=stderr, cwd=cli.home, env=cli.env
            )
        self._lines = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(None)

    @property
    def stderr(self):
        return self._log.read_text()

    def next(self, timeout=PATIENCE):
        """The next line, parsed, or None once the output has ended."""
        try:
            line = self._lines.get(timeout=timeout)
        except queue.Empty:
            raise AssertionError(f"no output in {timeout} s; stderr: {self.stderr}") from None
        return line and json.loads(line)

    def wait(self):
        return self.process.wait(PATIENCE)

    def kill(self):
        self.process.kill()
        self.wait()

    def close(self):
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        self.kill()
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        self._reader.join(PATIENCE)


class Provider(Running):
    """A running `wrap`. `address` may be replaced where its bind cannot be dialled."""

    def __init__(self, cli, argv, log, record):
        super().__init__(cli, argv, log)
        self._record = record

    def await_ready(self):
        self.wrapped = self.next()
        assert self.wrapped, self.stderr
        self.connection = self.wrapped["connection"]
        self.address = self.connection["bind"]
        self.node_id = int(self.connection["node_id"], 16)
        return self

    @property
    def target(self):
        return [
            *("--node-addr", self.address),
            *("--node-id", self.connection["node_id"]),
            *("--node-pubkey", self.connection["node_pubkey"]),
        ]

    def cap(self, tool):
        return f"{self.node_id}/{tool}"

    def invocations(self):
        """What the fixture server has run, by its own record."""
        return read_lines(self._record)


class Conversation:
    """The host's side of MCP. A subclass gives `write(data)`, `next(timeout)` and `stderr`."""

    def __init__(self):
        self._ids = itertools.count(1)
        self.unclaimed = []
        """Messages that were read while waiting for another."""

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False).encode() + b"\n")

    def begin(self, method, **params):
        """Send a request and return its id."""
        request_id = next(self._ids)
        self.send(id=request_id, method=method, params=params)
        return request_id

    def begin_invoke(self, cap_id, /, **arguments):
        arguments = {"cap_id": cap_id, "arguments": arguments}
        return self.begin("tools/call", name="net_invoke_capability", arguments=arguments)

    def take(self, wanted, timeout=PATIENCE):
        for message in self.unclaimed:
            if wanted(message):
                self.unclaimed.remove(message)
                return message
        while message := self.next(timeout):
            if wanted(message):
                return message
            self.unclaimed.append(message)
        raise AssertionError(f"mcp serve ended: {self.stderr}")

    def answer(self, request_id, timeout=PATIENCE):
        return self.take(lambda message: message.get("id", ...) == request_id, timeout)

    def notification(self, method="notifications/tools/list_changed"):
        return self.take(lambda message: message.get("method") == method)

    def request(self, method, **params):
        return self.answer(self.begin(method, **params))

    def initialize(self):
        client = {"name": "test", "version": "1"}
        params = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        result = self.request("initialize", **params)["result"]
        self.send(method="notifications/initialized")
        return result

    def call(self, name, /, **arguments):
        return self.request("tools/call", name=name, arguments=arguments)["result"]

    def invoke(self, cap_id, /, **arguments):
        return self.answer(self.begin_invoke(cap_id, **arguments))["result"]

    def search(self, query=""):
        result = self.call("net_search_capabilities", query=query)
        return result.get("structuredContent", {"capabilities": []})["capabilities"]

    def pinned_tools(self):
        return self.request("tools/list")["result"]["tools"][5:]


class Host(Running, Conversation):
    """A raw MCP host on a running `mcp serve`."""

    def __init__(self, cli, argv, log):
        Running.__init__(self, cli, argv, log)
        Conversation.__init__(self)

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def finish(self):
        """End the input, and return every message that has not been claimed."""
        self.process.stdin.close()
        return [*self.unclaimed, *iter(self.next, None)]


class Bridge(contextlib.ExitStack):
    """Owns a home directory, its identities and pins, and every process started through it."""

    def __init__(self, home):
        super().__init__()
        self.cli = Cli(home)
        self.home = self.cli.home
        self.pins = PinStore(self.home / "pins.json")
        self._identities = {}
        self._numbers = itertools.count(1)

    def identity(self, name):
        """The identity kept in `<name>.toml`, made on first use."""
        if name not in self._identities:
            made = IdentityFile.generate()
            made.save(self.home / f"{name}.toml")
            self._identities[name] = made.identity
        return self._identities[name]

    def flags(self, identity, peer=None):
        """The target flags of a node that attaches to `peer`."""
        self.identity(identity)
        own = ["--identity", str(self.home / f"{identity}.toml"), "--psk-hex", PSK]
        return own + (peer.target if peer else [])

    def start_wrap(
        self,
        *flags,
        identity="provider",
        allow=("consumer",),
        via=None,
        server=(),
        command=None,
        prefix=(),
    ):
        """`via` is a provider to attach to. `server` holds options for the default `command`."""
        number = next(self._numbers)
        record = self.home / f"invocations-{number}.jsonl"
        command = command or [*SERVER, "--record", record, *server]
        for name in allow:
            flags += ("--allow", format_id(self.identity(name).origin_hash))
        flags += (*self.flags(identity, via), *(() if via else ("--listen",)))
        argv = self.cli.argv("wrap", "test", *flags, "--", *command)
        provider = Provider(self.cli, [*prefix, *argv], self.home / f"{number}.log", record)
        self.callback(provider.close)
        return provider

    def serve_functions(self, source, *flags):
        """A running `net-mesh serve` that admits the consumer."""
        allow = ("--allow", self.identity("consumer").entity_id.hex())
        argv = self.cli.argv("serve", source, "--listen", *allow, *self.flags("provider"), *flags)
        provider = Provider(self.cli, argv, self.home / f"{next(self._numbers)}.log", None)
        self.callback(provider.close)
        return provider

    def wrap(self, *flags, **options):
        return self.start_wrap(*flags, **options).await_ready()

    def serve_argv(self, peer, *flags, identity="consumer"):
        own = ["--pin-store", self.pins.path, *self.flags(identity, peer)]
        return self.cli.argv("mcp", "serve", *own, *flags)

    def serve(self, peer, *flags, identity="consumer", prefix=()):
        argv = [*prefix, *self.serve_argv(peer, *flags, identity=identity)]
        host = Host(self.cli, argv, self.home / f"{next(self._numbers)}.log")
        self.callback(host.close)
        host.greeting = host.initialize()
        return host
