"""compose/compose.yaml, started by the README's own commands."""

import json
import os
import re
import subprocess

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from netmesh_harness import until
from tests.compose.stack import DIRECTORY, TOKYO, check_hardened, check_tokyo_time
from tests.images.engine import ROOT, STATE, docker
from tests.support.mcp import text_of

pytestmark = [pytest.mark.containers, pytest.mark.timeout(900)]

DEVICES = ("provider", "consumer")
NODE_FILES = f"{STATE}/data/net-mesh/nodes/default/node"
FETCH = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"


def test_the_readme_ends_in_a_tool_call_on_a_mesh_that_lasts(stack_of):
    """One test, because each step needs the mesh as the last one left it."""
    stack = stack_of()
    follow_the_readme(stack)
    check_consent(stack)
    check_monitoring(stack)
    check_isolation(stack)
    check_secrecy(stack)
    check_restart(stack)
    check_eviction(stack)
    check_readmission(stack)


def follow_the_readme(stack):
    section = (ROOT / "README.md").read_text().partition("## Deploy with compose\n")[2]
    script = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    env = os.environ | stack.variables
    done = subprocess.run(
        ["sh", "-ec", script], cwd=ROOT, env=env, input="", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr + stack.ask("logs").out
    check_tokyo_time(json.loads(done.stdout[done.stdout.rindex("\n{") :]))


def check_consent(stack):
    conversion = {"source_timezone": "UTC", "time": "01:00", "target_timezone": "UTC"}
    with stack.mcp_host() as host:
        check_tokyo_time(host.invoke("time/get_current_time", **TOKYO))
        refusal = host.invoke("time/convert_time", **conversion)
    assert refusal["isError"]
    assert "net-mesh mcp pin approve" in text_of(refusal)


def check_monitoring(stack):
    """Every target answers, and some target has each metric and label value of the alerts."""
    config = yaml.safe_load((DIRECTORY / "prometheus/prometheus.yml").read_text())
    [job] = config["scrape_configs"]
    targets = [target for group in job["static_configs"] for target in group["targets"]]
    assert {each.partition(":")[0] for each in targets} == {"relay", "operator", *DEVICES}
    pages = (
        stack.exec_in_container(["python", "-c", FETCH, f"http://{each}/metrics"], "consumer")[0]
        for each in targets
    )
    samples = [s for page in pages for f in text_string_to_metric_families(page) for s in f.samples]
    rules = (DIRECTORY / "prometheus/alerts.yml").read_text()
    assert set(re.findall(r"netmesh_\w+", rules)) <= {each.name for each in samples}
    for name, reasons in re.findall(r'(netmesh_\w+)\{reason=~?"(.*?)"', rules):
        assert set(reasons.split("|")) <= {s.labels["reason"] for s in samples if s.name == name}


def check_isolation(stack):
    containers = stack.inspect()
    project = stack.variables["COMPOSE_PROJECT_NAME"]
    for container in containers.values():
        check_hardened(container)
        assert not container["HostConfig"]["PortBindings"]
    assert json.loads(docker("network", "inspect", f"{project}_default"))[0]["Internal"]

    def mounts(service):
        return {
            (each.get("Name", each["Source"]).removeprefix(f"{project}_"), each["RW"])
            for each in containers[service]["Mounts"]
        }

    services = (str(DIRECTORY / "services.json"), False)
    assert mounts("provider") == {("provider", True), ("provider-token", False), services}
    assert mounts("consumer") == {("consumer", True), ("consumer-token", False)}
    assert mounts("relay") == {("issuer", False)}
    issuer = stack.mesh("operator", "node", "status")["node"]["enrollment"]["issuer"]
    assert stack.shell("relay", "cat /run/netmesh/*").split()[0] == issuer
    assert "--allow-issuer" in containers["relay"]["Args"]


def check_secrecy(stack):
    tokens = [stack.shell(device, "cat /run/netmesh/token").strip() for device in DEVICES]
    assert len({token for token in tokens if token.startswith("netmesh-join_")}) == 2
    keys = stack.shell("operator", f"cd {NODE_FILES}; cat psk; grep -h ^seed_hex *.toml")
    psk, *seeds = re.findall(r"[0-9a-f]{64}", keys)
    assert len(seeds) == 2
    visible = json.dumps([stack.inspect(), stack.get_logs(), stack.ask("config").out])
    assert "invite-consumer" in visible
    assert [secret for secret in (*tokens, psk, *seeds) if secret in visible] == []


def members(stack):
    listed = stack.mesh("operator", "member", "ls")
    return {each["name"]: (each["entity_id"], each["state"]) for each in listed}


def offers(stack):
    return sorted(each["offer_id"] for each in stack.mesh("operator", "invite", "status")["offers"])


def check_restart(stack):
    before = members(stack), offers(stack)
    assert (set(before[0]), len(before[1])) == (set(DEVICES), 2)
    assert stack.ask("down").code == 0
    assert stack.get_containers(include_all=True) == []
    stack.start()
    check_tokyo_time(stack.call().json())
    assert (members(stack), offers(stack)) == before


def check_eviction(stack):
    """Neither a new identity nor the loss of its token earns an evicted device a way back."""
    issued = offers(stack)
    assert stack.mesh("operator", "member", "remove", "consumer")["state"] == "removed"
    until(lambda: "has removed" in stack.ask("logs", "consumer").out)
    project = stack.variables["COMPOSE_PROJECT_NAME"]
    for volume, outcome in (("consumer", "revoked"), ("consumer-token", "/run/netmesh/token")):
        assert stack.ask("rm", "--stop", "--force", "consumer", "invite-consumer").code == 0
        docker("volume", "rm", f"{project}_{volume}")
        assert stack.ask("up", "--detach", "consumer").code == 0
        until(lambda: outcome in stack.ask("logs", "consumer").out)  # noqa: B023
    assert stack.shell("consumer", "ls /run/netmesh") == ""
    assert offers(stack) == issued
    assert {name: state for name, (_, state) in members(stack).items()} == {
        "provider": "member",
        "consumer": "removed",
    }


def check_readmission(stack):
    """The operator can choose to invite the device again, as docs/compose.md says."""
    stack.shell("operator", f"rm {STATE}/invited/consumer")
    stack.start()
    check_tokyo_time(stack.call().json())
    assert len(offers(stack)) == 3
