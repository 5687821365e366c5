"""An operator's day: a rolling restart under load, a lost replica, and a freeze by two of three."""

import json
import signal

import pytest

from netmesh_harness import Host, until
from tests.images.engine import run
from tests.journeys.managed import Site, ask, ready
from tests.journeys.roles import SERVER, Server

WEB = ("web1", "web2", "web3")
LOCUST = [
    *("locust", "--locustfile", "/opt/netmesh/loadtests/locustfile.py", "--headless"),
    *("--only-summary", "--users", "4", "--spawn-rate", "100", "--pace", "20"),
    *("--joined", "state", "--provider", "web1", "--capability", "web1/sleep"),
    *("--failover-to", "web2/sleep,web3/sleep", "--request", '{"seconds": 0.05}'),
    *("--expect", "awake", "--reports", "reports", "McpUser"),
]


class Web(Server):
    def __init__(self, host):
        super().__init__(host)
        program, *args = self.command("sleep")
        entry = {"command": program, "args": args, "allow": "members", "substitutable": True}
        host.write("services.json", json.dumps({"mcpServers": {host.name: entry}}))
        self.process = host.start(
            *("net-mesh", "up", "--bind", host.bind(), "--services", "services.json"),
            *("--join-from", "file:token", "--name", host.name),
        )

    def await_calls(self):
        before = len(self.invocations())
        until(lambda: len(self.invocations()) > before + 3)


@pytest.fixture
def loadtest_image():
    built = run("make", "loadtest-image")
    assert built.code == 0, built.err
    return "netmesh/loadtest:latest"


@pytest.mark.containers
@pytest.mark.timeout(900)
def test_a_rolling_restart_a_lost_replica_and_a_freeze(harness, loadtest_image):
    lab = harness.start(
        Host("operator"),
        Host("load", image=loadtest_image),
        *(Host(name, files=SERVER) for name in WEB),
    )
    operator, load = lab["operator"], lab["load"]
    alice, bob = (ask(each, "identity", "generate", "--out", "key") for each in (load, lab["web3"]))
    keys = f"{alice['public_key_hex']},{bob['public_key_hex']}"
    site = Site(lab, lambda _: ("--operator", keys, "--ice-threshold", "2"))
    site.invite(load, *(lab[name] for name in WEB))
    webs = {name: Web(lab[name]) for name in WEB}
    ask(load, "join", "file:token", "--yes", "--state-dir", "state")
    for web in webs.values():
        web.process.event("service_started")

    locust = load.start(*LOCUST)
    webs["web1"].await_calls()
    for name, web in webs.items():
        ask(operator, "admin", "drain", name, "--drain-for", "20s", "--wait")
        served = len(web.invocations())
        assert web.process.stop() == 0
        web.process = ready(web.process.restart())
        assert len(web.invocations()) == served
        ask(operator, "admin", "exit-maintenance", name, "--wait")
        web.await_calls()
    locust.signal(signal.SIGTERM)
    assert locust.wait() == 0, locust.stderr
    total = load.read("reports/locust_stats.csv").splitlines()[-1].split(",")
    assert (total[1], total[3]) == ("Aggregated", "0")
    assert 0 < int(total[2]) <= sum(len(web.invocations()) for web in webs.values())

    def holders():
        snapshot = ask(operator, "snapshot", "get")
        [replica] = snapshot["replicas"].values()
        peers = (snapshot["peers"].get(str(node), {}) for node in replica["holders"])
        return {peer.get("name") for peer in peers} & set(WEB)

    operator.write("data", "precious")
    ref = ask(operator, "transfer", "send-blob", "data", "--stage")["blob_ref"]
    ask(operator, "transfer", "keep", ref, "--copies", "2", "--on", ",".join(WEB))
    [lost] = until(holders)
    webs[lost].process.stop()
    [heir] = until(lambda: holders() - {lost})
    ask(lab[heir], "transfer", "recv-blob", "--blob-ref", ref, "--out", "copy")
    assert lab[heir].read("copy") == "precious"

    freeze = "ice", "freeze-cluster", "--ttl", "5m", "--joined", "state", "--identity", "key"
    ask(load, *freeze, "--propose", "freeze.json")
    commit = *freeze, "--proposal", "freeze.json", "--yes"
    assert load.run("net-mesh", *commit, check=False).status == 5
    lab["web3"].write("freeze.json", load.read("freeze.json"))
    signature = ask(lab["web3"], "ice", "sign", "freeze.json", "--identity", "key", "--yes")
    ask(load, *commit, "--sig", json.dumps(signature))
    refused = operator.run("net-mesh", "admin", "cordon", heir, check=False)
    assert (refused.status, "frozen" in refused.stderr) == (3, True)
    assert ask(operator, "audit", "verify")["intact"]
