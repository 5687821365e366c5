"""From an empty authority to a governed call, its evidence, and a revocation."""

import base64
import json
import os
from pathlib import Path

import pytest

from netmesh_harness import Host, Nat
from tests.journeys.managed import Site, ask, call, echo, ready
from tests.journeys.roles import SERVER, Server

IMAGE = "netmesh/genesis-authority:latest"
CLIENT = {"client.py": Path(__file__).with_name("genesis") / "client.py"}
PORT = 8443
CLIENTS = {"roles": ["role:client"]}


class Model:
    """An official MCP client that does as the test says."""

    def __init__(self, host, config):
        self.process = host.start("python", "client.py", config)

    def do(self, tool, **arguments):
        self.process.write(json.dumps([tool, arguments]) + "\n")
        answer = self.process.json(timeout=60)
        assert answer["outcome"] == "ok", answer
        return answer["result"]

    def invite(self, name, key):
        edge = {"node_sovereign_id": name, "executor_resource_prefix": f"{name}/"}
        body = CLIENTS | edge | {"recipient_public_key": key}
        return self.do("na_admin_create_invite", body=body)["token_id"]


@pytest.mark.containers
def test_a_governed_call_leaves_evidence_and_ends_with_a_revocation(harness):
    lab = harness.start(
        Host("authority", image=IMAGE, files=CLIENT),
        Host("operator"),
        Host("provider", image=IMAGE, files=SERVER),
        Host("caller", image=IMAGE, files=CLIENT, nat=Nat.RANDOM),
    )
    office, _, provider, caller = lab
    url = f"https://{office.address(PORT)}"
    authority = office.start(
        *("net-mesh", "genesis", "authority", "serve", "--state-dir", "state", "--url", url),
        *("--bind", office.bind(PORT), "--bootstrap-out", "out"),
    )
    Site(lab).join(provider, caller)
    booted = authority.event("ready", timeout=60)
    assert booted["first_boot"]
    admin = Model(office, "out/mcp.json")
    keys = {host: ask(host, "genesis", "status")["node_public_key"] for host in (provider, caller)}
    for host in keys:
        host.write("ca.pem", office.read("out/ca.pem"))
    enroll = ("genesis", "enroll", url, "--root-key", booted["root_public_key"])
    enroll += ("--ca-file", "ca.pem", "--poll-interval", "0.5s")

    # The provider enrolls from the command line, and the caller through an MCP client.
    provider.write("invitation", admin.invite("provider", keys[provider]), secret=True)
    ask(provider, *enroll, "--token", "file:invitation")
    server = Server(provider)
    program, *args = server.command("echo")
    entry = {"command": program, "args": args, "allow": ["genesis:client"], "governed": True}
    provider.write("services.json", json.dumps({"mcpServers": {"shop": entry}}))
    node = provider.start(
        "net-mesh", "up", "--bind", provider.bind(), "--services", "services.json"
    )

    caller.write("executor.key", base64.b64encode(os.urandom(32)), secret=True)
    [identity] = caller.run("find", ".", "-name", "identity.toml").stdout.split()
    config = {"authority_url": url, "authority_public_key": booted["authority_public_key"]}
    config |= {"ca_file": "ca.pem", "profiles": ["node", "write"], "node_key_file": identity}
    config |= {"executor_key_file": "executor.key"}
    lab.secrets.add(token := admin.invite("caller", keys[caller]))
    caller.write("mcp.json", json.dumps(config | {"invite_token": token}))
    caller.run("chmod", "600", "mcp.json")
    first = Model(caller, "mcp.json").do("na_enrollment_request_join", edge=True)["cert_id"]
    adopted = ask(caller, *enroll, "--adopt", first, "--executor-key", "executor.key")
    ready(node).event("service_started")

    unattested = call(caller, "shop/echo", message="too early")
    assert (unattested.status, "no attestation" in unattested.stderr) == (5, True)
    subject = {"subject_id": "caller", "subject_public_key": keys[caller]}
    claims = {"claims": {"capabilities": ["shop/echo"]}}
    admin.do("na_attestations_issue_attestation", body=CLIENTS | subject | claims)
    assert server.invocations() == []
    echo(caller, "shop/echo", "governed")
    assert server.messages() == ["governed"]

    assert ask(provider, "genesis", "evidence", "--upload")["uploaded"] == 1
    office.write("export.jsonl", admin.do("na_evidence_store_export"))
    office.write("keys.json", json.dumps(admin.do("na_evidence_store_list_executor_keys")))

    provider.run("truncate", "--size", "0", "record")
    revocation = {"cert_id": adopted["cert_id"], "reason": "key_compromise"}
    admin.do("na_admin_revoke_certificate", body=revocation)
    refused = call(caller, "shop/echo", message="too late")
    # The authority refuses at once (5), and from its next poll the provider hides the tool (3).
    assert (refused.status in (3, 5), server.invocations()) == (True, []), refused.stderr
    assert "did not run" in refused.stderr

    assert authority.stop() == 0
    kept = ask(provider, "genesis", "evidence")
    assert kept["verified"]
    assert [(e["caller"], e["capability"], e["outcome"]) for e in kept["records"]] == [
        ("caller", "shop/echo", "success")
    ]
    audit = office.run(
        *(
            "genesis-mesh",
            "evidence",
            "verify-export",
            "--file",
            "export.jsonl",
            "--format",
            "json",
        ),
        *("--na-public-key", booted["authority_public_key"], "--executor-keys", "keys.json"),
    )
    verdict = json.loads(audit.stdout)
    assert (verdict["verified"], verdict["executions"]) == (True, 1)
