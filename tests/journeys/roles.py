"""What the hosts of a journey do, all through the real command line."""

import json
import secrets
from pathlib import Path

from tests.support.mcp import Conversation, text_of

PORT = 7700
SERVER = {"server.py": Path(__file__).parents[1] / "support" / "mcp_server.py"}
"""The files of a provider's host."""
OWN_KEYS = ("--identity", "identity.toml", "--psk-from", "file:mesh.psk")


def check_isolation(lab):
    """Containers must be separate hosts to the kernel, by their own account."""
    if lab.backend == "containers":
        seen = [host.run("readlink", "/proc/self/ns/net").stdout.strip() for host in lab]
        assert seen == [host.namespace for host in lab]
        assert len({*seen, str(Path("/proc/self/ns/net").readlink())}) == len(seen) + 1


def found_mesh(lab):
    """Give each host the PSK and an identity, and return the identities by host name."""
    check_isolation(lab)
    psk = secrets.token_hex(32)
    making = {
        host.name: host.start("net-mesh", "identity", "generate", "--out", "identity.toml")
        for host in lab
    }
    for host in lab:
        host.write("mesh.psk", psk, secret=True)
    assert [process.wait() for process in making.values()] == [0] * len(making)
    return {name: json.loads(process.stdout) for name, process in making.items()}


class Server:
    """The fixture server, on a host that has `SERVER`."""

    def __init__(self, host):
        self.host = host

    def command(self, *tools):
        files = ("--record", "record", "--pid-file", "server.pid")
        return ["python", "-S", "server.py", "--only", *tools, *files]

    def invocations(self):
        """What the server has run, by its own record, across restarts."""
        record = self.host.read("record") if self.host.exists("record") else ""
        return [json.loads(line) for line in record.splitlines()]

    def messages(self):
        return [each["arguments"]["message"] for each in self.invocations()]


class Provider(Server):
    """`wrap` around the fixture server."""

    def __init__(self, host, allow):
        super().__init__(host)
        allowed = [word for one in allow for word in ("--allow", one["operator_id_hex"])]
        self.process = host.start(
            *("net-mesh", "wrap", "test", "--listen", "--bind", host.bind(PORT), *OWN_KEYS),
            *(*allowed, "--", *self.command("echo")),
        )
        connection = self.process.event("wrapped")["connection"]
        self.node_id = connection["node_id"]
        self.echo = f"{int(self.node_id, 16)}/echo"
        self.target = (
            *("--node-addr", host.address(PORT), "--node-id", self.node_id),
            *("--node-pubkey", connection["node_pubkey"]),
        )

    def restart(self):
        self.process = self.process.restart()
        self.process.event("wrapped")


class McpHost(Conversation):
    """An MCP host on `mcp serve`."""

    def __init__(self, host, *flags):
        super().__init__()
        self.host = host
        self.process = host.start("net-mesh", "mcp", "serve", *flags)
        self.write, self.next = self.process.write, self.process.json
        self.initialize()

    @property
    def stderr(self):
        return self.process.stderr

    def approve(self, cap_id):
        approval = self.host.run("net-mesh", "mcp", "pin", "approve", cap_id)
        assert json.loads(approval.stdout)["changed"]

    def echo(self, cap_id, message):
        result = self.invoke(cap_id, message=message)
        assert not result.get("isError"), text_of(result)
        assert text_of(result) == message


class Consumer(McpHost):
    """Attached to one provider, by the PSK."""

    def __init__(self, host, provider, *flags):
        super().__init__(host, *OWN_KEYS, *provider.target, *flags)
