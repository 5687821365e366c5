"""The file of each role, as a project of its own, set up as docs/compose.md says."""

import json
import secrets
from dataclasses import replace

import pytest
import yaml

from tests.compose.stack import TOKYO, check_hardened, check_tokyo_time
from tests.images.engine import docker

pytestmark = [pytest.mark.containers, pytest.mark.timeout(900)]


@pytest.fixture
def role(stack_of, cleanup, tmp_path):
    """The hosts share only a network, which has no route out."""
    network = f"netmesh-test-{secrets.token_hex(4)}"
    docker("network", "create", "--internal", network)
    cleanup.callback(docker, "network", "rm", network)

    def make(name, **variables):
        override = tmp_path / f"{name}.yaml"
        shared = {"networks": {"default": {"name": network, "external": True}}}
        override.write_text(yaml.dump(shared) + f"services: {{{name}: {{ports: !reset []}}}}")
        stack = stack_of(f"{name}.yaml", override, **variables)
        stack.build = True
        return stack

    return make


def test_four_hosts_make_a_mesh_with_one_token_for_each_device(role, tmp_path):
    operator = role("operator", RELAY="relay:7000")
    assert operator.ask("build").code == 0
    issuer = operator.ask("run", "--rm", "-T", "operator", "enrollment", "init").json()["issuer"]
    stacks = {"relay": role("relay", ISSUER=issuer), "operator": operator}
    for stack in stacks.values():
        stack.start()

    tokens = []
    for name in ("provider", "consumer"):
        tokens.append(operator.mesh("operator", "invite", "create")["token"])
        (path := tmp_path / f"{name}.token").write_text(tokens[-1])
        path.chmod(0o644)
        stacks[name] = role(name, TOKEN_FILE=str(path))
        stacks[name].start()

    check_tokyo_time(stacks["consumer"].call().json())
    with stacks["consumer"].mcp_host() as host:
        check_tokyo_time(host.invoke("time/get_current_time", **TOKYO))
    enrollment = operator.mesh("operator", "node", "status")["node"]["enrollment"]
    assert (enrollment["issuer"], enrollment["relay_state"]) == (issuer, "registered")
    for name, stack in stacks.items():
        container = stack.inspect()[name]
        check_hardened(container)
        visible = json.dumps([container, stack.get_logs()])
        assert not any(token in visible for token in tokens)


def test_only_the_relay_opens_ports_and_it_will_not_start_for_any_mesh(stack_of):
    def ports(name):
        stack = stack_of(f"{name}.yaml", ISSUER="ab" * 32, RELAY="relay:7000")
        service = stack.ask("config", "--format=json").json()["services"][name]
        return {(each["published"], each["protocol"]) for each in service.get("ports", ())}

    assert ports("relay") == {("7000", "udp"), ("7000", "tcp")}
    assert [ports(name) for name in ("operator", "provider", "consumer")] == [set()] * 3
    relay = stack_of("relay.yaml", ISSUER="ab" * 32)
    refusal = replace(relay, variables=relay.variables | {"ISSUER": ""}).ask("config")
    assert refusal.code != 0
    assert "enrollment init" in refusal.err
