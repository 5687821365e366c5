"""The roles of a managed mesh, each on its host's default state directory."""

import json
import time

from netmesh_harness import until
from tests.journeys.roles import McpHost, Server, check_isolation

RELAY_PORT = 7000


def ask(host, *words, **options):
    """What a `net-mesh` command that must succeed prints."""
    return json.loads(host.run("net-mesh", *words, **options).stdout)


def ask_each(*commands):
    """Run each (host, line) at once, and return what they print."""
    started = [host.start("net-mesh", *line.split()) for host, line in commands]
    for process in started:
        assert process.wait() == 0, process.stderr
    return [json.loads(process.stdout) for process in started]


def ready(process):
    process.event("ready")
    return process


class Site:
    """Starts a relay on each host named `relay...`, and the operator on `operator`."""

    def __init__(self, lab, flags=lambda issuer: ()):
        """`flags` makes further ones for the operator's `up`, given its issuer's key."""
        check_isolation(lab)
        self.lab = lab
        self.operator = host = lab["operator"]
        issuer = ask(host, "enrollment", "init")["issuer"]
        relays = [each for each in lab if each.name.startswith("relay")]
        self.relays = {
            each.name: each.start(
                *("net-mesh", "-v", "relay", "serve", "--bind", each.bind(RELAY_PORT)),
                *("--allow-issuer", issuer),
            )
            for each in relays
        }
        named = [word for each in relays for word in ("--relay", each.address(RELAY_PORT))]
        self.node = host.start(
            "net-mesh", "-v", "up", "--enroll", "--bind", host.bind(7700), *named, *flags(issuer)
        )
        for process in (*self.relays.values(), self.node):
            ready(process)

    def invite(self, *hosts, terms=()):
        """Put one token on each host, as the file `token`."""
        making = [self.operator.start("net-mesh", "invite", "create", *terms) for _ in hosts]
        for host, process in zip(hosts, making, strict=True):
            assert process.wait() == 0, process.stderr
            host.write("token", json.loads(process.stdout)["token"], secret=True)

    def join(self, *hosts):
        """Invite each host and join it under its own name. Returns what `join` printed."""
        self.invite(*hosts)
        joins = [
            host.start(
                *("net-mesh", "join", "file:token", "--yes", "--name", host.name),
                *("--bind", host.bind()),
            )
            for host in hosts
        ]
        for process in joins:
            assert process.wait() == 0, process.stderr
        return [json.loads(process.stdout) for process in joins]

    def members(self):
        return {each["name"]: each for each in ask(self.operator, "member", "ls")}


class Provider(Server):
    """An unattended `up` that publishes the fixture server under its host's name."""

    def __init__(self, host, allow="members"):
        super().__init__(host)
        self.echo, self.sleep = f"{host.name}/echo", f"{host.name}/sleep"
        program, *args = self.command("echo", "sleep")
        entry = {"command": program, "args": args, "allow": allow}
        host.write("services.json", json.dumps({"mcpServers": {host.name: entry}}))
        self.process = host.start(
            *("net-mesh", "-v", "up", "--bind", host.bind(), "--services", "services.json"),
            *("--join-from", "file:token", "--name", host.name),
        )


class Consumer(McpHost):
    """`mcp serve` on a joined host, with consent for the named capabilities."""

    def __init__(self, host, *capabilities):
        consent = [word for each in capabilities for word in ("--allow-capability", each)]
        super().__init__(host, "-v", "--bind", host.bind(), *consent)

    def seconds_until_it_calls(self, provider, message):
        began = time.monotonic()
        until(lambda: not self.invoke(provider.echo, message=message).get("isError"))
        return time.monotonic() - began


def call(host, cap_id, **arguments):
    """A fresh `net-mesh call`, run to its end."""
    words = ("call", cap_id, "--bind", host.bind(), "--args", json.dumps(arguments))
    return host.run("net-mesh", *words, check=False)


def echo(host, cap_id, message):
    done = call(host, cap_id, message=message)
    assert done.status == 0, done.stderr
    assert json.loads(done.stdout)["content"] == [{"type": "text", "text": message}]
